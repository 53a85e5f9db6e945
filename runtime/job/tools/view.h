/*
 * What --tools shows of the host. toolchains.c decides what goes into the view; view.c keeps the list,
 * refuses what must never be on it, and turns it into mounts.
 *
 * Everything appears at its own path on the host, since scripts and virtual environments have theirs built
 * in.
 */
#pragma once

#include "policy/policy.h"
#include "runtime/job/draft.h"

enum tool_entry_kind {
    TOOL_READ_ONLY, /* a mount */
    TOOL_CACHE,     /* a copy-on-write mount, for downloads that a tool locks and unpacks as it reads them */
    TOOL_LINK,      /* a generated symlink */
    TOOL_DIRECTORY, /* a generated directory that the job's user may write */
    TOOL_MASKED,    /* a file or directory inside a mount, which looks empty */
};

struct tool_entry {
    enum tool_entry_kind kind;
    char *path;   /* with no symlink in the directories above it */
    char *target; /* of a link */
};

struct tool_view {
    struct job_draft *draft; /* owns the strings */
    const struct policy *policy;
    struct buffer entries;   /* of struct tool_entry */
    struct buffer variables; /* of char *, as NAME=VALUE */
    struct buffer personal;  /* of char *: the real paths that no mount may contain, such as the home */
    struct buffer visited;   /* of char * */
};

/* Both lists of the result remember a failure, which the last two functions below report. */
struct tool_view tool_view_create(struct job_draft *draft, const struct policy *policy);
void tool_view_free(struct tool_view *view);

/* Whether the real `path` is in a place that every job has, such as /usr. */
bool tool_view_is_system(const char *path);
/* Whether the real `path` holds more than one toolchain's files, as a home, ~/.local or /opt does. */
bool tool_view_is_shared(const struct tool_view *view, const char *path);
/* Returns true the first time that it is given `path`. */
bool tool_view_visit(struct tool_view *view, const char *path);

/* A mount of a symlink adds the link alone, which then leads only to what the job has anyway. */
void tool_view_add(struct tool_view *view, enum tool_entry_kind kind, const char *path);
/* Adds the symlinks that the absolute `path` passes through. */
void tool_view_add_links(struct tool_view *view, const char *path);
void tool_view_set_variable(struct tool_view *view, const char *name, const char *value);

/* Fills the view from the caller's environment. It is in toolchains.c. */
void tool_view_find_toolchains(struct tool_view *view);

/* Adds it all to the draft, which has the job's user, `home` and environment. Returns 0 or -errno. */
int tool_view_apply(struct tool_view *view, const char *home, struct error *error);
/* Appends a line for each entry and variable. Returns 0 or -errno. */
int tool_view_describe(struct tool_view *view, struct buffer *out, struct error *error);
