/*
 * The host's path of a copy. A sandbox can plant symlinks in its --rw directories, so the path is resolved
 * here, a name at a time, and a symlink that lies in one of those is refused.
 */
#pragma once

#include <limits.h>

#include "base/error.h"

struct sandbox;

struct host_place {
    int directory;           /* O_PATH */
    char name[NAME_MAX + 1]; /* need not exist; "." if the path ends in "/", "." or ".." and is a directory */
};

#define HOST_PLACE_INIT ((struct host_place){.directory = -1})

/* With `follow`, a final symlink is resolved too. Returns 0 or -errno. Either way the caller closes it. */
int host_place_find(struct host_place *place, const char *path, bool follow, const struct sandbox *sandbox,
                    struct error *error);
void host_place_close(struct host_place *place);
#define AUTO_HOST_PLACE CLEANUP(host_place_close)

/* Opens the directory `path` below `top` with O_PATH, and through no symlink. Returns it or -errno. */
int host_directory_open(int top, const char *path, size_t length);
