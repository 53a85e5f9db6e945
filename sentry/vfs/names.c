#include "sentry/vfs/names.h"

#include <errno.h>
#include <string.h>

#include "sentry/vfs/open.h"

struct collector {
    struct dirent_sink sink;
    struct buffer *names;
    size_t seen;
};

static bool collect(struct dirent_sink *sink, const char *name, uint64_t inode, unsigned char type,
                    off_t next)
{
    struct collector *collector = container_of(sink, struct collector, sink);
    collector->seen++;
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        buffer_append(collector->names, name, strlen(name) + 1);
    return true;
}

int names_read(struct caller *caller, struct file *file, struct buffer *out)
{
    struct collector collector = {{SIZE_MAX, collect}, out, 0};
    int err = 0;
    for (size_t before = SIZE_MAX; !err && collector.seen != before;) {
        before = collector.seen;
        err = file->ops->list(caller, file, &collector.sink);
        if (!err && out->failed)
            err = -ENOMEM;
    }
    return err;
}

int names_list(struct dentry *dir, struct buffer *out)
{
    AUTO_FILE struct file *file = NULL;
    return vfs_open_path(NULL, &(struct path){mount_internal(), dir}, O_RDONLY, &file)
               ?: names_read(NULL, file, out);
}
