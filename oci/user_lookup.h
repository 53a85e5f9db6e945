/* Resolves the user and group that a job runs as. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

#define JOB_NAME_BYTES 64

struct job_user {
    uid_t uid;
    gid_t gid;
    char name[JOB_NAME_BYTES], group[JOB_NAME_BYTES]; /* empty where a number was given */
    bool listed;                                      /* in the root's /etc/passwd */
};

/* Reads USER[:GROUP]. Names are looked up in /etc/passwd and /etc/group under `root`. Returns 0 or -errno. */
int job_user_find(const char *text, const char *root, struct job_user *out, struct error *error);

/* The texts of those two files, for a root that is no directory of the host's. */
struct job_user_tables {
    const char *where; /* what stands before their paths in a message, unless it is "/" */
    struct buffer users, groups;
};

#define JOB_USER_TABLES_INIT(where) \
    ((struct job_user_tables){where, BUFFER_INIT(16 * MIB), BUFFER_INIT(16 * MIB)})

void job_user_tables_free(struct job_user_tables *tables);
/* A table that is missing or is no regular file counts as empty. */
void job_user_read_table(const char *root, const char *path, struct buffer *text);
/* As job_user_find(). */
int job_user_look_up(const char *text, const struct job_user_tables *tables, struct job_user *out,
                     struct error *error);
/* Appends the gid_t of each group that lists `name` as a member. */
void job_user_list_groups(const char *name, const struct buffer *groups, struct buffer *gids);
