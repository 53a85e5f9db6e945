/*
 * Users by name, for a process that is being launched. The sandbox's own /etc/passwd and /etc/group count, as
 * they are now, and guests may have put anything there. The counterpart is login(1).
 */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "sentry/kernel/task.h"

struct account {
    char name[LOGIN_NAME_MAX]; /* empty if /etc/passwd does not list the user */
    char home[PATH_MAX];       /* likewise */
    uid_t uid;
    gid_t gid;
};

/* Looks up the task's own user. */
void account_of_task(struct task *task, struct account *out);

/*
 * Looks up USER[:GROUP], and gives the task those ids, the user's supplementary groups and, if that is root,
 * the capabilities of its bounding set. Returns 0 or -errno: -EINVAL for an unknown name.
 */
int account_log_in(struct task *task, const char *text, struct account *out, struct error *error);
