#include "runtime/mounts/own_directories.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mounts.h"
#include "base/path.h"
#include "runtime/container/state.h"
#include "runtime/container/store.h"

struct real_path {
    char text[PATH_MAX];
};

static struct {
    struct buffer covered; /* of struct real_path */
    struct buffer guarded; /* of struct guarded_file */
} own = {.covered.limit = MIB, .guarded.limit = MIB};

static void guard(const char *path, enum guard_kind kind)
{
    struct stat status;
    if (!lstat(path, &status))
        buffer_append(&own.guarded, &(struct guarded_file){status.st_ino, (uint32_t)status.st_dev, kind},
                      sizeof(struct guarded_file));
}

/* Pins each name of an absolute path, symlinks included. */
static void pin(const char *path)
{
    char part[PATH_MAX];
    snprintf(part, sizeof(part), "%s", path);
    for (char *slash; (slash = strrchr(part, '/')); *slash = '\0')
        guard(part, GUARD_PINNED);
}

/* As realpath(), for an absolute path whose last names may be missing. */
static bool resolve(const char *path, char real[PATH_MAX])
{
    char head[PATH_MAX], found[PATH_MAX];
    snprintf(head, sizeof(head), "%s", path);
    while (!realpath(*head ? head : "/", found)) {
        if (errno != ENOENT || !*head)
            return false;
        *strrchr(head, '/') = '\0';
    }
    if (!*path_join(found, path + strlen(head), real))
        return false;
    path_normalize(real);
    return true;
}

/* The root for an `index` of `mount_count`. NULL for what shows no directory of the host. */
static const char *source_of(const struct oci_config *config, size_t index)
{
    if (index == config->mount_count)
        return config->root;
    return config->mounts[index].type == OCI_MOUNT_BIND ? config->mounts[index].source : NULL;
}

static bool is_covered(const char *real)
{
    buffer_for_each (path, &own.covered, struct real_path)
        if (path_within(real, path->text))
            return true;
    return false;
}

/* A job's sources are real paths. One that is `in_use` may come into being while the job runs. */
static int add(const struct oci_config *config, const char *path, const char *what, bool in_use,
               struct error *error)
{
    char real[PATH_MAX] = "";
    bool shown = false;
    if (*path != '/' || (!in_use && access(path, F_OK)) || !resolve(path, real))
        return 0;
    for (size_t i = 0; i <= config->mount_count; i++) {
        const char *source = source_of(config, i);
        if (source && path_within(source, real))
            return error_set(error, EPERM, "%s is in %s %s, which no job may see; name another folder",
                             source, what, path);
        shown |= source && path_within(real, source);
    }
    /* What this user cannot make, none of the user's jobs can. */
    if ((shown && state_make_directories(real)) || access(real, F_OK))
        return 0;
    guard(real, GUARD_CLOSED);
    pin(path);
    if (strcmp(path, real) != 0)
        pin(real);
    if (shown && !is_covered(real))
        buffer_append(&own.covered, real, sizeof(real));
    return 0;
}

int own_directories_find(const struct oci_config *config, const char *state_root, struct error *error)
{
    char store[PATH_MAX], given[PATH_MAX], working[PATH_MAX], temporary[32], session[32];
    store_find(store);
    path_join(*state_root == '/' ? "" : getcwd(working, sizeof(working)) ?: "", state_root, given);
    if (*given)
        path_tidy(given);
    /* The default state root depends on the environment, so another shell of the user may have another. */
    snprintf(temporary, sizeof(temporary), STATE_TEMPORARY_ROOT, geteuid());
    snprintf(session, sizeof(session), "/run/user/%u/csbx", geteuid());
    const char *const roots[] = {given, state_default_root(), geteuid() ? temporary : "/run/csbx", session};

    int err = add(config, store, "csbx's store", true, error);
    for (size_t i = 0; !err && i < ARRAY_SIZE(roots); i++) {
        bool is_repeated = false;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_repeated |= !strcmp(roots[earlier], roots[i]);
        if (!is_repeated)
            err = add(config, roots[i], "the state folder", roots[i] != session, error);
    }
    return !err && (own.covered.failed || own.guarded.failed) ? error_set(error, ENOMEM, "out of memory")
                                                              : err;
}

int own_directories_cover(struct sandbox_setup *setup, struct error *error)
{
    buffer_for_each (covered, &own.covered, struct real_path) {
        const char *path = covered->text;
        AUTO_CLOSE int cover = mounts_create("tmpfs", (const char *[]){"mode", "0", NULL},
                                             MOUNTS_INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
        if (cover < 0 || move_mount(cover, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH))
            return error_system(error, cover < 0 ? -cover : errno, "cannot keep %s from the job", path);
        guard(path, GUARD_CLOSED);
    }
    setup->guarded = (struct guarded_file *)(void *)own.guarded.data;
    setup->guarded_count = own.guarded.size / sizeof(*setup->guarded);
    return own.guarded.failed ? error_set(error, ENOMEM, "out of memory") : 0;
}
