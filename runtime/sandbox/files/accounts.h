/* A sandbox's users and groups, as its own /etc/passwd and /etc/group have them when they are first needed.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/map.h"

struct files_session;

struct account_table {
    struct buffer text;  /* the file, with a NUL in place of each separator */
    struct buffer lines; /* a struct account for each */
    struct map by_id;    /* the first line of each id, and the numbers that were asked for and have none */
    struct account *numbers;
};

/* Zeroed, nothing has been read yet. */
struct accounts {
    bool loaded;
    struct account_table users, groups;
};

/* Reads both files unless it has. One that cannot be read counts as empty. Returns 0 or -errno. */
int accounts_load(struct files_session *session, struct error *error);
void accounts_free(struct accounts *accounts);

/*
 * Sets the session's `user` from USER[:GROUP], and appends that user's supplementary groups to `groups`, as
 * gid_t. Returns 0 or -errno.
 */
int accounts_find_user(struct files_session *session, const char *text, struct buffer *groups,
                       struct error *error);
