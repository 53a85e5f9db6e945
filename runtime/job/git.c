#include "runtime/job/git.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"

/* Not the one on PATH, which can lead into a project that an earlier job has written. */
#define GIT "/usr/bin/git"
/* A repository's configuration can include a FIFO. */
#define GIT_TIMEOUT_SECONDS 5
#define MAX_VALUE_BYTES KIB

static const char *const identity_keys[] = {"user.name", "user.email"};

/*
 * git itself knows its files, their includes and their conditions. `git config` runs nothing that they name.
 */
static void read_setting(const char *key, struct buffer *value)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return;
    AUTO_CLOSE int output = ends[0];
    pid_t child = fork();
    if (!child) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
        alarm(GIT_TIMEOUT_SECONDS);
        execl(GIT, "git", "--no-pager", "config", "--null", "--get", key, NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    if (buffer_read_fd(value, output))
        buffer_truncate(value, 0);
    fd_close(&output);
    if (child > 0)
        waitpid(child, NULL, 0);
}

void git_write_identity(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(identity_keys); i++) {
        AUTO_BUFFER struct buffer value = BUFFER_INIT(MAX_VALUE_BYTES);
        read_setting(identity_keys[i], &value);
        if (!value.size)
            continue;
        buffer_printf(out, "%s\t%s = \"", out->size ? "" : "[user]\n", strchr(identity_keys[i], '.') + 1);
        for (const char *at = value.data; *at; at++)
            buffer_printf(out, "%s%c", strchr("\"\\\n", *at) ? "\\" : "", *at == '\n' ? 'n' : *at);
        buffer_printf(out, "\"\n");
    }
}

void git_describe_identity(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_SIZE(identity_keys); i++) {
        AUTO_BUFFER struct buffer value = BUFFER_INIT(MAX_VALUE_BYTES);
        read_setting(identity_keys[i], &value);
        if (value.size)
            buffer_printf(out, "%-10s %s=%s\n", "git", identity_keys[i], TEXT_SHOW(value.data));
    }
}

/* Reads the path that one of git's one-line files has after `prefix`. */
static bool read_pointer(const char *directory, const char *name, const char *prefix, char out[PATH_MAX])
{
    char file[PATH_MAX], text[PATH_MAX];
    struct stat status;
    if (lstat(path_join(directory, name, file), &status) || !S_ISREG(status.st_mode) ||
        fd_read_text(AT_FDCWD, file, text, sizeof(text)) < 0 || strncmp(text, prefix, strlen(prefix)) != 0)
        return false;
    const char *path = text + strlen(prefix);
    snprintf(out, PATH_MAX, "%.*s", (int)strcspn(path, "\r\n"), path);
    return out[0];
}

static bool resolve(const char *directory, const char *path, char real[PATH_MAX])
{
    return realpath(path[0] == '/' ? path : PATH_JOIN(directory, path), real);
}

/*
 * The worktree is untrusted, and its .git file can name any directory. What counts is the record that a
 * repository keeps of its worktrees, in REPOSITORY/worktrees/NAME, which has to lie outside the worktree.
 */
static bool find_repository(const char *worktree, const char *pointer, char repository[PATH_MAX])
{
    char record[PATH_MAX], back[PATH_MAX], real[PATH_MAX];
    if (!resolve(worktree, pointer, record) || path_within(record, worktree) ||
        !read_pointer(record, "gitdir", "", back) || !resolve(record, back, real) ||
        strcmp(real, PATH_JOIN(worktree, ".git")) != 0)
        return false;
    char *records = dirname(record);
    if (fnmatch("*/worktrees", records, 0))
        return false;
    snprintf(repository, PATH_MAX, "%s", dirname(records));
    return !access(PATH_JOIN(repository, "HEAD"), F_OK) && !access(PATH_JOIN(repository, "objects/"), F_OK);
}

static int add_repository(struct policy *policy, struct policy_mount worktree, struct error *error)
{
    char pointer[PATH_MAX], repository[PATH_MAX], destination[PATH_MAX];
    if (!read_pointer(worktree.source, ".git", "gitdir: ", pointer) || fnmatch("*/worktrees/?*", pointer, 0))
        return 0;
    /* This is where the job's git will look for it. */
    path_join(pointer[0] == '/' ? "/" : worktree.destination, PATH_JOIN(pointer, "../.."), destination);
    path_normalize(destination);
    if (policy_has_mount_around(policy, destination))
        return 0;
    if (find_repository(worktree.source, pointer, repository))
        return policy_append_mount(policy, POLICY_COPY_ON_WRITE, repository, destination, error);
    log_warning(
        "--cow: the job does not get the git repository that %s/.git names, which has no record of that "
        "worktree (after a move, see git worktree repair)",
        worktree.source);
    return 0;
}

int git_add_repositories(struct policy *policy, struct error *error)
{
    for (size_t i = 0, count = policy->mount_count; i < count; i++)
        if (policy->mounts[i].kind == POLICY_COPY_ON_WRITE &&
            add_repository(policy, policy->mounts[i], error))
            return error_prefix(error, "--cow: the git repository of %s", policy->mounts[i].source);
    return 0;
}
