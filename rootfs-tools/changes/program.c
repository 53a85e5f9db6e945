#include "rootfs-tools/changes/program.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

static int start(char *const *argv, int input, int second, int output, pid_t *pid)
{
    static const char *const kept[] = {
        "HOME=", "XDG_CONFIG_HOME=", "GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM="};
    char *environment[ARRAY_SIZE(kept) + 1] = {0};
    size_t count = 0;
    for (char **variable = environ; *variable && count < ARRAY_SIZE(kept); variable++)
        for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
            if (!strncmp(*variable, kept[i], strlen(kept[i])))
                environment[count++] = *variable;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int code = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
                   ?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!code && second >= 0)
        code = posix_spawn_file_actions_adddup2(&actions, second, 3);
    code = code ?: posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    code = code ?: posix_spawn_file_actions_addchdir_np(&actions, "/");
    code = code ?: posix_spawnp(pid, argv[0], &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

int program_run(char *const *argv, int input, int second, struct buffer *out)
{
    int ends[2], status;
    pid_t pid = 0;
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    int err = start(argv, input, second, ends[1], &pid);
    close(ends[1]);
    int read_err = err ? 0 : buffer_read_fd(out, ends[0]);
    close(ends[0]);
    if (err || waitpid(pid, &status, 0) < 0)
        return err ?: -errno;
    return read_err ?: WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
}
