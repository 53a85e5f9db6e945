/* The patterns of --deny-path. docs/rules.md has their syntax. */
#pragma once

#include "base/error.h"

#define PATH_GLOB_MOST_PARTS 63

/* How far a path has come: bit N says that part N can be matched next. */
typedef uint64_t path_glob_progress;
#define PATH_GLOB_MATCHED UINT64_MAX

struct path_glob {
    char *storage;
    const char *parts[PATH_GLOB_MOST_PARTS];
    size_t count;
    uint64_t any_depth, literal; /* which parts are "**", and which have no special character */
};

/* Both return 0 or -errno. After the first the caller frees `out`, whatever the result. */
int path_glob_compile(struct path_glob *out, const char *text, struct error *error);
int path_glob_check(const char *text, struct error *error);
void path_glob_free(struct path_glob *glob);

/*
 * PATH_GLOB_MATCHED if the absolute `path`, or a folder above it, matches. Under two folders with equal
 * progress, the same names match.
 */
path_glob_progress path_glob_follow(const struct path_glob *glob, const char *path);
