#include "sentry/fs/tmpfs/layer_writer.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/tar.h"
#include "policy/changes.h"
#include "sentry/vfs/open.h"

#define CHUNK_BYTES (64 * KIB)

struct linked_file {
    struct map_node node;
    struct list link;
    struct inode *inode;
    char path[];
};

void layer_writer_init(struct layer_writer *writer, int pipe)
{
    *writer = (struct layer_writer){pipe, .pending = BUFFER_INIT(4 * CHUNK_BYTES)};
    list_init(&writer->all_linked);
}

static int send_pending(struct layer_writer *writer, size_t at_least)
{
    struct buffer *pending = &writer->pending;
    if (pending->failed)
        return -ENOMEM;
    if (pending->size < at_least)
        return 0;
    int err = fd_write_all(writer->pipe, pending->data, pending->size);
    buffer_truncate(pending, 0);
    return err;
}

static int add_header(struct layer_writer *writer, const struct tar_entry *entry)
{
    tar_append_header(&writer->pending, entry);
    return send_pending(writer, CHUNK_BYTES);
}

/* A lower file that has shrunk meanwhile is filled up with zeroes. */
static int add_contents(struct layer_writer *writer, struct dentry *dentry, uint64_t size)
{
    AUTO_FILE struct file *file = NULL;
    const struct path path = {&(struct mount){.flags = MS_NOATIME}, dentry};
    int err = size ? vfs_open_path(NULL, &path, O_RDONLY, &file) : 0;
    for (uint64_t at = 0; !err && at < size; at += CHUNK_BYTES) {
        size_t length = MIN(size - at, CHUNK_BYTES);
        void *chunk = buffer_extend(&writer->pending, ROUND_UP(length, TAR_BLOCK_BYTES));
        struct io io = io_for_local(chunk, length);
        ssize_t moved = chunk ? 1 : -ENOMEM;
        while (io.left && moved > 0)
            moved = file->ops->read(NULL, file, &io, (off_t)(at + io.done));
        err = moved < 0 ? (int)moved : send_pending(writer, CHUNK_BYTES);
    }
    return err;
}

/* Sets `*first` to the path by which the file has been written, or else remembers this one. */
static int find_first_name(struct layer_writer *writer, struct inode *inode, const char *path,
                           const char **first)
{
    uint64_t hash = hash_number((uintptr_t)inode);
    struct linked_file *file = map_first(&writer->linked, hash, struct linked_file, node);
    if (file) {
        *first = file->path;
        return 0;
    }
    size_t length = strlen(path) + 1;
    file = memory_alloc(sizeof(*file) + length);
    if (!file)
        return -ENOMEM;
    file->inode = inode_get(inode);
    memcpy(file->path, path, length);
    map_insert(&writer->linked, &file->node, hash);
    list_append(&writer->all_linked, &file->link);
    return 0;
}

static char type_of(mode_t mode)
{
    static const char types[] = {
        [S_IFREG >> 12] = REGTYPE, [S_IFDIR >> 12] = DIRTYPE, [S_IFLNK >> 12] = SYMTYPE,
        [S_IFCHR >> 12] = CHRTYPE, [S_IFBLK >> 12] = BLKTYPE, [S_IFIFO >> 12] = FIFOTYPE,
    };
    return types[mode >> 12];
}

int layer_writer_add(struct layer_writer *writer, const char *path, struct dentry *dentry)
{
    struct inode *inode = dentry->inode;
    int err = dentry_refresh(dentry);
    struct tar_entry entry = {type_of(inode->mode), path,       NULL, inode->mode,
                              inode->uid,           inode->gid, 0,    inode->modified.tv_sec,
                              inode->special_device};
    char text[PATH_MAX + 1];
    if (!err && !S_ISDIR(inode->mode) && inode->links > 1)
        err = find_first_name(writer, inode, path, &entry.link);
    if (err)
        return err;
    if (entry.link) {
        entry.type = LNKTYPE;
    } else if (S_ISDIR(inode->mode)) {
        memcpy(stpcpy(text, path), "/", 2);
        entry.path = text;
    } else if (S_ISLNK(inode->mode)) {
        err = inode->ops->readlink(NULL, dentry, text);
        entry.link = text;
    } else if (S_ISREG(inode->mode)) {
        entry.size = (uint64_t)inode->size;
    }
    if (!err)
        err = add_header(writer, &entry);
    return err ? err : add_contents(writer, dentry, entry.size);
}

int layer_writer_add_marker(struct layer_writer *writer, const char *path)
{
    return add_header(writer, &(struct tar_entry){REGTYPE, path, .mode = 0600});
}

int layer_writer_end(struct layer_writer *writer, int err)
{
    if (!err) {
        buffer_extend(&writer->pending, 2 * TAR_BLOCK_BYTES);
        buffer_append(&writer->pending, &(char){CHANGES_COMPLETE}, 1);
        err = send_pending(writer, 0);
    }
    list_for_each_safe (file, &writer->all_linked, struct linked_file, link) {
        inode_put(file->inode);
        memory_free(file);
    }
    map_destroy(&writer->linked);
    buffer_free(&writer->pending);
    return err;
}
