#include "rootfs-tools/unpack.h"

#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "rootfs-tools/layer_applier.h"

bool unpack_keeps_attribute(const char *name, bool privileged)
{
    if (!strncmp(name, "user.", strlen("user.")))
        return strncmp(name, "user.overlay.", strlen("user.overlay.")) != 0;
    return privileged && !strcmp(name, "security.capability");
}

static int set_attributes(int dir, const char *name, struct layer_reader *reader, bool privileged,
                          struct unpack_omissions *omissions)
{
    char path[32 + NAME_MAX];
    snprintf(path, sizeof(path), "/proc/self/fd/%d/%s", dir, name);
    for (struct layer_xattr xattr = {0}; layer_reader_next_xattr(reader, &xattr);) {
        bool kept = unpack_keeps_attribute(xattr.name, privileged);
        if (kept && !lsetxattr(path, xattr.name, xattr.value, xattr.size, 0))
            continue;
        /* The file system has none, or this kind of file cannot. */
        if (kept && errno != EOPNOTSUPP && errno != EPERM)
            return -errno;
        omissions->attributes++;
    }
    return 0;
}

/*
 * In this order, since a new owner clears set-id bits and capabilities, and attributes need a writable file.
 */
static int complete(const struct layer_applier *applier, const struct layer_entry *entry,
                    struct layer_reader *reader, mode_t mode, struct unpack_omissions *omissions,
                    struct error *error)
{
    bool privileged = applier->links_set_id;
    const char *name = basename(entry->path);
    AUTO_CLOSE int dir = layer_applier_open_parent(applier, entry->path, false);
    if (dir < 0)
        return error_system(error, -dir, "%s", TEXT_SHOW(entry->path));

    uint64_t uid = (uint64_t)archive_entry_uid(reader->header),
             gid = (uint64_t)archive_entry_gid(reader->header);
    if (MAX(uid, gid) >= UINT32_MAX)
        return error_set(error, EINVAL, "the owner of %s is out of range", TEXT_SHOW(entry->path));
    if (privileged && fchownat(dir, name, (uid_t)uid, (gid_t)gid, AT_SYMLINK_NOFOLLOW))
        return error_system(error, errno, "cannot give %s to %u:%u", TEXT_SHOW(entry->path), (uid_t)uid,
                            (gid_t)gid);
    int err = set_attributes(dir, name, reader, privileged, omissions);
    if (err)
        return error_system(error, -err, "an extended attribute of %s", TEXT_SHOW(entry->path));
    if (entry->kind != LAYER_SYMLINK && fchmodat(dir, name, mode, AT_SYMLINK_NOFOLLOW))
        return error_system(error, errno, "%s", TEXT_SHOW(entry->path));
    return 0;
}

static int add_entry(struct layer_applier *applier, struct layer_reader *reader, struct layer_entry *entry,
                     struct unpack_omissions *omissions, struct error *error)
{
    bool privileged = applier->links_set_id, directory = entry->kind == LAYER_DIRECTORY;
    /*
     * An ordinary user's set-id file would run as them. Their directories stay open for the next layer and
     * for rm.
     */
    if (!privileged)
        entry->mode = (entry->mode & ~(mode_t)(S_ISUID | S_ISGID)) | (directory ? S_IRWXU : 0);
    mode_t mode = entry->mode;
    if (!directory)
        entry->mode |= S_IWUSR;
    int err = layer_applier_add(applier, reader, entry, error);
    bool is_new =
        directory || entry->kind == LAYER_FILE || entry->kind == LAYER_SYMLINK || entry->kind == LAYER_FIFO;
    if (err || !is_new || !*entry->path)
        return err;
    return complete(applier, entry, reader, mode, omissions, error);
}

int unpack_layer(struct layer_reader *reader, void *context, struct error *error)
{
    struct unpack_target *target = context;
    CLEANUP(layer_applier_free) struct layer_applier applier;
    struct layer_entry entry;
    layer_applier_init(&applier, target->root);
    applier.links_set_id = !geteuid();
    int err = 0;
    while (!err && (err = layer_reader_next(reader, &entry, error)) > 0)
        err = add_entry(&applier, reader, &entry, target->omissions, error);
    target->omissions->devices += applier.devices;
    return err ?: layer_applier_finish(&applier, error);
}
