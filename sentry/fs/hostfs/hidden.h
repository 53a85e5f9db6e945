/* The one host file that guests can neither find nor list, in any mount: the audit log. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

void hostfs_hide(dev_t device, ino_t number);
bool hostfs_is_hidden(uint32_t device, uint64_t number);
