#include "sentry/fs/proc/synthetic.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/proc/node.h"
#include "sentry/vfs/listing.h"
#include "sentry/vfs/permission.h"

#define ROOT_INODE_NUMBER 1

struct synthetic_scan {
    const struct synthetic_node *dir;

    struct listing *listing;   /* NULL in a lookup */
    struct buffer directories; /* those listed so far, each between slashes */

    const char *wanted;
    struct synthetic_key found;
    char prefix[NAME_MAX + 1];
};

/* Every referenced inode, by its number. */
static struct map nodes;

static const struct inode_ops node_ops, magic_link_ops;

static struct synthetic_node *node_of(struct inode *inode)
{
    return container_of(inode, struct synthetic_node, inode);
}

struct task *synthetic_task(const struct synthetic_key *key)
{
    struct task *task = key->tid ? task_find(key->tid) : process_leader(key->process);
    return task && task->process == key->process ? task : NULL;
}

bool synthetic_may_inspect(struct caller *caller, const struct synthetic_key *key)
{
    const struct task *task = task_of(caller);
    return !task || task_may_inspect(task, key->process);
}

static bool is_gone(const struct synthetic_key *key)
{
    if (!key->process)
        return false;
    return !process_exists(key->process) ||
           (key->tid && key->tid != key->process->pid && !synthetic_task(key));
}

int synthetic_check(struct caller *caller, const struct synthetic_key *key, int if_gone)
{
    if (is_gone(key))
        return if_gone;
    return key->entry->private && !synthetic_may_inspect(caller, key) ? -EACCES : 0;
}

/* A child's inode number is derived from its path, so that it stays the same when the inode is recreated. */
static uint64_t child_number(const struct synthetic_node *dir, const char *name)
{
    return hash_bytes(dir->inode.number, name, strlen(name)) >> 16;
}

static void list_child(struct synthetic_scan *scan, const char *name, size_t length, mode_t mode)
{
    char own[NAME_MAX + 3];
    if (name[length]) {
        snprintf(own, sizeof(own), "/%.*s/", (int)length, name);
        if (strstr(buffer_text(&scan->directories), own))
            return;
        buffer_append(&scan->directories, own, strlen(own));
        mode = SYNTHETIC_DIRECTORY;
    }
    snprintf(own, sizeof(own), "%.*s", (int)length, name);
    listing_add(scan->listing, own, child_number(scan->dir, own), IFTODT(mode));
}

void synthetic_offer(struct synthetic_scan *scan, const char *name, const struct synthetic_key *child)
{
    size_t skipped = strlen(scan->dir->prefix);
    if (strncmp(name, scan->dir->prefix, skipped) != 0)
        return;
    const char *rest = name + skipped;
    size_t length = strcspn(rest, "/");
    if (scan->listing) {
        list_child(scan, rest, length, child->entry->mode);
    } else if (!strncmp(rest, scan->wanted, length) && !scan->wanted[length]) {
        scan->found = rest[length] ? scan->dir->key : *child;
        snprintf(scan->prefix, sizeof(scan->prefix), "%.*s", rest[length] ? (int)(skipped + length + 1) : 0,
                 name);
    }
}

void synthetic_offer_number(struct synthetic_scan *scan, int number, const struct synthetic_key *child)
{
    char name[16];
    snprintf(name, sizeof(name), "%d", number);
    synthetic_offer(scan, name, child);
}

static void offer_fixed_children(struct synthetic_scan *scan)
{
    struct synthetic_key child = scan->dir->key;
    for (child.entry = child.entry->children; child.entry && child.entry->name; child.entry++)
        synthetic_offer(scan, child.entry->name, &child);
}

static int node_list(struct caller *caller, struct dentry *dir, struct listing *listing)
{
    struct synthetic_scan scan = {
        .dir = node_of(dir->inode), .listing = listing, .directories = SYNTHETIC_BUFFER};
    const struct synthetic_key *key = &scan.dir->key;
    if (is_gone(key))
        return -ENOENT;
    offer_fixed_children(&scan);
    if (key->entry->offer)
        key->entry->offer(&scan, *key);
    int err = scan.directories.failed ? -ENOMEM : 0;
    buffer_free(&scan.directories);
    return err;
}

/* -1 unless the name is a number in its shortest form. */
static int name_to_number(const char *name)
{
    if (name[strspn(name, "0123456789")] || (name[0] == '0' && name[1]))
        return -1;
    long number = strtol(name, NULL, 10);
    return number <= INT_MAX ? (int)number : -1;
}

static bool find_child(struct synthetic_scan *scan)
{
    const struct synthetic_key *key = &scan->dir->key;
    int number = key->entry->find && !*scan->dir->prefix ? name_to_number(scan->wanted) : -1;
    if (number >= 0) {
        scan->found = *key;
        return key->entry->find(number, &scan->found);
    }
    offer_fixed_children(scan);
    if (!scan->found.entry && key->entry->offer && !key->entry->find)
        key->entry->offer(scan, *key);
    return scan->found.entry;
}

