#include "sentry/kernel/exec/exec.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/kernel/aio/context.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/callbacks.h"
#include "sentry/kernel/credentials.h"
#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/exec/allowed_programs.h"
#include "sentry/kernel/exec/stack.h"
#include "sentry/kernel/failure.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/ipc/shared_memory.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/memory/policy.h"
#include "sentry/kernel/ptrace/tracee.h"
#include "sentry/kernel/time/timers.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/vfs/audit.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permission.h"

#define MAX_SCRIPT_LEVELS 5
#define SCRIPT_LINE_BYTES 256
#define MIN_ARGUMENT_BYTES (128 * KIB)
#define MAX_ARGUMENT_BYTES (6 * MIB)

void image_copy(struct image *to, const struct image *from)
{
    *to = *from;
    if (to->executable)
        file_get(to->executable)->inode->writers--;
}

static void stop_running(struct file *executable)
{
    if (executable)
        executable->inode->writers++;
    file_put(executable);
}

void image_release(struct image *image)
{
    stop_running(image->executable);
    *image = (struct image){0};
}

void exec_discard(struct task *task)
{
    struct exec_plan *plan = task->exec;
    if (!plan)
        return;
    if (plan->reports_end)
        kernel_callbacks->exec_ended();
    buffer_free(&plan->arguments.bytes);
    buffer_free(&plan->environment.bytes);
    buffer_free(&plan->stack);
    stop_running(plan->files[STUB_PROGRAM]);
    file_put(plan->files[STUB_INTERPRETER]);
    creds_release(&plan->creds);
    memory_free(plan->name);
    memory_free(plan->missing_interpreter);
    memory_free(plan);
    task->exec = NULL;
}

int exec_begin(struct task *task)
{
    exec_discard(task);
    task->exec = memory_alloc(sizeof(*task->exec));
    if (!task->exec)
        return -ENOMEM;
    task->exec->arguments.bytes = task->exec->environment.bytes = BUFFER_INIT(2 * MAX_ARGUMENT_BYTES);
    return 0;
}

/* Whether the strings so far and `more` bytes are within Linux's limit. */
static bool has_room_for(const struct task *task, size_t more)
{
    const struct exec_plan *plan = task->exec;
    size_t allowed =
        MAX(MIN(task->process->limits[RLIMIT_STACK].rlim_cur / 4, MAX_ARGUMENT_BYTES), MIN_ARGUMENT_BYTES);
    return plan->arguments.bytes.size + plan->environment.bytes.size + plan->overhead + more <= allowed;
}

static int append_string(struct task *task, struct string_list *list, const char *text, size_t size)
{
    size_t length = strnlen(text, size);
    if (!has_room_for(task, length + 1))
        return -E2BIG;
    buffer_append(&list->bytes, text, length);
    buffer_extend(&list->bytes, 1);
    list->count++;
    return list->bytes.failed ? -ENOMEM : 0;
}

int exec_add_string(struct task *task, struct string_list *list, const char *text, size_t size)
{
    task->exec->overhead += sizeof(guest_address);
    return append_string(task, list, text, size);
}

int exec_open(struct caller *caller, const struct location *location, struct file **out)
{
    AUTO_PATH struct path path = {0};
    struct location wanted = location_for(location, AUDIT_RUN);
    int err = walk(caller, &wanted, &path);
    if (err)
        return err;
    const struct inode *inode = path.dentry->inode;
    if (!S_ISREG(inode->mode))
        return S_ISLNK(inode->mode) ? -ELOOP : -EACCES;
    err = permission_check_path(caller, &path, X_OK);
    if (!err && inode->writers > 0)
        err = -ETXTBSY;
    return err ? err : vfs_open_path(caller, &path, O_RDONLY, out);
}

struct source {
    struct caller *caller;
    struct file *file;
};

static ssize_t read_source(void *opaque, void *data, size_t size, off_t offset)
{
    struct source *source = opaque;
    struct io io = io_for_local(data, size);
    return source->file->ops->map ? file_read(source->caller, source->file, &io, &offset) : -EACCES;
}

int exec_parse(struct caller *caller, struct file *file, struct elf *out)
{
    return elf_parse(read_source, &(struct source){caller, file}, out);
}

/*
 * Splits the text after "#!" into the interpreter and at most one argument. Returns false if it names none.
 */
