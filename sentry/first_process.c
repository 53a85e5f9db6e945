#include "sentry/first_process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/host_stream.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/limits.h"
#include "sentry/vfs/open.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define MOST_PASSWD_BYTES (16 * MIB)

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

int first_process_create(const struct oci_process *process, pid_t host_pid, struct fs_context *fs,
                         struct task **out, struct error *error)
{
    /* As under runc, limits that the config leaves out are those that the runtime was started with. */
    struct rlimit limits[RLIM_NLIMITS];
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        getrlimit(resource, &limits[resource]);
    struct creds creds = creds_for(process);
    fs->umask = process->umask;
    *out = creds_set_groups(&creds, process->groups, process->group_count)
               ? NULL
               : task_create_first(host_pid, &creds, fs, limits);
    creds_release(&creds);
    if (!*out)
        return error_system(error, ENOMEM, "cannot create the first process");

    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        const struct oci_rlimit *limit = &process->rlimits[resource];
        int err = limit->given ? process_set_limit((*out)->process, resource,
                                                   (struct rlimit){limit->soft, limit->hard})
                               : 0;
        if (err)
            return error_system(error, -err, "config.json: process.rlimits");
    }
    /* This fails only where the runtime's own score is higher still. */
    host_set_oom_score_adjustment((*out)->process, 0);
    return 0;
}

static int open_console(const struct sentry_setup *setup, struct task *task, struct error *error)
{
    AUTO_PATH struct path devpts = {0};
    AUTO_FILE struct file *slave = NULL;
    int err = walk(&task->caller, &(struct location){NULL, "/dev/pts", WALK_FOLLOW}, &devpts);
    if (!err)
        err = tty_console_attach(task, &devpts, setup->terminal, &slave);
    for (int fd = 0; err >= 0 && fd < 3; fd++)
        if (!(err = fd_table_grow(task->files, fd)))
            fd_table_set(task->files, fd, slave, false);
    return err < 0
               ? error_system(error, -err, "config.json: process.terminal needs a devpts mount on /dev/pts")
               : 0;
}

static int open_streams(const struct sentry_setup *setup, struct task *task, struct error *error)
{
    for (int fd = 0; fd < 3; fd++) {
        AUTO_FILE struct file *stream = NULL;
        int err = fd_table_grow(task->files, fd);
        if (!err)
            err = host_stream_open(&task->caller, setup->stdio[fd], fd ? O_WRONLY : O_RDONLY, &stream);
        if (err)
            return error_system(error, -err, "cannot pass on standard stream %d", fd);
        fd_table_set(task->files, fd, stream, false);
    }
    return 0;
}

/* The last one counts, as under runc. */
static const char *variable(const struct oci_strings *environment, const char *prefix)
{
    for (size_t i = environment->count; i--;)
        if (!strncmp(environment->items[i], prefix, strlen(prefix)))
            return environment->items[i] + strlen(prefix);
    return NULL;
}

static void read_passwd(struct task *task, struct buffer *text)
{
    char chunk[PAGE_BYTES];
    AUTO_FILE struct file *file = NULL;
    if (vfs_open(&task->caller, &(struct location){.text = "/etc/passwd"}, O_RDONLY | O_NONBLOCK, 0, &file))
        return;
    for (ssize_t size = 1; size > 0 && !text->failed;) {
        struct io io = io_for_local(chunk, sizeof(chunk));
        size = file_read(&task->caller, file, &io, NULL);
        buffer_append(text, chunk, (size_t)MAX(size, 0));
    }
}

static int add_home(struct task *task)
{
    enum {
        UID = 2,
        HOME = 5,
        FIELDS
    };
    char home[PATH_MAX] = "HOME=/";
    AUTO_BUFFER struct buffer passwd = BUFFER_INIT(MOST_PASSWD_BYTES);
    read_passwd(task, &passwd);
    for (char *rest = passwd.data, *line; (line = strsep(&rest, "\n"));) {
        char *fields[FIELDS], *end;
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, ":");
        if (fields[HOME] && strtoul(fields[UID], &end, 10) == task->caller.creds.user.real &&
            end != fields[UID]) {
            snprintf(home, sizeof(home), "HOME=%s", fields[HOME]);
            break;
        }
    }
    return exec_add_string(task, &task->exec->environment, home, sizeof(home));
}

static int add_strings(struct task *task, struct string_list *list, const struct oci_strings *strings)
{
    int err = 0;
    for (size_t i = 0; !err && i < strings->count; i++)
        err = exec_add_string(task, list, strings->items[i], strlen(strings->items[i]));
    return err;
}

/* Leaves the name by which it was found in `name`, of PATH_MAX bytes. */
static int find_program(struct caller *caller, const struct oci_process *process, char *name,
                        struct file **out)
{
    const char *program = process->args.items[0];
    const char *folders = strchr(program, '/') ? NULL : variable(&process->env, "PATH=") ?: "";
    struct location location = {NULL, name, WALK_FOLLOW};
    if (!folders)
        return snprintf(name, PATH_MAX, "%s", program) < PATH_MAX ? exec_open(caller, &location, out)
                                                                  : -ENAMETOOLONG;
    while (*folders) {
        int length = (int)strcspn(folders, ":");
        if (snprintf(name, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folders : ".", program) <
                PATH_MAX &&
            !exec_open(caller, &location, out))
            return 0;
        folders += length + (folders[length] == ':');
    }
    return -ESRCH;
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
        err = add_strings(task, &task->exec->environment, &process->env);
    if (!err && !variable(&process->env, "HOME="))
        err = add_home(task);
    if (!err)
        err = exec_prepare(task, file, true);
    if (!err)
        return 0;

    /* Engines look for these words. */
    if (err == -ESRCH)
        error_set(error, ENOENT, "exec: \"%s\": executable file not found in $PATH", process->args.items[0]);
    else
        error_system(error, -err, "exec: \"%s\"%s", process->args.items[0],
                     file && err == -ENOENT ? ": its interpreter" : "");
    error->status = error->code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    return err;
}

int first_process_prepare(const struct sentry_setup *setup, struct task *task, struct error *error)
{
    int err = setup->terminal >= 0 ? open_console(setup, task, error) : open_streams(setup, task, error);
    return err ? err : prepare_exec(&setup->config->process, task, error);
}
