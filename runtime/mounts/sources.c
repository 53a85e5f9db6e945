#include "runtime/mounts/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fork.h"
#include "base/memory.h"
#include "base/mounts.h"
#include "broker/spawn/userns_remedy.h"
#include "runtime/container/namespaces/id_maps.h"
#include "runtime/container/namespaces/namespaces.h"

#define COPIES 2

/* COPIES for each of the config's mounts, or none at all. */
static int *trees;
static size_t tree_count;
static const struct scratch *scratch_source;
static int scratch_tree = -1;
static struct {
    char *source; /* NULL if there is none */
    int (*confirm)(char source[PATH_MAX], struct error *error);
    int broker;
} provisional;

struct confirmation {
    struct error error;
    char source[PATH_MAX];
};

/* A mount that a user namespace has inherited keeps its rule for access times, which does no harm. */
static void set_access_times(int tree, unsigned long flags)
{
    struct mount_attr change = {.attr_set = flags & MS_NODIRATIME ? MOUNT_ATTR_NODIRATIME : 0};
    if (flags & (MS_NOATIME | MS_STRICTATIME)) {
        change.attr_set |= flags & MS_NOATIME ? MOUNT_ATTR_NOATIME : MOUNT_ATTR_STRICTATIME;
        change.attr_clr = MOUNT_ATTR__ATIME;
    }
    if (change.attr_set)
        mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof(change));
}

static int detach(const struct oci_mount *bind, const char *source)
{
    struct stat status;
    if (stat(source, &status))
        return -errno;
    /* Only a device's number is used, and a guest has no business changing the host's node. */
    bool read_only =
        bind->flags & MS_RDONLY || bind->copy_on_write || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode);
    int tree = mounts_detach(source, bind->flags & MS_REC,
                             MOUNTS_INERT | (read_only ? MOUNT_ATTR_RDONLY : 0) |
                                 (bind->flags & MS_NOEXEC ? MOUNT_ATTR_NOEXEC : 0));
    if (tree >= 0)
        set_access_times(tree, bind->flags);
    return tree;
}

