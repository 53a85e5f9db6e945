#include "runtime/container/state.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/whole_file.h"
#include "broker/spawn/privileges.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
#define LOCK_RETRY (2 * MILLISECOND)

/* Whoever can write in it chooses the hooks that `delete` runs and the cgroup that it kills. */
static bool is_private(int directory)
{
    struct stat status;
    return !fstat(directory, &status) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Not under TMPDIR, so that each of the user's shells finds the same containers. */
static const char *temporary_root(void)
{
    static _Thread_local char path[32];
    snprintf(path, sizeof(path), STATE_TEMPORARY_ROOT, geteuid());
    return path;
}

/* After `su` or `sudo -u`, the variable may still name the directory of the user who was there before. */
static bool is_another_users(const char *directory)
{
    struct stat status;
    return stat(directory, &status) ? errno == EACCES : status.st_uid != geteuid();
}

const char *state_default_root(void)
{
    static char path[PATH_MAX];
    const char *runtime = getenv("XDG_RUNTIME_DIR") ?: "";
    if (geteuid() && (!*runtime || is_another_users(runtime)))
        return temporary_root();
    snprintf(path, sizeof(path), "%s/csbx", *runtime && privileges_are_rootless() ? runtime : "/run");
    return path;
}

/* Once it has passed, the sticky bit of /tmp keeps others from replacing it. */
int state_check_root(const char *root, bool make, struct error *error)
{
    if (strcmp(root, temporary_root()) != 0)
        return 0;
    if (make && mkdir(root, 0700) && errno != EEXIST)
        return error_system(error, errno,
                            "cannot make the state folder %s (set XDG_RUNTIME_DIR, or use --root)", root);
    AUTO_CLOSE int directory = open(root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0 && errno == ENOENT)
        return error_system(error, errno, "%s", root);
    if (directory >= 0 && is_private(directory))
        return 0;
    return error_set(error, EPERM,
                     "the state folder %s is another user's, is a link, or others can write in it: remove "
                     "it, set XDG_RUNTIME_DIR, or use --root",
                     root);
}

bool state_is_valid_id(const char *id)
{
    return *id && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= NAME_MAX && strcmp(id, ".") != 0 &&
           strcmp(id, "..") != 0;
}

int state_make_directories(const char *directory)
{
    char path[PATH_MAX];
    if (!*directory || snprintf(path, sizeof(path), "%s", directory) >= PATH_MAX)
        return -ENAMETOOLONG;
    for (char *slash = strchr(path + 1, '/');; slash = strchr(slash + 1, '/')) {
        if (slash)
            *slash = '\0';
        int err = mkdir(path, 0700) && errno != EEXIST ? -errno : 0;
        if (slash)
            *slash = '/';
        if (err || !slash)
            return err;
    }
}

static int name_directory(const struct state *state, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s", state->root, state->id) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int state_open(struct state *state, const char *root, const char *id, bool make, struct error *error)
{
    *state = (struct state){-1, root, id};
    if (!state_is_valid_id(id))
        return error_set(error, EINVAL,
                         "invalid container ID format: \"%.300s\": use up to %d letters, digits and _+-.", id,
                         NAME_MAX);
    char path[PATH_MAX];
    int err = state_check_root(root, make, error);
    if (err && err != -ENOENT)
        return err;
    if (!err)
        err = name_directory(state, path);
    if (!err && make)
        err = state_make_directories(path);
    if (!err && (state->directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
        err = -errno;
    if (!make && (err == -ENOENT || err == -ENOTDIR))
        return error_set(error, ENOENT, "container does not exist: %s", id);
    if (err)
        return error_system(error, -err, "cannot %s the state folder %s/%s (--root names another place)",
                            make ? "make" : "open", root, id);
    if (is_private(state->directory))
        return 0;
    fd_close(&state->directory);
    return error_set(
        error, EPERM,
        "the state folder %s/%s is another user's, or others can write in it (--root names another place)",
        root, id);
}

void state_close(struct state *state)
{
    /* A child may still have a copy of the descriptor, which would keep the lock. */
    state_unlock(state);
    fd_close(&state->directory);
}

int state_lock(const struct state *state, int64_t timeout)
{
    if (state->directory < 0)
        return 0;
    int64_t deadline = time_add(clock_now(), timeout);
    while (flock(state->directory, timeout == TIME_NEVER ? LOCK_EX : LOCK_EX | LOCK_NB)) {
        if (errno != EWOULDBLOCK || clock_now() >= deadline)
            return -errno;
        usleep(LOCK_RETRY / MICROSECOND);
    }
    struct stat status;
    if (fstat(state->directory, &status))
        return -errno;
    return status.st_nlink ? 0 : -ENOENT;
}

void state_unlock(const struct state *state)
{
    if (state->directory >= 0)
        flock(state->directory, LOCK_UN);
}

static int file_error(const struct state *state, const char *name, int err, struct error *error)
{
    return err ? error_system(error, -err, "%s/%s/%s", state->root, state->id, name) : 0;
}

int state_write(const struct state *state, const char *name, const struct buffer *text, struct error *error)
{
    if (state->directory < 0)
        return 0;
    int err =
        text->failed ? -ENOMEM : whole_file_replace(state->directory, name, text->data, text->size, 0600);
    return file_error(state, name, err, error);
}

int state_read(const struct state *state, const char *name, struct buffer *text, struct error *error)
{
    AUTO_CLOSE int fd = openat(state->directory, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    return file_error(state, name, fd < 0 ? -errno : buffer_read_fd(text, fd), error);
}

int state_clear(const struct state *state, struct error *error)
{
    static const char *const names[] = {STATE_RECORD, STATE_CONTROL, STATE_CGROUP,
                                        STATE_CONFIG, STATE_PROCESS, STATE_SHOWN};
    int err = 0;
    for (size_t i = 0; !err && i < ARRAY_SIZE(names); i++)
        err = file_error(state, names[i], whole_file_remove(state->directory, names[i]), error);
    return err;
}

int state_remove(const struct state *state, struct error *error)
{
    char path[PATH_MAX];
    if (state_clear(state, error))
        return -error->code;
    name_directory(state, path);
    return rmdir(path) && errno != ENOENT ? error_system(error, errno, "cannot remove %s", path) : 0;
}
