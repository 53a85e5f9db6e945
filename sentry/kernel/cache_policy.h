/*
 * Deciding which calls a thread on the fast path may answer by itself, and taking that back in time.
 *
 * A thread can be granted the answer to a question about a name that it keeps asking; the attributes of the
 * file that it has just opened; the bytes that follow those that it has just read; and leave to close a file
 * whose closing nobody waits for. The sentry closes that file, and moves the position of the one being read,
 * before anything looks at either. All of this is only for files that are steady.
 *
 * All grants of all threads end before any call that table.def does not mark QUIET, and at any change that
 * sentry/vfs/cacheability.h hears of.
 */
#pragma once

#include "base/list.h"
#include "sentry/vfs/file.h"

struct task;

/* A descriptor, for as long as it has this file. */
struct cached_file {
    int fd;
    uint64_t id;
};

struct task_cache {
    struct list link;   /* while it may hold any */
    unsigned delegated; /* the SLOT_MAY_ flags that it holds */
    struct cached_file latest, reading;
    off_t start, end;    /* of the latest read, or of the bytes that were read ahead */
    uint64_t generation; /* cacheability_generation() at that read */
    bool read_ahead;

    /* What the present call has done. */
    bool opened;
    size_t wanted_ahead;
};

/* Around each call. The second comes only for one that the sentry has answered, before the reply. */
void stub_cache_begin_call(struct task *task, bool quiet);
void stub_cache_end_call(struct task *task, long result);

void stub_cache_note_open(struct task *task, int fd, const struct file *file);
/* For a read that has got all that it asked for. */
void stub_cache_note_read(struct task *task, int fd, const struct file *file, off_t start, size_t size);

/* Brings the task's descriptors, their positions and its I/O counts up to date. */
void stub_cache_settle(struct task *task);
/* The VFS's `invalidate_caches` callback: stubs forget the results, attributes and bytes that they hold. */
void stub_cache_invalidate_results(void);
void stub_cache_invalidate_all(void);
void stub_cache_forget(struct task *task);