static bool split_script_line(char *line, char **interpreter, char **argument)
{
    bool cut_short = !strchr(line, '\n') && strlen(line) == SCRIPT_LINE_BYTES - 2;
    char *end = line + strcspn(line, "\n");
    *interpreter = line + strspn(line, " \t");
    char *name_end = *interpreter + strcspn(*interpreter, " \t\n");
    if (name_end == *interpreter || (cut_short && name_end == end))
        return false;
    if (cut_short)
        end--;
    while (end > name_end && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    *argument = name_end + strspn(name_end, " \t");
    *name_end = '\0';
    return true;
}

/* The first argument gives way to the interpreter, its argument if any, and the script's name. */
static int prepend_interpreter(struct task *task, const char *interpreter, const char *argument,
                               const char *script)
{
    struct string_list *list = &task->exec->arguments;
    AUTO_BUFFER struct buffer old = list->bytes;
    *list = (struct string_list){BUFFER_INIT(old.limit), 0};
    int err = append_string(task, list, interpreter, PATH_MAX);
    if (!err && *argument)
        err = append_string(task, list, argument, PATH_MAX);
    if (!err)
        err = append_string(task, list, script, strlen(script));
    for (size_t at = strlen(old.data) + 1; !err && at < old.size; at += strlen(old.data + at) + 1)
        err = append_string(task, list, old.data + at, old.size - at);
    return err;
}

static int open_interpreter(struct caller *caller, struct exec_plan *plan, const char *name,
                            struct file **out)
{
    int err = exec_open(caller, &(struct location){NULL, name, WALK_FOLLOW}, out);
    if (err == -ENOENT)
        plan->missing_interpreter = memory_string(name);
    return err;
}

/* Replaces `*file` until it is no script. */
static int follow_scripts(struct task *task, struct file **file, bool name_lasts)
{
    char previous[SCRIPT_LINE_BYTES];
    for (int level = 0;; level++) {
        char line[SCRIPT_LINE_BYTES + 1] = "", *interpreter, *argument;
        if (programs_refuse(&task->caller, *file))
            return -EACCES;
        ssize_t size = read_source(&(struct source){&task->caller, *file}, line, SCRIPT_LINE_BYTES, 0);
        if (size < 0 || strncmp(line, "#!", 2) != 0)
            return size < 0 ? (int)size : 0;
        if (vfs_callbacks->logs_audit)
            vfs_audit_open(&task->caller, AUDIT_RUN, &(*file)->path);
        if (!split_script_line(line + 2, &interpreter, &argument))
            return -ENOEXEC;
        if (level == MAX_SCRIPT_LEVELS || !name_lasts)
            return name_lasts ? -ELOOP : -ENOENT;

        struct file *next;
        int err = prepend_interpreter(task, interpreter, argument, level ? previous : task->exec->name);
        if (!err)
            err = open_interpreter(&task->caller, task->exec, interpreter, &next);
        if (err)
            return err;
        file_put(*file);
        *file = next;
        snprintf(previous, sizeof(previous), "%s", interpreter);
    }
}

static int prepare_interpreter(struct caller *caller, struct exec_plan *plan)
{
    const char *name = plan->elves[STUB_PROGRAM].interpreter;
    if (!*name)
        return 0;
    int err = open_interpreter(caller, plan, name, &plan->files[STUB_INTERPRETER]);
    if (!err && programs_refuse_loader(caller, plan->files[STUB_INTERPRETER]))
        err = -EACCES;
    if (!err)
        err = exec_parse(caller, plan->files[STUB_INTERPRETER], &plan->elves[STUB_INTERPRETER]);
    return err == -ENOEXEC ? -ELIBBAD : err;
}

static bool shares_fs_with_other_process(const struct task *task)
{
    unsigned own = 0;
    list_for_each (thread, &task->process->tasks, struct task, link)
        own += thread->caller.fs == task->caller.fs;
    return task->caller.fs->references > own;
}

int exec_prepare(struct task *task, struct file *file, bool name_lasts)
{
    struct exec_plan *plan = task->exec;
    AUTO_FILE struct file *program = file_get(file);
    if (!*plan->task_name)
        snprintf(plan->task_name, sizeof(plan->task_name), "%s", basename(plan->name));
    int err = plan->arguments.count ? 0 : exec_add_string(task, &plan->arguments, "", 0);
    plan->overhead += strlen(plan->name) + 1;
    if (!err && !has_room_for(task, 0))
        err = -E2BIG;
    if (!err)
        err = follow_scripts(task, &program, name_lasts);
    if (!err)
        err = exec_parse(&task->caller, program, &plan->elves[STUB_PROGRAM]);
    if (!err)
        err = prepare_interpreter(&task->caller, plan);
    if (!err)
        err = exec_stack_reserve(plan);
    if (!err)
        err = creds_for_exec(&task->caller, &program->path,
                             shares_fs_with_other_process(task) || ptrace_forbids_privileges(task),
                             &plan->creds, &plan->secure);
    if (err)
        return err;
    plan->files[STUB_PROGRAM] = file_get(program);
    program->inode->writers--;
    return 0;
}

long exec_start(struct task *task, guest_address empty, guest_address argv)
{
    /* Another thread can change what `empty` points at, but any other path fails in the empty root. */
    struct call stub = platform_exec_call(empty, argv);
    task->process->execing = task;
    return task_pass_on(task, &stub);
}

void exec_failed(struct task *task)
{
    exec_discard(task);
    task->process->execing = NULL;
    list_for_each (sibling, &task->process->tasks, struct task, link)
        call_wake(sibling);
}

static void close_on_exec(struct task *task)
{
    /* With a table that stays shared the descriptors would be closed for the other process too. */
    int err = task_unshare_files(task);
    if (err)
        failure_kill(task, "cannot give its new program descriptors of its own", err);
    else
        for (int fd = 0; fd < task->files->size; fd++)
            if (task->files->entries[fd].close_on_exec)
                fd_table_close(task->files, fd);
}

/* A copy also fails when somebody has killed the process, which is no failure of csbx's. */
static bool host_task_is_gone(const struct task *task)
{
    AUTO_BUFFER struct buffer sizes = BUFFER_INIT(PAGE_BYTES);
    int err = host_read_task_file(task->process->pid, task->tid, HOST_TASK_STATM, &sizes);
    return err == -ENOENT || err == -ESRCH || *buffer_text(&sizes) == '0';
}

/* Otherwise the process's memory would give away what the files' modes hide. */
static bool may_read_images(const struct creds *creds, const struct exec_plan *plan)
{
    for (size_t i = 0; i < ARRAY_SIZE(plan->files); i++)
        if (plan->files[i] && permission_check_mode(creds, plan->files[i]->inode, R_OK))
            return false;
    return true;
}

guest_address exec_commit(struct task *task, guest_address host_stack, guest_address free_stack)
{
    struct process *process = task->process;
    struct exec_plan *plan = task->exec;
    process->execing = NULL;
    process->has_execed = true;
    task_become_leader(task);
    audit_exec(&task->caller, &plan->files[STUB_PROGRAM]->path, &plan->arguments.bytes);
    close_on_exec(task);
    timers_delete_all(process);
    memory_policies_release(process);
    shared_memory_detach_all(process);
    aio_destroy_all(process);
    memcpy(task->name, plan->task_name, sizeof(task->name));

    process->dumpable = plan->creds.user.effective == plan->creds.user.real &&
                        plan->creds.group.effective == plan->creds.group.real &&
                        may_read_images(&task->caller.creds, plan);
    creds_release(&task->caller.creds);
    creds_copy(&task->caller.creds, &plan->creds);
    if (plan->secure)
        task->parent_death_signal = 0;
    image_release(&process->image);
    image_copy(&process->image,
               &(struct image){.executable = plan->files[STUB_PROGRAM], .since = file_next_id()});

    struct stub_plan stub = {exec_stack_bytes(plan),
                             plan->elves[STUB_PROGRAM].executable_stack,
                             {plan->elves[STUB_PROGRAM].image, plan->elves[STUB_INTERPRETER].image}};
    plan->committed = true;
    plan->host_stack = host_stack;
    plan->stack_top = ROUND_DOWN(free_stack - sizeof(stub), 16);
    int err = guest_write(task->caller.memory, plan->stack_top, &stub, sizeof(stub));
    if (err && !host_task_is_gone(task))
        failure_kill(task, "its stack has no room to load the program", 0);
    return plan->stack_top;
}

struct file *exec_loading_file(const struct task *task, int fd)
{
    return task->exec && task->exec->committed && fd >= 0 && fd < STUB_IMAGES ? task->exec->files[fd] : NULL;
}

long exec_finish(struct task *task, guest_address report_address)
{
    struct stub_report report;
    if (!exec_loading_file(task, STUB_PROGRAM))
        return -ENOSYS;
    long stack = guest_read(task->caller.memory, report_address, &report, sizeof(report));
    if (!stack)
        stack = exec_stack_write(task->caller.memory, task->exec, &report, &task->process->image);
    if (stack > 0) {
        int first = task->exec->files[STUB_INTERPRETER] ? STUB_INTERPRETER : STUB_PROGRAM;
        thread_note_stub(&task->thread, &report.resident);
        thread_note_loaded(&task->thread, report.bias[first] + task->exec->elves[first].image.entry,
                           (guest_address)stack);
    } else if (!host_task_is_gone(task)) {
        failure_report(task, "cannot write the program's arguments to its stack", (int)stack);
    }
    /*
     * The descriptors that were injected for the images stay, but not one that was injected for a single
     * mmap.
     */
    thread_revoke_fd(&task->thread, STUB_PROGRAM);
    exec_discard(task);
    return stack;
}
