/*
 * Opens and creates paths in an untrusted root file system. Its symlinks and ".." are resolved as if it were
 * "/" (RESOLVE_IN_ROOT).
 */
#pragma once

#include <stdbool.h>

/* Opens `path` with O_PATH; with `directory`, only if it is one. Returns the descriptor or -errno. */
int rooted_path_open(int root, const char *path, bool directory);

/* Opens a file for reading. Returns the descriptor or -errno, which is -EINVAL if it is not a regular one. */
int rooted_path_open_regular(int root, const char *path);

/* Like rooted_path_open(), making it and its directories if they are missing. */
int rooted_path_make(int root, const char *path, bool directory);
