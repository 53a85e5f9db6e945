#include "runtime/sandbox/copy/tar_reader.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/helper_programs.h"
#include "base/memory.h"

static int spawn_parser(int input, int output, pid_t *pid, struct error *error)
{
    char path[PATH_MAX];
    if (helpers_find("csbx-archive", path, error))
        return -error->code;
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return error_system(error, code, "%s", path);
    code = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
               ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
               ?: posix_spawn(pid, path, &actions, NULL, (char *[]){path, "records", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code ? error_system(error, code, "%s", path) : 0;
}

static int pass_records(int parser, struct tree_sink *sink, struct error *error)
{
    AUTO_FREE struct files_queue *queue = memory_alloc(sizeof(*queue));
    struct tree_order order = {.has_contents = true};
    int err = queue ? 0 : -ENOMEM;
    while (!err) {
        struct files_message record;
        err = files_queue_take(queue, &record);
        if (err == -EAGAIN)
            err = files_queue_receive(queue, parser);
        else if (!err && record.type == FILES_DONE)
            return record.error ? error_set(error, record.error, "standard input: %s", record.text) : 0;
        else if (!err && !tree_order_accept(&order, &record))
            return error_set(error, EINVAL, "standard input: the archive is malformed");
        else if (!err && sink->take(sink, &record, order.path, error))
            return -error->code;
    }
    return error_system(error, -err, "csbx-archive could not read standard input");
}

int tar_tree_read(int fd, struct tree_sink *sink, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int own = ends[0];
    pid_t pid = 0;
    int err = spawn_parser(fd, ends[1], &pid, error);
    fd_close(&ends[1]);
    if (err)
        return err;
    err = pass_records(own, sink, error);
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return err;
}
