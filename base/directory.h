/* Host directories of csbx's own, by descriptor. No function follows a symlink at the last name. */
#pragma once

/* Opens it for reading. Returns the descriptor or -errno. */
int directory_open(int parent, const char *path);

/* Calls `visit` for each entry but "." and "..", until that returns other than 0. Returns that, or -errno. */
int directory_for_each(int directory, int (*visit)(int directory, const char *name, void *context),
                       void *context);

/* Removes a tree of any depth, which nobody else may be changing. Returns 0 or -errno. */
int directory_remove(int parent, const char *name);
