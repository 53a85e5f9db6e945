#include "sentry/boot/launch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "protocol/exec_status.h"
#include "protocol/oom_score.h"
#include "sentry/boot/accounts.h"
#include "sentry/boot/proxy_trust.h"
#include "sentry/fs/host_stream.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/limits/rlimits.h"
#include "sentry/vfs/open.h"

#define INIT_NAME "csbx-init"

static struct fs_context *container_fs;
static unsigned container_personality;
/* As under runc, limits that a process leaves out are those that the runtime was started with. */
static struct rlimit default_limits[RLIM_NLIMITS];

void launch_init(struct fs_context *fs, unsigned personality)
{
    container_fs = fs;
    container_personality = personality;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &default_limits[resource]);
    /*
     * Where the host's soft limit is above zero, its cores mostly go to a collector. A guest's would go into
     * its working directory, so it gets one only by asking.
     */
    default_limits[RLIMIT_CORE].rlim_cur = 0;
}

static struct creds creds_for(const struct oci_process *process)
{
    const struct oci_capabilities *sets = &process->capabilities;
    return (struct creds){
        .user = {process->uid, process->uid, process->uid, process->uid},
        .group = {process->gid, process->gid, process->gid, process->gid},
        .effective = sets->effective & sets->permitted,
        .permitted = sets->permitted,
        .inheritable = sets->inheritable,
        .bounding = sets->bounding,
        .ambient = sets->ambient & sets->permitted & sets->inheritable,
        .no_new_privileges = process->no_new_privileges,
    };
}

static struct task *create_task(const struct newborn *newborn, const struct oci_process *process)
{
    struct creds creds = creds_for(process);
    struct task *task = NULL;
    if (!creds_set_groups(&creds, process->groups, process->group_count))
        task = task_create_parentless(newborn->pid, newborn->host_pid, &creds, container_fs, default_limits);
    creds_release(&creds);
    if (task) {
        task->caller.fs->umask = process->umask;
        task->io_priority = process->scheduling.io_priority;
        task->personality = container_personality;
        platform_adopt(&task->thread, newborn);
    }
    return task;
}

static int set_limits(const struct oci_process *process, struct task *task, struct error *error)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        const struct oci_rlimit *limit = &process->rlimits[resource];
        int err = limit->given
                      ? process_set_limit(task->process, resource, (struct rlimit){limit->soft, limit->hard})
                      : 0;
        if (err)
            return error_field_system(error, -err, "process.rlimits", NULL);
    }
    /* This fails only where the runtime's own score is higher still. */
    host_set_oom_score_adjustment(task->process, process->oom_score_given ? process->oom_score_adjustment
                                                                          : oom_scores.container);
    return 0;
}

/* As under runc, the user needs no permission for it. */
static int enter_directory(const char *text, struct fs_context *fs, struct error *error)
{
    struct caller builder = {.creds.effective = ALL_CAPABILITIES, .fs = fs};
    AUTO_PATH struct path path = {0};
    struct file *directory;
    int err = walk(&builder,
                   &(struct location){NULL, text, WALK_FOLLOW | WALK_NO_MAGIC_LINKS | WALK_DIRECTORY}, &path);
    if (!err)
        err = vfs_open_path(&builder, &path, O_PATH, &directory);
    if (err)
        return error_system(error, -err, "chdir to cwd (\"%s\") failed", text);
    file_put(fs->cwd);
    fs->cwd = directory;
    return 0;
}

static int open_console(int terminal, struct task *task, struct console **out, struct error *error)
{
    AUTO_PATH struct path devpts = {0};
    AUTO_FILE struct file *slave = NULL;
    int err = walk(&task->caller, &(struct location){NULL, "/dev/pts", WALK_FOLLOW}, &devpts);
    if (!err)
        err = tty_console_attach(task, &devpts, terminal, out, &slave);
    for (int fd = 0; err >= 0 && fd < 3; fd++)
        if (!(err = fd_table_grow(task->files, fd)))
            fd_table_set(task->files, fd, slave, false);
    return err < 0
               ? error_field_system(error, -err, "process.terminal needs a devpts mount on /dev/pts", NULL)
               : 0;
}

