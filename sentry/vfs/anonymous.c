#include "sentry/vfs/anonymous.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>

#include "base/memory.h"

static void anonymous_release(struct inode *inode)
{
    memory_free(inode);
}

static const struct inode_ops anonymous_ops = {
    .change = inode_change_attributes,
    .release = anonymous_release,
};

static struct filesystem *filesystem_for(mode_t mode)
{
    static struct filesystem pipes, sockets, others;
    if (!pipes.type) {
        filesystem_init(&pipes, "pipefs", PIPEFS_MAGIC);
        filesystem_init(&sockets, "sockfs", SOCKFS_MAGIC);
        filesystem_init(&others, "anon_inodefs", ANON_INODE_FS_MAGIC);
    }
    return S_ISFIFO(mode) ? &pipes : S_ISSOCK(mode) ? &sockets : &others;
}

int anonymous_path_adopt(struct caller *caller, const char *name, mode_t mode, struct inode *inode,
                         const struct inode_ops *ops, struct path *out)
{
    const struct creds *creds = &caller->creds;
    struct inode_spec spec = {.mode = mode, .uid = creds->user.filesystem, .gid = creds->group.filesystem};
    inode_init(inode, filesystem_for(mode), ops, &spec);

    char numbered[64];
    if (S_ISFIFO(mode) || S_ISSOCK(mode)) {
        snprintf(numbered, sizeof(numbered), "%s:[%" PRIu64 "]", name, inode->number);
        name = numbered;
    }
    *out = (struct path){mount_internal(), dentry_create(NULL, name, inode)};
    return out->dentry ? 0 : -ENOMEM;
}

int anonymous_path_create(struct caller *caller, const char *name, mode_t mode, struct path *out)
{
    struct inode *inode = memory_alloc(sizeof(*inode));
    return inode ? anonymous_path_adopt(caller, name, mode, inode, &anonymous_ops, out) : -ENOMEM;
}

struct file *anonymous_file_create(struct caller *caller, const char *name, mode_t mode, int flags)
{
    AUTO_PATH struct path path = {0};
    return anonymous_path_create(caller, name, mode, &path) ? NULL : file_create(&path, flags);
}

struct file *anonymous_file_with_data(struct caller *caller, const char *name, int flags,
                                      const struct file_ops *ops, size_t size)
{
    struct file *file = anonymous_file_create(caller, name, 0600, flags);
    if (!file || !(file->data = memory_alloc(size))) {
        file_put(file);
        return NULL;
    }
    file->ops = ops;
    return file;
}

void anonymous_free_data(struct file *file)
{
    memory_free(file->data);
}
