/* Resolves the user and group that a job runs as. */
#pragma once

#include <sys/types.h>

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
