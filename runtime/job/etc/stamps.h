/*
 * Stamps say exactly whether anything that a result was made from has changed since. A stamp is a path with
 * its device, inode number, size and change time, or with the fact that it is missing. No user can set a
 * change time, and a directory's moves whenever a name in it is added, removed or replaced.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

#define STAMPS_MAX_BYTES (64 * MIB)

struct stamps {
    struct buffer records;
    int64_t start;
    /*
     * A file had changed within the clock's current tick, so a second change could leave its stamp as it is.
     */
    bool too_recent;
};

struct stamps stamps_begin(void);
void stamps_free(struct stamps *stamps);

/* stat(2), which also records the stamp. Call it before reading the file. Returns 0 or -errno. */
int stamps_take(struct stamps *stamps, const char *path, struct stat *status);
/* Records a file of the result itself, by its path from the directory that stamps_hold() will be given. */
void stamps_add_own(struct stamps *stamps, const char *path, const struct stat *status);

bool stamps_hold(struct reader records, int directory);