static int open_stream(struct task *task, int fd, int host_fd, int access, struct error *error)
{
    AUTO_FILE struct file *stream = NULL;
    int err = fd_table_grow(task->files, fd);
    int own = err ? err : (int)errno_result(fcntl(host_fd, F_DUPFD_CLOEXEC, 0));
    err = own < 0 ? own : host_stream_open(&task->caller, own, access, &stream);
    if (err)
        return error_system(error, -err, "cannot pass on descriptor %d", fd);
    fd_table_set(task->files, fd, stream, false);
    return 0;
}

static int open_streams(const struct guest_streams *streams, struct task *task, struct console **console,
                        struct error *error)
{
    int err = streams->terminal < 0 ? 0 : open_console(streams->terminal, task, console, error);
    for (int fd = 0; !err && streams->terminal < 0 && fd < 3; fd++)
        err = open_stream(task, fd, streams->stdio[fd], fd ? O_WRONLY : O_RDONLY, error);
    for (size_t i = 0; !err && i < streams->preserved_count; i++)
        err = open_stream(task, 3 + (int)i, streams->preserved[i],
                          fcntl(streams->preserved[i], F_GETFL) & O_ACCMODE, error);
    return err;
}

const char *launch_variable(const struct oci_strings *environment, const char *prefix)
{
    for (size_t i = environment->count; i--;)
        if (!strncmp(environment->items[i], prefix, strlen(prefix)))
            return environment->items[i] + strlen(prefix);
    return NULL;
}

static int add_home(struct task *task)
{
    struct account account;
    char home[sizeof("HOME=") + PATH_MAX];
    account_of_task(task, &account);
    snprintf(home, sizeof(home), "HOME=%s", *account.name ? account.home : "/");
    return exec_add_string(task, &task->exec->environment, home, sizeof(home));
}

static int add_strings(struct task *task, struct string_list *list, const struct oci_strings *strings)
{
    int err = 0;
    for (size_t i = 0; !err && i < strings->count; i++)
        err = exec_add_string(task, list, strings->items[i], strlen(strings->items[i]));
    return err;
}

static int add_environment(struct task *task, const struct oci_strings *given)
{
    struct string_list *list = &task->exec->environment;
    AUTO_BUFFER struct buffer changed = BUFFER_INIT(GIB);
    if (!proxy_trust_environment(given, &changed))
        return add_strings(task, list, given);
    int err = changed.failed ? -ENOMEM : 0;
    for (size_t at = 0; !err && at < changed.size; at += strlen(changed.data + at) + 1)
        err = exec_add_string(task, list, changed.data + at, strlen(changed.data + at));
    return err;
}

static const char *program_of(const struct oci_process *process)
{
    return process->program ? process->program : process->args.items[0];
}

/* Leaves the name by which it was found in `name`, of PATH_MAX bytes. */
static int find_program(struct caller *caller, const struct oci_process *process, char *name,
                        struct file **out)
{
    const char *program = program_of(process);
    const char *directories = strchr(program, '/') ? NULL : launch_variable(&process->env, "PATH=") ?: "";
    struct location location = {NULL, name, WALK_FOLLOW};
    if (!directories)
        return snprintf(name, PATH_MAX, "%s", program) < PATH_MAX ? exec_open(caller, &location, out)
                                                                  : -ENAMETOOLONG;
    while (*directories) {
        int length = (int)strcspn(directories, ":");
        if (snprintf(name, PATH_MAX, "%.*s/%s", length ? length : 1, length ? directories : ".", program) <
                PATH_MAX &&
            !exec_open(caller, &location, out))
            return 0;
        directories += length + (directories[length] == ':');
    }
    return -ESRCH;
}

static void report_missing_interpreter(const char *program, const char *interpreter, struct error *error)
{
    const char *shown = TEXT_SHOW(interpreter);
    char head[sizeof(error->text)];
    snprintf(head, sizeof(head), "exec: \"%s\": its interpreter \"", program);
    error_set(error, ENOENT, "%s%s\": no such file or directory%s", head, shown,
              strchr(interpreter, '\r') ? "; the script has Windows line ends, so save it with LF" : "");
    error->interpreter = (struct error_span){(uint16_t)strlen(head), (uint16_t)strlen(shown)};
    error_validate(error);
}