/* A user namespace with the mount's mappings, or else with the container's. Returns it or -errno. */
static int open_mapping(const struct oci_config *config, const struct oci_mount *bind, struct error *error)
{
    const struct oci_namespace *user = &config->namespaces[OCI_NAMESPACE_USER];
    struct oci_config mapped = *config;
    if (bind->uid_mappings.count) {
        mapped.uid_mappings = bind->uid_mappings;
        mapped.gid_mappings = bind->gid_mappings;
    } else if (!user->given) {
        return error_set(error, EINVAL, "\"idmap\" needs uidMappings and gidMappings, or a user namespace");
    } else if (user->path) {
        int fd = open(user->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        return fd < 0 ? error_system(error, errno, "%s", user->path) : fd;
    }

    pid_t parent = getpid(), holder = fork_with(CLONE_NEWUSER);
    if (holder < 0)
        return error_user_namespace(error, errno);
    if (!holder)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent || pause());
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/ns/user", holder);
    int fd = id_maps_write(&mapped, holder, error);
    if (!fd && (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        fd = error_system(error, errno, "%s", path);
    kill(holder, SIGKILL);
    waitpid(holder, NULL, 0);
    return fd;
}

static int map_ids(const struct oci_config *config, const struct oci_mount *bind, const int *copies,
                   struct error *error)
{
    AUTO_CLOSE int mapping = open_mapping(config, bind, error);
    struct mount_attr change = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping};
    unsigned flags = AT_EMPTY_PATH | (bind->idmap == OCI_IDMAP_RECURSIVE ? AT_RECURSIVE : 0);
    for (int i = 0; mapping >= 0 && i < COPIES; i++)
        if (mount_setattr(copies[i], "", flags, &change, sizeof(change)))
            return error_system(error, errno,
                                "cannot map the ids of %s (that takes root, and a file system that can)",
                                bind->source);
    return MIN(mapping, 0);
}

static int open_source(const struct oci_config *config, size_t index, struct error *error)
{
    const struct oci_mount *bind = &config->mounts[index];
    int *copies = &trees[index * COPIES];
    for (int i = 0; i < COPIES; i++) {
        copies[i] = detach(bind, bind->source);
        /* Without an id mapping, the broker can try for itself. */
        if (copies[i] < 0 && bind->idmap)
            return error_field_system(error, -copies[i], ERROR_FIELD("mounts[%zu].source", index), "%s%s",
                                      bind->source,
                                      copies[i] == -EPERM ? " (only root can map a mount's ids)" : "");
    }
    if (bind->idmap && map_ids(config, bind, copies, error))
        return error_field_prefix(error, ERROR_FIELD("mounts[%zu]", index));
    return 0;
}

static bool make_table(const struct oci_config *config)
{
    if (!trees)
        trees = memory_array(config->mount_count, COPIES * sizeof(*trees));
    while (trees && tree_count < config->mount_count * COPIES)
        trees[tree_count++] = -1;
    return trees != NULL;
}

void mount_sources_set_provisional(char source[PATH_MAX],
                                   int (*confirm)(char source[PATH_MAX], struct error *error))
{
    provisional.source = source;
    provisional.confirm = confirm;
}

void mount_sources_confirm(void)
{
    struct confirmation outcome = {0};
    if (!provisional.source)
        return;
    if (!provisional.confirm(provisional.source, &outcome.error))
        outcome.error.code = 0;
    snprintf(outcome.source, sizeof(outcome.source), "%s", provisional.source);
    provisional.source = NULL;
    /* The broker must not be left waiting. */
    if (fd_send(provisional.broker, &outcome, sizeof(outcome), -1))
        shutdown(provisional.broker, SHUT_WR);
}

int mount_sources_await_confirmation(int creator, struct error *error)
{
    struct confirmation outcome;
    if (!provisional.source)
        return 0;
    if (fd_receive(creator, &outcome, sizeof(outcome), NULL) != sizeof(outcome))
        return error_set(error, EPIPE, "the container's creator has gone");
    memcpy(provisional.source, outcome.source, sizeof(outcome.source));
    if (outcome.error.code)
        *error = outcome.error;
    return -outcome.error.code;
}

int mount_sources_open(const struct oci_config *config, const struct scratch *scratch, int broker,
                       struct error *error)
{
    bool gives_up_root = config->namespaces[OCI_NAMESPACE_USER].given && !geteuid();
    provisional.broker = broker;
    /* Such a creator opens every source here, so none can stay provisional. */
    if (gives_up_root && provisional.source) {
        if (provisional.confirm(provisional.source, error))
            return -error->code;
        provisional.source = NULL;
    }
    scratch_source = scratch;
    if (gives_up_root && *scratch->path)
        scratch_tree = scratch_detach(scratch);
    int err = 0;
    for (size_t i = 0; !err && i < config->mount_count; i++) {
        const struct oci_mount *bind = &config->mounts[i];
        if (bind->type != OCI_MOUNT_BIND || bind->overlay_options || !(bind->idmap || gives_up_root))
            continue;
        if (!make_table(config))
            return error_set(error, ENOMEM, "out of memory");
        err = open_source(config, i, error);
    }
    if (err)
        mount_sources_close();
    return err;
}

void mount_sources_close(void)
{
    fd_close(&scratch_tree);
    while (tree_count)
        fd_close(&trees[--tree_count]);
    memory_free(trees);
    trees = NULL;
}

void mount_sources_keep(struct buffer *fds)
{
    buffer_append(fds, &scratch_tree, sizeof(scratch_tree));
    if (trees)
        buffer_append(fds, trees, tree_count * sizeof(*trees));
}

int mount_sources_make_overlay(const struct oci_config *config, size_t index)
{
    /* Only an attached mount can be copied. For that moment it covers a directory that every host has. */
    static const char place[] = "/proc";
    const struct oci_mount *overlay = &config->mounts[index];
    if (!make_table(config))
        return -ENOMEM;
    if (mount("overlay", place, "overlay", 0, overlay->overlay_options))
        return -errno;
    int err = 0;
    for (size_t i = index * COPIES; !err && i < (index + 1) * COPIES; i++) {
        trees[i] = detach(overlay, place);
        err = MIN(trees[i], 0);
    }
    return umount2(place, MNT_DETACH) ? -errno : err;
}

int mount_sources_take(const struct oci_config *config, size_t index)
{
    const struct oci_mount *bind = &config->mounts[index];
    for (size_t i = index * COPIES; trees && i < (index + 1) * COPIES; i++)
        if (trees[i] >= 0)
            return fd_take(&trees[i]);
    return bind->idmap || bind->overlay_options ? -EOPNOTSUPP : detach(bind, bind->source);
}

int mount_sources_take_scratch(void)
{
    return scratch_tree >= 0 ? fd_take(&scratch_tree) : scratch_detach(scratch_source);
}
