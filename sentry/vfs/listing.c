#include "sentry/vfs/listing.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

struct record {
    uint64_t inode;
    size_t name; /* where it starts in `names` */
    unsigned char type;
};

/* A position in the directory is an index into `records`. */
struct listing {
    struct buffer records, names;
};

void listing_add(struct listing *listing, const char *name, uint64_t inode, unsigned char type)
{
    struct record record = {inode, listing->names.size, type};
    buffer_append(&listing->names, name, strlen(name) + 1);
    buffer_append(&listing->records, &record, sizeof(record));
}

static void listing_release(struct file *file)
{
    struct listing *listing = file->data;
    if (!listing)
        return;
    buffer_free(&listing->records);
    buffer_free(&listing->names);
    memory_free(listing);
    file->data = NULL;
}

static int take_snapshot(struct caller *caller, struct file *file)
{
    listing_release(file);
    struct listing *listing = file->data = memory_alloc(sizeof(*listing));
    if (!listing)
        return -ENOMEM;
    listing->records = listing->names = BUFFER_INIT(GIB);

    struct dentry *dir = file->path.dentry;
    listing_add(listing, ".", dir->inode->number, DT_DIR);
    listing_add(listing, "..", (dir->parent ? dir->parent : dir)->inode->number, DT_DIR);
    int err = dir->inode->ops->list ? dir->inode->ops->list(caller, dir, listing) : 0;
    if (!err && (listing->records.failed || listing->names.failed))
        err = -ENOMEM;
    if (err)
        listing_release(file);
    return err;
}

static int listing_list(struct caller *caller, struct file *file, struct dirent_sink *sink)
{
    if (!file->inode->links)
        return -ENOENT;
    int err = file->data && file->offset ? 0 : take_snapshot(caller, file);
    if (err)
        return err;
    const struct listing *listing = file->data;
    const struct record *records = (const void *)listing->records.data;
    for (; (size_t)file->offset < listing->records.size / sizeof(*records); file->offset++) {
        const struct record *record = &records[file->offset];
        if (!sink->add(sink, listing->names.data + record->name, record->inode, record->type,
                       file->offset + 1))
            break;
    }
    return 0;
}

static off_t listing_seek(struct file *file, off_t offset, int whence)
{
    return whence == SEEK_SET || whence == SEEK_CUR ? file_seek_plain(file, offset, whence) : -EINVAL;
}

const struct file_ops listing_file_ops = {
    .seek = listing_seek,
    .list = listing_list,
    .release = listing_release,
};
