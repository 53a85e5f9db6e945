/*
 * Credits: how much a stub may write to a descriptor by posting (posting.h), as in credit-based flow control.
 * A task earns one by a real write, or by opening a file, and it is renewed at each of the task's real calls.
 *
 * A stream (a pipe or a loopback connection) has a credit for one descriptor of one task. The stub may use it
 * only while the sentry polls, since a reader may be waiting. A pipe's reader is given its next bytes in the
 * same way, and posts that it has read them. Regular files have credit for one task in the
 * sandbox, which may also change their mode, owner and times. That ends before any other change to any file,
 * and before any stub caches a result.
 */
#pragma once

#include "base/list.h"
#include "sentry/kernel/cached_file.h"
#include "sentry/stub/slot.h"

struct task_credits {
    struct list link;          /* among the tasks that have any */
    uint64_t streams, sockets; /* descriptors whose credit in the slot holds, unless they are `used` too */
    uint64_t used;             /* since their credit was set */
    struct cached_file files[FILE_MAX_CREDITED]; /* the latest first */
    struct timespec given_at;                    /* the timestamp of all changes to those */
    /* A pipe whose next bytes are in the slot, from `peeked_start` on; or of which `wanted` are to be. */
    struct cached_file peeked;
    size_t peeked_start, peeked_end, wanted;
};

/* Call before each real write that leaves the stub cache alone, and after an open for writing. */
void credits_note_writer(struct task *task, int fd, struct file *file);
/* Call before each real read of `size` bytes that leaves the stub cache alone. */
void credits_note_reader(struct task *task, int fd, struct file *file, size_t size);
/* Sets the task's credits in its slot, and `credited` in what it may post. Returns whether it has any. */
bool credits_give(struct task *task, bool may_change_files);
/* Makes a posted write or change of attributes. Returns 0, or -errno if the promise could not be kept. */
int credits_apply(struct task *task, const struct slot_posted *posted);

/* Applies what all tasks with credit have posted, and returns whether there was anything. */
bool credits_collect(bool ends_posting);
/* Ends the credit for regular files, and applies what has been posted with it. */
void credits_recall_files(void);
/* Ends all streams' credits, and leaves what has been posted for the next credits_collect(). */
void credits_revoke(void);
/* For a task whose posting has ended. */
void credits_forget(struct task *task);
