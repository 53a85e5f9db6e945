/* The contents of an ELF core file: its headers, notes and segments. Linux: elf_core_dump() in
 * fs/binfmt_elf.c. */
#pragma once

#include "sentry/kernel/task.h"

/* What is too much for these fails them, and the dump with them. */
#define CORE_NOTES_BUFFER BUFFER_INIT(64 * MIB)
#define CORE_HEAD_BUFFER BUFFER_INIT(80 * MIB)

/* Appends a stopped thread's registers. A debugger takes the first thread for the one that crashed. */
void core_note_thread(struct buffer *notes, struct task *task, int signal);
/* Appends the signal of the thread that was noted last. */
void core_note_signal(struct buffer *notes, const siginfo_t *info);

/*
 * Fills `head` with all that comes before the memory in the file, adding the process's notes to `notes`.
 * Returns 0 or -errno.
 */
int core_build_head(struct task *task, struct buffer *notes, struct buffer *head);

struct core_segment {
    struct guest_range memory; /* the part that the file holds */
    off_t offset;
};

/* Reads segment number `index` from a head. Returns false after the last. */
bool core_segment_at(const struct buffer *head, size_t index, struct core_segment *out);
