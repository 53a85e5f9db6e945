/* /proc/PID/ns. A sandbox has one namespace of each kind, which guests can compare but not enter or leave. */
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <stdio.h>

#include "sentry/fs/proc/files.h"

/* Above the numbers of Linux's initial namespaces, by which programs tell that they are in no container. */
#define FIRST_NUMBER 0xf0000200

enum {
    CGROUP,
    IPC,
    MOUNT,
    NETWORK,
    PID,
    TIME,
    USER,
    UTS,
    KINDS
};

/* What lies above a namespace is outside the sandbox, for which Linux's answer is EPERM. */
static long namespace_ioctl(struct caller *caller, struct file *file, unsigned request,
                            guest_address argument)
{
    uint64_t kind = file->inode->number - FIRST_NUMBER;
    if (request == NS_GET_OWNER_UID)
        return kind == USER ? guest_write(caller->memory, argument, &(uid_t){0}, sizeof(uid_t)) : -EINVAL;
    if (request == NS_GET_PARENT && kind != USER && kind != PID)
        return -EINVAL;
    return request == NS_GET_USERNS || request == NS_GET_PARENT ? -EPERM : -ENOTTY;
}

static int open_namespace(struct caller *caller, struct file *file)
{
    static const struct file_ops ops = {.ioctl = namespace_ioctl};
    file->ops = &ops;
    return 0;
}

static int jump_to_namespace(const struct synthetic_key *key, struct path *out)
{
    static const struct inode_ops ops = {.open = open_namespace};
    static struct filesystem fs;
    static struct inode inodes[KINDS];
    int kind = key->entry->variant;
    struct inode *inode = &inodes[kind];
    if (key->process->zombie && kind != PID && kind != USER)
        return -ENOENT;
    if (!fs.type)
        filesystem_init(&fs, "nsfs", NSFS_MAGIC);
    if (!inode->ops) {
        inode_init(inode, &fs, &ops, &(struct inode_spec){.mode = SYNTHETIC_FILE});
        inode->number = FIRST_NUMBER + (unsigned)kind;
    }

    char name[32];
    snprintf(name, sizeof(name), "%s:[%" PRIu64 "]", proc_namespace_entries[kind].name, inode->number);
    *out = (struct path){mount_internal(), dentry_create(NULL, name, inode_get(inode))};
    return out->dentry ? 0 : -ENOMEM;
}

#define NAMESPACE(label, kind) \
    { \
        label, SYNTHETIC_LINK, .private = true, .variant = (kind), .jump = jump_to_namespace \
    }

/* In the order of the kinds. */
const struct synthetic_entry proc_namespace_entries[] = {
    NAMESPACE("cgroup", CGROUP),
    NAMESPACE("ipc", IPC),
    NAMESPACE("mnt", MOUNT),
    NAMESPACE("net", NETWORK),
    NAMESPACE("pid", PID),
    NAMESPACE("time", TIME),
    NAMESPACE("user", USER),
    NAMESPACE("uts", UTS),
    NAMESPACE("pid_for_children", PID),
    NAMESPACE("time_for_children", TIME),
    {0},
};
