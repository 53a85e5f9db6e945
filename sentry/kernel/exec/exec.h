/*
 * exec, in three steps. exec_prepare() checks all that can fail, while an error can still be returned. The
 * host then executes the stub, and exec_commit() makes the changes. Last, the stub maps what the plan lists
 * and reports back, and exec_finish() writes the program's stack. The task owns the plan throughout. Linux:
 * fs/exec.c, with struct linux_binprm for the plan.
 */
#pragma once

#include "sentry/kernel/exec/elf.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/walk.h"

/* NUL-terminated strings, one after the other. */
struct string_list {
    struct buffer bytes;
    size_t count;
};

struct exec_plan {
    struct string_list arguments, environment;
    size_t overhead;     /* what else Linux counts against their limit: the caller's pointers, and the name */
    struct buffer stack; /* empty until it is written, but with its memory taken */
    char *name;          /* as the caller spelt it */
    char *missing_interpreter; /* after exec_prepare() has failed for the lack of one; otherwise NULL */
    char task_name[TASK_NAME_BYTES];
    struct file *files[STUB_IMAGES]; /* the program's cannot be opened for writing meanwhile (ETXTBSY) */
    struct elf elves[STUB_IMAGES];
    struct creds creds;
    bool secure;
    bool committed;
    guest_address host_stack, stack_top;
    bool reports_end; /* to the `exec_ended` callback */
};

/* Gives the task an empty plan, for the caller to add the name, arguments and environment to. */
int exec_begin(struct task *task);
/* Appends one of at most `size` bytes. Returns 0, -E2BIG or -ENOMEM. */
int exec_add_string(struct task *task, struct string_list *list, const char *text, size_t size);

/* Opens a file to be run, if the caller may. The caller owns `*out`. */
int exec_open(struct caller *caller, const struct location *location, struct file **out);
/* See elf_parse(). */
int exec_parse(struct caller *caller, struct file *file, struct elf *out);

/*
 * Follows "#!" lines from `file`, parses the program and its interpreter, and works out the new credentials.
 * `name_lasts` is false if the plan's name will not lead to the file afterwards. Returns 0 or -errno.
 */
int exec_prepare(struct task *task, struct file *file, bool name_lasts);

/* Has the host execute the stub. `empty` is the address of a NUL byte. Returns CALL_PASSED_ON. */
long exec_start(struct task *task, guest_address empty, guest_address argv);
/* The host's exec of the stub has failed. */
void exec_failed(struct task *task);
/* Frees the plan, if there is one. */
void exec_discard(struct task *task);

/* The platform's `execed` callback. */
guest_address exec_commit(struct task *task, guest_address host_stack, guest_address free_stack);
/* While the stub is loading: the file that it means by `fd`. Otherwise, or if there is none, NULL. */
struct file *exec_loading_file(const struct task *task, int fd);
/* Answers the stub's report with the program's stack pointer, or -errno. */
long exec_finish(struct task *task, guest_address report);

void image_copy(struct image *to, const struct image *from);
void image_release(struct image *image);
