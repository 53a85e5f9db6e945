/* The host files that are kept from guests in any mount: the audit log, and csbx's own directories. */
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "protocol/guarded_file.h"

/* The audit log, which guests can neither find nor list. */
void hostfs_hide(dev_t device, ino_t number);
bool hostfs_is_hidden(uint32_t device, uint64_t number);

/* Keeps the array. */
void hostfs_guard(const struct guarded_file *files, size_t count);
bool hostfs_is_guarded(uint32_t device, uint64_t number, enum guard_kind kind);
