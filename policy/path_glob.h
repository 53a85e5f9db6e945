/* The patterns of --deny-path and --hide. docs/rules.md has their syntax. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define PATH_GLOB_MAX_PARTS 63

/* The state of a match, as in an NFA: bit N says that part N can be matched next. */
typedef uint64_t path_glob_progress;
#define PATH_GLOB_MATCHED UINT64_MAX

struct path_glob {
    char *storage;
    const char *parts[PATH_GLOB_MAX_PARTS];
    size_t count;
    uint64_t any_depth, literal; /* which parts are "**", and which have no special character */
    bool ignores_case;           /* of ASCII letters; the caller may set it after compiling */
};

/* Both return 0 or -errno. After the first the caller frees `out`, whatever the result. */
int path_glob_compile(struct path_glob *out, const char *text, struct error *error);
/* For a user's text: it also refuses the syntax of shells and other tools, which would match nothing here. */
int path_glob_check(const char *text, struct error *error);
void path_glob_free(struct path_glob *glob);

/*
 * PATH_GLOB_MATCHED if the absolute `path`, or a directory above it, matches. Under two directories with
 * equal progress, the same names match.
 */
path_glob_progress path_glob_follow(const struct path_glob *glob, const char *path);

/* Appends a pattern that matches `path` alone. */
void path_glob_escape(const char *path, struct buffer *out);

/*
 * For a directory or file `from` that is also seen at `to`: appends patterns, each with its NUL, that match
 * at and below `to` what `glob` matches at and below `from`. A match that ends above `from` is left out.
 */
void path_glob_rebase(const struct path_glob *glob, const char *from, const char *to, struct buffer *out);
