/*
 * The ACLs of host files. Their ids are shown as owners are. Permission checks ask for them often and few
 * files have one, so their absence is cached by the file's change time, which setting a list advances.
 */
#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/acl.h"
#include "base/clock.h"
#include "base/fd.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/node.h"

#define CACHED_ABSENCES 4096
/* Two changes within this time can get the same timestamp: a clock tick, or on old file systems seconds. */
#define FINE_GRANULARITY (50 * MILLISECOND)
#define COARSE_GRANULARITY (3 * SECOND)

static uint64_t absences[CACHED_ABSENCES];
static char bytes[XATTR_SIZE_MAX];

/* Zero if the change time may be out of date. */
static uint64_t absence_key(struct caller *caller, struct dentry *dentry, const char *name)
{
    const struct hostfs_node *node = hostfs_node(dentry);
    const struct inode *inode = &node->inode;
    if (!caller_finds_fresh(caller, node->fetched) &&
        !(node->watch.version && hostfs_version(caller, dentry)))
        return 0;
    const uint64_t words[] = {inode->device, inode->number, (uint64_t)inode->changed.tv_sec,
                              (uint64_t)inode->changed.tv_nsec};
    return hash_bytes(!strcmp(name, ACL_DEFAULT_NAME), words, sizeof(words));
}

static bool has_settled(const struct inode *inode)
{
    int64_t granularity = inode->changed.tv_nsec ? FINE_GRANULARITY : COARSE_GRANULARITY;
    return inode_compare_times(inode->changed, time_to_timespec(clock_read(CLOCK_REALTIME) - granularity)) <
           0;
}

static uint32_t stand_in_for(const struct hostfs_options *options, const struct acl_entry *entry)
{
    return entry->tag == ACL_USER ? options->stand_in.uid : options->stand_in.gid;
}

/* Reads the list into `bytes`, with the ids that guests see. Returns its size or -errno. */
static ssize_t read_list(struct dentry *dentry, const char *name)
{
    const struct hostfs_options *options = &hostfs_of(dentry->inode)->options;
    int fd = hostfs_handle(dentry);
    /* The host allocates and clears as much as there is room for, so first ask whether there is a list. */
    ssize_t size = fd < 0 ? fd : errno_result(getxattr(host_name(fd).text, name, NULL, 0));
    if (size > 0)
        size = errno_result(getxattr(host_name(fd).text, name, bytes, sizeof(bytes)));
    struct acl acl;
    acl_view(bytes, (size_t)MAX(size, 0), &acl);
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++) {
        if (acl_entry_is_named(entry) && entry->id == (uint32_t)ACL_UNDEFINED_ID)
            entry->id = HOSTFS_UNMAPPED_ID;
        else if (acl_entry_is_named(entry) && !entry->id && options->stand_in.given)
            entry->id = stand_in_for(options, entry);
    }
    return size;
}

int hostfs_acl_get(struct caller *caller, struct dentry *dentry, const char *name, struct buffer *out)
{
    uint64_t key = absence_key(caller, dentry, name), *cached = &absences[key % CACHED_ABSENCES];
    if (key && *cached == key)
        return -ENODATA;
    ssize_t size = read_list(dentry, name);
    if (size == -ENODATA && key && has_settled(dentry->inode))
        *cached = key;
    if (size < 0)
        return (int)size;
    buffer_append(out, bytes, (size_t)size);
    return 0;
}

int hostfs_acl_prepare(struct dentry *dentry, const char *name, const void **value, size_t size)
{
    const struct hostfs_options *options = &hostfs_of(dentry->inode)->options;
    const struct inode *inode = dentry->inode;
    /* Programs that copy files set again what the copy has inherited, which may name ids that are not mapped.
     */
    if (*value && read_list(dentry, name) == (ssize_t)size && !memcmp(bytes, *value, size))
        return 0;
    /* As with chmod: a list decides who may run a set-id file. */
    if (options->volume && inode->mode & (S_ISUID | S_ISGID) && !S_ISDIR(inode->mode))
        return -EPERM;
    if (!*value || !options->stand_in.given)
        return 1;
    /* It would override the umask for the files that csbx's user makes there later. */
    if (!strcmp(name, ACL_DEFAULT_NAME))
        return -EOPNOTSUPP;
    struct acl acl;
    *value = memcpy(bytes, *value, size);
    acl_view(bytes, size, &acl);
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++) {
        if (acl_entry_is_named(entry) && entry->id == stand_in_for(options, entry))
            entry->id = 0;
        else if (acl_entry_is_named(entry) && !entry->id)
            return -EINVAL;
    }
    return 1;
}
