#include "sentry/kernel/exec/exec.h"

#include <stdio.h>
#include <string.h>
#include <sys/personality.h>

#include "base/memory.h"
#include "sentry/kernel/leases.h"
#include "sentry/kernel/personality.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/audit.h"

#define MAX_STRING_BYTES (128 * KIB)
#define MAX_SHOWN_ARGUMENTS 256
#define MAX_SHOWN_BYTES (14 * KIB)

/* The strings mostly lie side by side, so one copy serves many. */
struct page_copy {
    bool filled;
    guest_address start;
    char bytes[PAGE_BYTES];
};

static int add_string(struct task *task, guest_address string, struct page_copy *page,
                      struct string_list *list)
{
    static char text[MAX_STRING_BYTES];
    size_t offset = string % PAGE_BYTES;
    if (!page->filled || page->start != string - offset) {
        page->start = string - offset;
        page->filled = !task_read(task, page->start, page->bytes, PAGE_BYTES);
    }
    if (page->filled && memchr(page->bytes + offset, '\0', PAGE_BYTES - offset))
        return exec_add_string(task, list, page->bytes + offset, PAGE_BYTES - offset);
    ssize_t length = guest_read_string(task->caller.memory, string, text, sizeof(text));
    if (length < 0)
        return length == -ENAMETOOLONG ? -E2BIG : (int)length;
    return exec_add_string(task, list, text, (size_t)length);
}

static int read_strings(struct task *task, guest_address array, struct string_list *list)
{
    struct page_copy page = {0};
    guest_address pointers[PAGE_BYTES / sizeof(guest_address)];
    while (array) {
        /* No further than the page's end, since the array may end before an unmapped one. */
        size_t count = MAX((PAGE_BYTES - array % PAGE_BYTES) / sizeof(*pointers), 1);
        if (task_read(task, array, pointers, count * sizeof(*pointers)))
            return -EFAULT;
        for (size_t i = 0; i < count; i++) {
            if (!pointers[i])
                return 0;
            int err = add_string(task, pointers[i], &page, list);
            if (err)
                return err;
        }
        array += count * sizeof(*pointers);
    }
    return 0;
}

/* A program found through a descriptor is known to itself, and to its interpreter, by way of /dev/fd. */
static int name_program(struct exec_plan *plan, const struct guest_path *path, int dirfd,
                        const struct file *file)
{
    char name[PATH_MAX + 32];
    snprintf(name, sizeof(name), "/dev/fd/%d%s%s", dirfd, *path->text ? "/" : "", path->text);
    plan->name = memory_string(path->location.start ? name : path->text);
    if (!*path->text)
        snprintf(plan->task_name, sizeof(plan->task_name), "%s", basename(file->path.dentry->name));
    return plan->name ? 0 : -ENOMEM;
}

/*
 * The argv for the host's process list. The host copies it to the new stack, where a long one would take the
 * program's room and leave none mapped for the stub's plan. So that is replaced by the program's name.
 */
static guest_address arguments_to_show(struct task *task, guest_address argv, size_t count, size_t bytes)
{
    if (count <= MAX_SHOWN_ARGUMENTS && bytes <= MAX_SHOWN_BYTES)
        return argv;
    struct {
        guest_address pointers[2];
        char name[TASK_NAME_BYTES];
    } shown = {0};
    guest_address address = task->thread.scratch + THREAD_SCRATCH_BYTES / 2;
    shown.pointers[0] = address + sizeof(shown.pointers);
    memcpy(shown.name, task->exec->task_name, sizeof(shown.name));
    return task_write(task, address, &shown, sizeof(shown)) ? 0 : address;
}

/*
 * Whoever runs a set-id program must not choose its addresses. The injected call takes the thread from its
 * stop, so it makes the exec again.
 */
static long restore_randomization(struct task *task)
{
    exec_discard(task);
    return personality_set(task, task->personality & ~ADDR_NO_RANDOMIZE) ?: -ERESTARTNOINTR;
}

static long exec_at(struct task *task, int dirfd, guest_address text, guest_address argv, guest_address envp,
                    int flags)
{
    /*
     * A thread that has waited for a lease has left its stop, and gets back to one by making the call again.
     */
    if (task->state.restart_code && !thread_is_stopped(&task->thread))
        return -ERESTARTSYS;
    struct guest_path path;
    AUTO_FILE struct file *file = NULL;
    int err = flags & ~(AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)
                  ? -EINVAL
                  : guest_path_read(task, dirfd, text, walk_flags_for(flags), &path);
    if (err)
        return err;

    err = exec_open(&task->caller, &path.location, &file);
    if (!err)
        err = exec_begin(task);
    if (!err)
        err = name_program(task->exec, &path, dirfd, file);
    if (!err)
        err = read_strings(task, argv, &task->exec->arguments);
    /* A script's interpreter will replace the first. */
    const struct string_list given = err ? (struct string_list){0} : task->exec->arguments;
    if (!err)
        err = read_strings(task, envp, &task->exec->environment);
    if (!err)
        err = exec_prepare(task, file, !path.location.start || !task->files->entries[dirfd].close_on_exec);
    if (!err && task->exec->secure && task->personality & ADDR_NO_RANDOMIZE)
        return restore_randomization(task);
    if (!err)
        return exec_start(task, text + strlen(path.text),
                          arguments_to_show(task, argv, given.count, given.bytes.size));
    exec_discard(task);
    if (err == -EAGAIN)
        return lease_wait(task);
    if (vfs_callbacks->logs_audit)
        vfs_audit_failure(&task->caller, AUDIT_EXEC, AUDIT_NO_ACTION, &path.location, err);
    return err;
}

long sys_execve(struct task *task, const struct call *call)
{
    return exec_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_execveat(struct task *task, const struct call *call)
{
    return exec_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], call->arg[4]);
}

long MACHINE_STUB_REPORT_HANDLER(struct task *task, const struct call *call)
{
    return exec_finish(task, call->arg[0]);
}
