/* Replaces files atomically, for readers that may come at any moment. The files need not survive a crash. */
#pragma once

#include <sys/types.h>

/* For a directory of somebody else's, where it touches no other name that exists. All return 0 or -errno. */
int whole_file_publish(const char *path, const void *data, size_t size, mode_t mode);

/*
 * For a directory of csbx's own: the temporary name is `path` with ".new". Writers of one path must take
 * turns.
 */
int whole_file_replace(int directory, const char *path, const void *data, size_t size, mode_t mode);
/* Also removes what a writer that was killed has left. A missing file is no failure. */
int whole_file_remove(int directory, const char *path);