static int prepare_exec(const struct oci_process *process, struct task *task, struct error *error)
{
    char name[PATH_MAX];
    AUTO_FILE struct file *file = NULL;
    int err = find_program(&task->caller, process, name, &file) ?: exec_begin(task);
    if (!err && !(task->exec->name = memory_string(name)))
        err = -ENOMEM;
    if (!err)
        err = add_strings(task, &task->exec->arguments, &process->args);
    if (!err)
        err = add_environment(task, &process->env);
    if (!err && !launch_variable(&process->env, "HOME="))
        err = add_home(task);
    if (!err)
        err = exec_prepare(task, file, true);
    if (!err)
        return 0;

    /* Container engines match the wording of these messages. */
    if (err == -ESRCH)
        error_set(error, ENOENT, "exec: \"%s\": executable file not found in $PATH", program_of(process));
    else if (task->exec && task->exec->missing_interpreter)
        report_missing_interpreter(program_of(process), task->exec->missing_interpreter, error);
    else
        error_system(error, -err, "exec: \"%s\"", program_of(process));
    error->status = exec_status_for(error->code);
    return err;
}

/* For the host's process list, as many as there is room for. Without them it shows an empty line. */
static void show_arguments(struct task *task, char *const *arguments)
{
    const size_t maximum = 256;
    const guest_address room = task->thread.call.arg[NEWBORN_ROOM];
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(NEWBORN_ROOM_BYTES);
    buffer_extend(&bytes, (maximum + 1) * sizeof(room));
    for (size_t i = 0; i < maximum && arguments[i] && !bytes.failed && bytes.size < NEWBORN_ROOM_BYTES; i++) {
        guest_address at = room + bytes.size;
        memcpy(bytes.data + i * sizeof(at), &at, sizeof(at));
        buffer_append(&bytes, arguments[i], strnlen(arguments[i], NEWBORN_ROOM_BYTES - bytes.size - 1));
        buffer_extend(&bytes, 1);
    }
    if (!bytes.failed)
        guest_write(task->caller.memory, room, bytes.data, bytes.size);
}

int launch_adopt(const struct newborn *newborn, const struct oci_process *process, struct launch *out,
                 struct error *error)
{
    struct task *task = create_task(newborn, process);
    if (!task) {
        kill(newborn->host_pid, SIGKILL);
        return error_system(error, ENOMEM, "cannot start a process");
    }
    out->process = process_get(task->process);
    return 0;
}

int launch_complete(const struct oci_process *process, const struct guest_streams *streams,
                    struct launch *out, struct error *error)
{
    struct task *task = process_leader(out->process);
    int err = set_limits(process, task, error);
    if (!err)
        err = enter_directory(process->cwd, task->caller.fs, error);
    if (!err)
        err = open_streams(streams, task, &out->console, error);
    /* A config without a process can be created, and never started. */
    if (err || !process->args.count)
        return err;
    show_arguments(task, process->args.items);
    return prepare_exec(process, task, error);
}

int launch_prepare(const struct newborn *newborn, const struct oci_process *process,
                   const struct guest_streams *streams, struct launch *out, struct error *error)
{
    if (launch_adopt(newborn, process, out, error))
        return -error->code;
    int err = launch_complete(process, streams, out, error);
    if (err)
        kill(newborn->host_pid, SIGKILL);
    return err;
}

void launch_start(const struct launch *launch)
{
    struct task *task = process_leader(launch->process);
    if (task && task->exec && !launch->process->has_execed && thread_is_stopped(&task->thread))
        exec_start(task, task->thread.call.arg[NEWBORN_EMPTY], task->thread.call.arg[NEWBORN_ROOM]);
}

int launch_idle_init(const struct newborn *newborn, struct error *error)
{
    struct task *task = create_task(newborn, &(struct oci_process){0});
    if (!task)
        return error_system(error, ENOMEM, "cannot start the init");
    snprintf(task->name, sizeof(task->name), INIT_NAME);
    /* Marked as parked so that /proc shows it asleep. It waits for nothing, and nothing wakes it. */
    task->state.parked = true;
    show_arguments(task, (char *[]){task->name, NULL});
    platform_make_idle(&task->thread);
    return 0;
}
