/* Encodes files as tar entries, with their holes, hard links and extended attributes. */
#include "sentry/fs/changes/layer_writer.h"

#include <errno.h>
#include <limits.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/tar.h"
#include "base/text.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

#define CHUNK_BYTES (64 * KIB)
/* Readers refuse a pax header of a mebibyte. */
#define MAX_XATTR_BYTES (512 * KIB)
#define MAX_LOSSES_LOGGED 10

struct linked_file {
    struct map_node node;
    struct list link;
    struct inode *inode;
    char path[];
};

void layer_writer_init(struct layer_writer *writer, int pipe)
{
    *writer = (struct layer_writer){pipe, .pending = BUFFER_INIT(GIB), .manifest = BUFFER_INIT(GIB)};
    list_init(&writer->all_linked);
}

void layer_writer_record(struct layer_writer *writer, const char *key, const char *value, const char *path)
{
    changes_append_record(&writer->manifest, (struct changes_record){key, value, path});
}

void layer_writer_lose(struct layer_writer *writer, const char *path, const char *what, int err)
{
    char reason[128];
    snprintf(reason, sizeof(reason), "%s: %s", what, strerror(-err));
    layer_writer_record(writer, CHANGES_LOST, reason, path);
    if (++writer->lost <= MAX_LOSSES_LOGGED && !writer->quiet)
        log_error("--changes: cannot keep %s (/%s)", reason, TEXT_SHOW(path));
}

static void send_pending(struct layer_writer *writer, size_t at_least)
{
    struct buffer *pending = &writer->pending;
    if (pending->failed && !writer->err)
        writer->err = -ENOMEM;
    if (pending->size < at_least)
        return;
    if (!writer->err)
        writer->err = fd_write_all(writer->pipe, pending->data, pending->size);
    buffer_truncate(pending, 0);
}

/* Appends the extents that hold data. Each but the file's last starts and ends on a tar block. */
static void find_extents(struct file *file, uint64_t size, struct buffer *extents)
{
    for (uint64_t at = 0; at < size;) {
        off_t data = file->ops->seek(file, (off_t)at, SEEK_DATA);
        if (data == -ENXIO || (data >= 0 && (uint64_t)data >= size))
            return;
        off_t hole = data < 0 ? data : file->ops->seek(file, data, SEEK_HOLE);
        uint64_t start = data < 0 ? at : ROUND_DOWN((uint64_t)data, TAR_BLOCK_BYTES);
        at = hole <= data ? size : MIN(ROUND_UP((uint64_t)hole, TAR_BLOCK_BYTES), size);
        buffer_append(extents, &(struct tar_extent){start, at - start}, sizeof(struct tar_extent));
    }
}

/* The header has promised this many bytes, so what cannot be read is sent as zeroes. Returns 0 or -errno. */
static int add_extent(struct layer_writer *writer, struct file *file, struct tar_extent extent)
{
    int err = 0;
    for (uint64_t done = 0; !writer->err && done < extent.size; done += CHUNK_BYTES) {
        size_t length = MIN(extent.size - done, CHUNK_BYTES);
        void *chunk = buffer_extend(&writer->pending, ROUND_UP(length, TAR_BLOCK_BYTES));
        for (struct io io = io_for_local(chunk, length); chunk && io.left && !err;) {
            ssize_t moved = file->ops->read(NULL, file, &io, (off_t)(extent.offset + done + io.done));
            err = moved > 0 ? 0 : moved ? (int)moved : -ENODATA;
        }
        send_pending(writer, CHUNK_BYTES);
    }
    return err;
}

/*
 * Returns the path under which the inode has already been written. If there is none, remembers `path` and
 * returns NULL.
 */
static const char *find_first_name(struct layer_writer *writer, struct inode *inode, const char *path)
{
    uint64_t hash = hash_number((uintptr_t)inode);
    struct linked_file *file = map_first(&writer->linked, hash, struct linked_file, node);
    if (file)
        return file->path;
    size_t length = strlen(path) + 1;
    file = memory_alloc(sizeof(*file) + length);
    if (!file) {
        writer->err = -ENOMEM;
        return NULL;
    }
    file->inode = inode_get(inode);
    memcpy(file->path, path, length);
    map_insert(&writer->linked, &file->node, hash);
    list_append(&writer->all_linked, &file->link);
    return NULL;
}

static char type_of(mode_t mode)
{
    static const char types[] = {
        [S_IFREG >> 12] = REGTYPE, [S_IFDIR >> 12] = DIRTYPE, [S_IFLNK >> 12] = SYMTYPE,
        [S_IFCHR >> 12] = CHRTYPE, [S_IFBLK >> 12] = BLKTYPE, [S_IFIFO >> 12] = FIFOTYPE,
    };
    return types[mode >> 12];
}

/* An SELinux label is the host's, and no part of the file. */
static void add_xattrs(struct layer_writer *writer, const char *path, struct dentry *dentry,
                       struct buffer *pax)
{
    const struct inode_ops *ops = dentry->inode->ops;
    AUTO_BUFFER struct buffer names = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer value = BUFFER_INIT(XATTR_SIZE_MAX);
    int failure = 0;
    ops->xattr_list(NULL, dentry, &names);
    names_for_each (name, &names) {
        if (!strcmp(name, XATTR_NAME_SELINUX))
            continue;
        buffer_truncate(&value, 0);
        int err = pax->size > MAX_XATTR_BYTES ? -E2BIG : ops->xattr_get(NULL, dentry, name, &value);
        if (!err)
            tar_pax_add_xattr(pax, name, buffer_text(&value), value.size);
        failure = failure ? failure : err;
    }
    if (failure)
        layer_writer_lose(writer, path, "some extended attributes", failure);
}

