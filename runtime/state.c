#include "runtime/state.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."

struct state {
    int folder;
    char path[PATH_MAX];
};

const char *state_default_root(void)
{
    static char path[PATH_MAX];
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    snprintf(path, sizeof(path), "%s/csbx", geteuid() && runtime && *runtime ? runtime : "/run");
    return path;
}

static bool is_valid_id(const char *id)
{
    return *id && !id[strspn(id, ID_CHARACTERS)] && strcmp(id, ".") != 0 && strcmp(id, "..") != 0;
}

static int make_folders(char *path)
{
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

/* A folder that a killed run has left is not locked, and is simply used again. */
static int lock_folder(struct state *state)
{
    for (struct stat status = {0}; !status.st_nlink;) {
        fd_close(&state->folder);
        int err = make_folders(state->path);
        if (err)
            return err;
        state->folder = open(state->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (state->folder < 0 || flock(state->folder, LOCK_EX | LOCK_NB) || fstat(state->folder, &status))
            return -errno;
    }
    return 0;
}

int state_create(const char *root, const char *id, struct state **out, struct error *error)
{
    if (!is_valid_id(id))
        return error_set(error, EINVAL, "invalid container id \"%s\": use letters, digits and _+-.", id);
    struct state *state = memory_alloc(sizeof(*state));
    if (!state)
        return error_system(error, ENOMEM, "container %s", id);
    state->folder = -1;
    int err = snprintf(state->path, sizeof(state->path), "%s/%s", root, id) < PATH_MAX ? lock_folder(state)
                                                                                       : -ENAMETOOLONG;
    if (!err) {
        *out = state;
        return 0;
    }
    fd_close(&state->folder);
    memory_free(state);
    if (err == -EWOULDBLOCK)
        return error_set(error, EEXIST, "container with id %s already exists", id);
    return error_system(error, -err, "cannot make the state folder %s/%s (--root names another place)", root,
                        id);
}

void state_delete(struct state *state)
{
    if (!state)
        return;
    rmdir(state->path);
    fd_close(&state->folder);
    memory_free(state);
}
