/*
 * The rules by which ids and capabilities change, as capabilities(7) and credentials(7) give them. Linux:
 * kernel/sys.c and security/commoncap.c.
 */
#pragma once

#include "sentry/kernel/task.h"

#define ID_UNCHANGED UINT32_MAX

enum id_kind {
    USER_IDS,
    GROUP_IDS,
};

/* The set*id calls, for either kind. Return 0 or -errno. */
int task_set_id(struct task *task, enum id_kind kind, uint32_t id);
int task_set_real_and_effective(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective);
int task_set_three_ids(struct task *task, enum id_kind kind, uint32_t real, uint32_t effective,
                       uint32_t saved);
/* Returns the former id, whether or not it changes. */
uint32_t task_set_filesystem_id(struct task *task, enum id_kind kind, uint32_t id);

/* capset. Returns 0 or -EPERM. */
int creds_set_capabilities(struct creds *creds, uint64_t effective, uint64_t permitted, uint64_t inheritable);

/*
 * What the caller becomes by running `program`. It gains nothing if it `shares_fs` with another process,
 * which could change its working directory or umask. `*secure` is for AT_SECURE. Returns 0 or -EPERM.
 */
int creds_for_exec(struct caller *caller, const struct path *program, bool shares_fs, struct creds *out,
                   bool *secure);
