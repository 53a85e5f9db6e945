/*
 * The context of a VFS operation: who asks, and what is kept for the length of the call. Linux reads these
 * from `current`; here they are passed as an argument. Each task embeds a struct caller, and the sentry makes
 * one of its own to build the mounts. Where an operation gets NULL, the sentry acts for itself.
 */
#pragma once

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "base/capabilities.h"
#include "protocol/audit_actor.h"
#include "sentry/arch/guest_memory.h"

/* Supplementary groups, sorted. Shared and never changed. */
struct groups {
    unsigned references;
    size_t count;
    gid_t ids[];
};

/* A user's or a group's four ids. */
struct ids {
    uint32_t real, effective, saved, filesystem;
};

/* Tests the real, effective and saved ids. */
static inline bool ids_are_all(const struct ids *ids, uint32_t id)
{
    return ids->real == id && ids->effective == id && ids->saved == id;
}

/* Credentials inside the sandbox. The host knows nothing of them. Copy with creds_copy(). */
struct creds {
    struct ids user, group;
    struct groups *groups; /* NULL for none */
    uint64_t effective, permitted, inheritable, bounding, ambient;
    unsigned securebits;
    bool no_new_privileges;
};

void creds_copy(struct creds *to, const struct creds *from);
void creds_release(struct creds *creds);
/* Returns 0 or -ENOMEM. */
int creds_set_groups(struct creds *creds, const gid_t *ids, size_t count);
/* Tests the file system group and the supplementary groups. */
bool creds_in_group(const struct creds *creds, gid_t group);

static inline bool creds_capable(const struct creds *creds, int capability)
{
    return creds->effective & CAPABILITY(capability);
}

/*
 * What CLONE_FS shares. Both directories are open with O_PATH, which keeps them usable when they are removed.
 */
struct fs_context {
    unsigned references;
    struct file *root, *cwd;
    mode_t umask;
};

/* Takes references of its own. NULL without memory. */
struct fs_context *fs_context_create(struct file *root, struct file *cwd, mode_t umask);
void fs_context_put(struct fs_context *fs);

/* What /proc/PID/io shows. */
struct io_counts {
    uint64_t bytes_read, bytes_written, reads, writes;
};

/*
 * What the VFS keeps for one run of a system call's handler. Zero is the safe state: nothing counts as fresh,
 * and nothing may be cached.
 */
struct call_context {
    uint64_t began; /* caller_clock() when the call, or its latest path walk, began */
    /* The result has depended only on cacheable things so far: see cacheability.h. */
    bool cacheable;
    uint64_t generation; /* cacheability_generation() when the call began */
};

struct caller {
    struct creds creds;
    struct fs_context *fs;
    struct guest_memory *memory;
    const struct rlimit *limits; /* indexed by RLIMIT_* */
    struct io_counts *counts;    /* the thread's */
    pid_t pid;
    uint32_t step;  /* the id of the process's step (protocol/step.h), or 0 */
    bool is_task;   /* embedded in a struct task; false when the sentry acts for itself */
    bool is_client; /* the sentry acts for a client of its file service, which is audited as a task is */
    struct call_context call;
};

static inline struct audit_actor caller_actor(const struct caller *caller)
{
    return (struct audit_actor){caller->pid, caller->step};
}

/*
 * The host can change a file at any time, so what was fetched from it serves only calls that had begun by
 * then. This logical clock orders the two: caller_begin() advances it, and a file system stamps what it
 * fetches with it.
 */
uint64_t caller_clock(void);
/* Starts a call or a path walk: nothing that was fetched earlier is fresh for this caller. */
void caller_begin(struct caller *caller);

/* Whether what was fetched at that reading of the clock is fresh. It never is for a NULL caller. */
static inline bool caller_finds_fresh(const struct caller *caller, uint64_t fetched)
{
    return caller && caller->call.began && fetched >= caller->call.began;
}
