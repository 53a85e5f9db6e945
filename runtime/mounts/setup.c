#include "runtime/mounts/setup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/mounts.h"
#include "broker/limits/tmpfs_usage.h"
#include "broker/spawn/userns_remedy.h"
#include "runtime/mounts/own_directories.h"
#include "runtime/mounts/sources.h"
#include "runtime/mounts/view.h"

/* With `size` 0 it gets the host's default, half of the memory. */
static int create_backing(uint64_t size, unsigned long flags)
{
    char text[24];
    snprintf(text, sizeof(text), "%" PRIu64, size);
    AUTO_CLOSE int tmpfs =
        mounts_create("tmpfs", (const char *[]){"mode", "0700", size ? "size" : NULL, text, NULL},
                      MOUNTS_INERT | (flags & MS_NOEXEC ? MOUNT_ATTR_NOEXEC : 0));
    return tmpfs < 0 ? tmpfs : tmpfs_usage_add(tmpfs) ?: fd_take(&tmpfs);
}

/* Each host mount slows the start, so all tmpfs mounts without a size of their own share one backing. */
static int need_shared_backing(struct sandbox_setup *setup)
{
    const struct policy_ceilings *ceilings = &setup->policy->ceilings;
    uint64_t size = ceilings->disk;
    /* Files that are filled through a mapping outlast their step, and must leave room for the next one. */
    if (setup->options.lasting && ceilings->memory)
        size = MIN(size ?: UINT64_MAX, ceilings->memory - resource_limits_for_processes(ceilings->memory));
    if (setup->shared_backing < 0)
        setup->shared_backing = create_backing(size, 0);
    return MIN(setup->shared_backing, 0);
}

static int prepare_mount(struct sandbox_setup *setup, size_t index, struct error *error)
{
    const struct oci_mount *mount = &setup->config->mounts[index];
    int *own = &setup->mounts[index];
    *own = -1;
    int err = mount->overlay_options ? mount_sources_make_overlay(setup->config, index) : 0;
    if (err)
        return error_field_system(error, -err, ERROR_FIELD("mounts[%zu]", index),
                                  "the host cannot mount an overlay with \"%.300s\"", mount->overlay_options);
    if (mount->type == OCI_MOUNT_BIND) {
        *own = mount_sources_take(setup->config, index);
        if (*own < 0)
            return error_field_system(error, -*own, ERROR_FIELD("mounts[%zu].source", index), "%s",
                                      mount->source);
        if (mount->flags & (MS_SLAVE | MS_SHARED) && mounts_is_directory(*own))
            log_warning("config.json: mounts[%zu].options: no later mount under %s reaches the sandbox",
                        index, mount->source);
    }
    if (mount->type == OCI_MOUNT_TMPFS && mount->size)
        err = *own = create_backing(mount->size, mount->flags);
    else if (mount->type == OCI_MOUNT_TMPFS)
        err = need_shared_backing(setup);
    return err < 0
               ? error_field_system(error, -err, ERROR_FIELD("mounts[%zu]", index), "cannot create a tmpfs")
               : 0;
}

static int prepare_root(struct sandbox_setup *setup, struct error *error)
{
    const struct oci_config *config = setup->config;
    bool read_only = config->root_readonly || setup->options.overlay;
    if (config->root) {
        setup->root = mounts_detach(config->root, true, MOUNTS_INERT | (read_only ? MOUNT_ATTR_RDONLY : 0));
        int err = setup->root < 0 ? setup->root : mounts_is_directory(setup->root) ? 0 : -ENOTDIR;
        if (err)
            return error_field_system(error, -err, "root.path", "%s", config->root);
    }
    if (!scratch_is_needed(config, setup->options.overlay))
        return 0;
    setup->scratch = mount_sources_take_scratch();
    return setup->scratch < 0 ? error_system(error, -setup->scratch, "cannot mount the scratch folder") : 0;
}

static int prepare_dev(struct sandbox_setup *setup, struct error *error)
{
    for (size_t i = 0; i < setup->config->mount_count; i++)
        if (!strcmp(setup->config->mounts[i].destination, "/dev") ||
            !strcmp(setup->config->mounts[i].destination, "/dev/"))
            return 0;
    setup->dev_backing = create_backing(oci_default_dev_mount.size, 0);
    return setup->dev_backing < 0 ? error_system(error, -setup->dev_backing, "cannot create a tmpfs for /dev")
                                  : 0;
}

/*
 * Through a read-only mount, since root can change the mode of these files for the whole host. Devices stay
 * usable, because a container engine covers a file of /proc with /dev/null.
 */
static int open_system_files(struct sandbox_setup *setup)
{
    AUTO_CLOSE int procfs = mounts_detach("/proc", true, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY);
    for (int i = 0; procfs >= 0 && i < HOST_SYSTEM_FILES; i++)
        if ((setup->system_files[i] = openat(procfs, basename(host_system_paths[i]), O_RDONLY | O_CLOEXEC)) <
            0)
            return -errno;
    return MIN(procfs, 0);
}

int mount_setup_prepare(struct sandbox_setup *setup, int *view, struct error *error)
{
    const struct oci_config *config = setup->config;
    *view = setup->root = setup->scratch = setup->shared_backing = setup->dev_backing = -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        return error_system(error, errno, "cannot make the broker's mounts private (%s)",
                            errno == EINVAL ? "csbx cannot run in a chroot" : userns_remedy(errno));
    setup->mounts = memory_array(config->mount_count, sizeof(*setup->mounts));
    if (!setup->mounts)
        return error_set(error, ENOMEM, "out of memory");
    int err = open_system_files(setup);
    if (err)
        return error_system(error, -err, "cannot read the host's /proc");
    err = own_directories_cover(setup, error) ?: prepare_root(setup, error);
    if (!err)
        err = prepare_dev(setup, error);
    for (size_t i = 0; !err && i < config->mount_count; i++)
        err = prepare_mount(setup, i, error);
    if (err || !mount_view_is_needed(setup))
        return err;
    *view = mount_view_build(setup, error);
    return MIN(*view, 0);
}
