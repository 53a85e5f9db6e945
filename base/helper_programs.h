/* The programs that come with csbx. They lie beside it in a build, and in ../libexec/csbx once installed. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* Gives the path of this program itself. Returns 0 or -errno. */
int helpers_own_path(char path[PATH_MAX], struct error *error);

/* Gives the path of the helper `name`. Returns 0 or -errno, with an error that says where it should be. */
int helpers_find(const char *name, char path[PATH_MAX], struct error *error);