static void add_header(struct layer_writer *writer, struct tar_entry entry, struct dentry *dentry)
{
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer name = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer link = BUFFER_INIT(MIB);
    if (entry.modified.tv_sec < 0) {
        char time[48];
        snprintf(time, sizeof(time), "%jd %ld", (intmax_t)entry.modified.tv_sec, entry.modified.tv_nsec);
        layer_writer_record(writer, CHANGES_TIME, time, entry.path);
    }
    add_xattrs(writer, entry.path, dentry, &pax);
    changes_escape_path(&name, *entry.path ? entry.path : ".");
    if (entry.type == DIRTYPE)
        buffer_append(&name, "/", 1);
    entry.path = buffer_text(&name);
    if (entry.type == LNKTYPE) {
        changes_escape_path(&link, entry.link);
        entry.link = buffer_text(&link);
    }
    tar_append_header(&writer->pending, entry, &pax);
    writer->pending.failed |= name.failed || link.failed;
    send_pending(writer, CHUNK_BYTES);
}

static bool add_regular(struct layer_writer *writer, struct tar_entry entry, struct file *file)
{
    AUTO_BUFFER struct buffer extents = BUFFER_INIT(GIB);
    entry.size = (uint64_t)file->inode->size;
    find_extents(file, entry.size, &extents);
    writer->pending.failed |= extents.failed;
    entry.extents = (const void *)buffer_text(&extents);
    entry.extent_count = extents.size / sizeof(*entry.extents);
    entry.sparse = entry.size && (entry.extent_count != 1 || entry.extents[0].size != entry.size);
    add_header(writer, entry, file->path.dentry);
    int err = 0;
    for (size_t i = 0; i < entry.extent_count; i++)
        err = add_extent(writer, file, entry.extents[i]) ?: err;
    if (err)
        layer_writer_lose(writer, entry.path, "some of the bytes", err);
    return !err;
}

bool layer_writer_add(struct layer_writer *writer, const char *path, struct dentry *dentry,
                      const char *borrowed_from)
{
    static struct mount leaves_times_alone = {.flags = MS_NOATIME};
    struct inode *inode = dentry->inode;
    AUTO_FILE struct file *file = NULL;
    char target[PATH_MAX];
    int err = dentry_refresh(NULL, dentry);
    if (!err && S_ISREG(inode->mode) && inode->size && !borrowed_from)
        err = vfs_open_path(NULL, &(struct path){&leaves_times_alone, dentry}, O_RDONLY, &file);
    if (!err && S_ISLNK(inode->mode))
        err = inode->ops->readlink(NULL, dentry, target);
    if (err) {
        layer_writer_lose(writer, path, "the file", err);
        return false;
    }

    struct tar_entry entry = {type_of(inode->mode),
                              path,
                              .mode = inode->mode,
                              .uid = inode->uid,
                              .gid = inode->gid,
                              .modified = inode->modified,
                              .device = inode->special_device};
    if (!S_ISDIR(inode->mode) && inode->links > 1)
        entry.link = find_first_name(writer, inode, path);
    if (borrowed_from && !entry.link) {
        layer_writer_record(writer, CHANGES_BORROWED, borrowed_from, path);
        entry.link = borrowed_from;
    }
    if (entry.link)
        entry.type = LNKTYPE;
    else if (S_ISLNK(inode->mode))
        entry.link = target;
    if (entry.type == REGTYPE && file)
        return add_regular(writer, entry, file);
    add_header(writer, entry, dentry);
    return true;
}

/*
 * Adds an empty file named `prefix` + `name` to the directory whose path is the first `length` bytes of
 * `directory`.
 */
static void add_marker(struct layer_writer *writer, const char *directory, size_t length, const char *prefix,
                       const char *name)
{
    AUTO_BUFFER struct buffer plain = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer path = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(MIB);
    buffer_append(&plain, directory, length);
    changes_escape_path(&path, buffer_text(&plain));
    buffer_printf(&path, "%s%s", length ? "/" : "", prefix);
    changes_escape_path(&path, name);
    tar_append_header(&writer->pending, (struct tar_entry){REGTYPE, buffer_text(&path), .mode = 0600}, &pax);
    writer->pending.failed |= plain.failed || path.failed;
    send_pending(writer, CHUNK_BYTES);
}

void layer_writer_add_whiteout(struct layer_writer *writer, const char *path)
{
    const char *slash = strrchr(path, '/');
    add_marker(writer, path, slash ? (size_t)(slash - path) : 0, CHANGES_WHITEOUT, slash ? slash + 1 : path);
}

void layer_writer_add_opaque_marker(struct layer_writer *writer, const char *directory)
{
    add_marker(writer, directory, strlen(directory), CHANGES_OPAQUE, "");
}

int layer_writer_end(struct layer_writer *writer)
{
    const struct changes_stream_end end = {writer->manifest.size, writer->lost, CHANGES_STREAM_MAGIC};
    buffer_extend(&writer->pending, 2 * TAR_BLOCK_BYTES);
    send_pending(writer, 0);
    buffer_free(&writer->pending);
    writer->pending = writer->manifest;
    buffer_align(&writer->pending, TAR_BLOCK_BYTES);
    buffer_append(&writer->pending, &end, sizeof(end));
    send_pending(writer, 0);
    buffer_free(&writer->pending);

    list_for_each_safe (file, &writer->all_linked, struct linked_file, link) {
        inode_put(file->inode);
        memory_free(file);
    }
    map_destroy(&writer->linked);
    return writer->err;
}