static struct inode *node_create(struct filesystem *fs, uint64_t number, const struct synthetic_key *key,
                                 const char *prefix)
{
    size_t prefix_bytes = strlen(prefix) + 1;
    struct synthetic_node *node = memory_alloc(sizeof(*node) + prefix_bytes);
    if (!node)
        return NULL;
    const struct synthetic_entry *entry = key->entry;
    inode_init(&node->inode, fs, entry->jump ? &magic_link_ops : &node_ops,
               &(struct inode_spec){.mode = entry->mode});
    node->inode.number = number;
    node->key = *key;
    if (key->process)
        process_get(key->process);
    memcpy(node->prefix, prefix, prefix_bytes);
    map_insert(&nodes, &node->link, number);
    return &node->inode;
}

static void node_release(struct inode *inode)
{
    struct synthetic_node *node = node_of(inode);
    map_remove(&nodes, &node->link);
    if (node->key.process)
        process_put(node->key.process);
    memory_free(node);
}

static bool keys_equal(const struct synthetic_key *a, const struct synthetic_key *b)
{
    return a->entry == b->entry && a->process == b->process && a->tid == b->tid && a->item == b->item &&
           a->detail == b->detail;
}

static int node_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    struct synthetic_scan scan = {.dir = node_of(dir->inode), .wanted = name};
    if (is_gone(&scan.dir->key) || !find_child(&scan))
        return -ENOENT;
    uint64_t number = child_number(scan.dir, name);
    map_for_each_match (node, &nodes, number, struct synthetic_node, link) {
        if (node->inode.fs == dir->inode->fs && keys_equal(&node->key, &scan.found)) {
            *out = inode_get(&node->inode);
            return 0;
        }
    }
    *out = node_create(dir->inode->fs, number, &scan.found, scan.prefix);
    return *out ? 0 : -ENOMEM;
}

static int node_refresh(struct caller *caller, struct dentry *dentry)
{
    struct inode *inode = dentry->inode;
    const struct synthetic_key *key = synthetic_key_of(inode);
    if (key->process) {
        /* Root owns the files of a process that is not dumpable, but not its directory, which ps goes by. */
        bool own = key->process->dumpable || key->entry->mode == SYNTHETIC_DIRECTORY;
        const struct task *task = synthetic_task(key);
        const struct creds *creds = task ? &task->caller.creds : process_creds(key->process);
        inode->uid = own ? creds->user.effective : 0;
        inode->gid = own ? creds->group.effective : 0;
    }
    if (key->entry->refresh)
        key->entry->refresh(key, inode);
    return 0;
}

bool synthetic_is_setting(const struct dentry *dentry)
{
    if (dentry->inode->fs->magic != PROC_SUPER_MAGIC)
        return true;
    for (; dentry; dentry = dentry->parent)
        if (!strcmp(dentry->name, "sys"))
            return true;
    return false;
}

static int node_permit(struct caller *caller, struct dentry *dentry, int access)
{
    const struct synthetic_key *key = synthetic_key_of(dentry->inode);
    const struct task *task = task_of(caller);
    mode_t mode = key->entry->mode;
    /* Linux's proc_pid_permission(), for a /proc/PID that was opened before the process was reaped. */
    if (is_gone(key) && dentry->parent && dentry->parent->inode->number == ROOT_INODE_NUMBER)
        return -ESRCH;
    /* Even CAP_DAC_OVERRIDE does not open a read-only setting for writing. */
    if (access & W_OK && S_ISREG(mode) && !key->entry->store && synthetic_is_setting(dentry))
        return -EACCES;
    if (task && task->process == key->process && !(access & ~key->entry->own_access))
        return 0;
    node_refresh(caller, dentry);
    int err = permission_check_mode(&caller->creds, dentry->inode, access);
    return err || !key->entry->private ? err : synthetic_check(caller, key, -ENOENT);
}

/* O_TRUNC has to succeed, and there is nothing for it to do. */
static int node_change(struct caller *caller, struct dentry *dentry, const struct inode_change *change)
{
    return change->what & (CHANGE_MODE | CHANGE_UID | CHANGE_GID) ? -EPERM : 0;
}

static const struct inode_ops node_ops = {
    .lookup = node_lookup,
    .list = node_list,
    .readlink = synthetic_readlink,
    .open = synthetic_open,
    .refresh = node_refresh,
    .permit = node_permit,
    .change = node_change,
    .release = node_release,
};

static const struct inode_ops magic_link_ops = {
    .readlink = synthetic_readlink,
    .jump = synthetic_jump,
    .refresh = node_refresh,
    .release = node_release,
};

int synthetic_create(const char *type, long magic, const struct synthetic_entry *top, struct dentry **root)
{
    struct filesystem *fs = memory_alloc(sizeof(*fs));
    if (!fs)
        return -ENOMEM;
    filesystem_init(fs, type, magic);
    struct inode *inode = node_create(fs, ROOT_INODE_NUMBER, &(struct synthetic_key){.entry = top}, "");
    *root = inode ? dentry_create(NULL, "", inode) : NULL;
    if (*root)
        return 0;
    memory_free(fs);
    return -ENOMEM;
}
