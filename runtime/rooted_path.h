/* Paths in a root file system that is not ours. Its symlinks and ".." are resolved as if it were "/". */
#pragma once

#include <stdbool.h>

/* Opens `path` with O_PATH; with `folder`, only if it is one. Returns the descriptor or -errno. */
int rooted_path_open(int root, const char *path, bool folder);

/* The same, making it and its folders if they are missing. */
int rooted_path_make(int root, const char *path, bool folder);
