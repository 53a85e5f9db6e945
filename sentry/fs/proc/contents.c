/* Reading and writing synthetic files, and following synthetic links. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "sentry/fs/proc/node.h"
#include "sentry/vfs/listing.h"

static int generate(struct caller *caller, const struct synthetic_key *key, int if_gone, struct buffer *out)
{
    const struct synthetic_entry *entry = key->entry;
    int err = synthetic_check(caller, key, if_gone);
    if (err)
        return err;
    if (entry->text)
        buffer_append(out, entry->text, strlen(entry->text));
    else
        err = entry->show(caller, key, out);
    return !err && out->failed ? -ENOMEM : err;
}

static ssize_t contents_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct buffer *snapshot = file->data;
    if (!offset || !snapshot->data) {
        buffer_truncate(snapshot, 0);
        int err = generate(caller, synthetic_key_of(file->inode), -ESRCH, snapshot);
        if (err) {
            buffer_free(snapshot);
            return err;
        }
    }
    if ((size_t)offset >= snapshot->size)
        return 0;
    return io_put(io, snapshot->data + offset, snapshot->size - (size_t)offset);
}

static ssize_t contents_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    const struct synthetic_key *key = synthetic_key_of(file->inode);
    char text[64] = "";
    size_t size = io->left;
    int err = key->entry->store ? synthetic_check(caller, key, -ESRCH) : -EINVAL;
    if (!err)
        err = io_get_all(io, text, MIN(size, sizeof(text) - 1));
    if (!err)
        err = key->entry->store(caller, key, text);
    if (err) {
        io_rewind(io, size - io->left);
        return err;
    }
    io_skip(io, io->left);
    return (ssize_t)size;
}

/* Whether Linux makes the file with seq_file, which cannot seek from the end. */
static bool is_seq_file(const struct dentry *dentry)
{
    static const char *const others[] = {"auxv",    "cmdline",  "config.gz",     "coredump_filter",
                                         "environ", "loginuid", "oom_score_adj", "sessionid"};
    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (!strcmp(dentry->name, others[i]))
            return false;
    return !synthetic_is_setting(dentry);
}

static off_t contents_seek(struct file *file, off_t offset, int whence)
{
    bool needs_size = whence != SEEK_SET && whence != SEEK_CUR;
    return needs_size && is_seq_file(file->path.dentry) ? -EINVAL : file_seek_plain(file, offset, whence);
}

static void contents_release(struct file *file)
{
    buffer_free(file->data);
    memory_free(file->data);
}

static const struct file_ops contents_ops = {
    .read = contents_read,
    .write = contents_write,
    .seek = contents_seek,
    .release = contents_release,
};

/* Unlike other listings, these take SEEK_END, for which their size is 0. */
static const struct file_ops *directory_ops(void)
{
    static struct file_ops ops;
    ops = listing_file_ops;
    ops.seek = file_seek_plain;
    return &ops;
}

int synthetic_open(struct caller *caller, struct file *file)
{
    const struct file_ops *special =
        S_ISDIR(file->inode->mode) ? directory_ops() : synthetic_key_of(file->inode)->entry->ops;
    if (special) {
        file->ops = special;
        return 0;
    }
    file->data = memory_copy(&SYNTHETIC_BUFFER, sizeof(struct buffer));
    if (!file->data)
        return -ENOMEM;
    file->ops = &contents_ops;
    return 0;
}

int synthetic_jump(struct caller *caller, struct dentry *link, struct path *out)
{
    const struct synthetic_key *key = synthetic_key_of(link->inode);
    int err = synthetic_check(caller, key, -ENOENT);
    return err ? err : key->entry->jump(key, out);
}

static int describe_jump(struct caller *caller, struct dentry *link, char *target)
{
    AUTO_PATH struct path path = {0};
    int err = synthetic_jump(caller, link, &path);
    if (err)
        return err;
    int length = path_describe(&path, &caller->fs->root->path, target);
    return MIN(length, 0);
}

int synthetic_readlink(struct caller *caller, struct dentry *link, char *target)
{
    const struct synthetic_key *key = synthetic_key_of(link->inode);
    if (key->entry->jump)
        return describe_jump(caller, link, target);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PATH_MAX - 1);
    int err = generate(caller, key, -ENOENT, &text);
    if (!err)
        memcpy(target, buffer_text(&text), text.size + 1);
    return err;
}
