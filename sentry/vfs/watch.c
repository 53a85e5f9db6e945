#include "sentry/vfs/watch.h"

#include <errno.h>

#include "base/memory.h"

struct watch_list {
    struct attachment attachment;
    struct list watches;
};

static struct watch_list *list_of(const struct inode *inode)
{
    struct attachment *attachment = inode_attachment(inode, ATTACHED_WATCHES);
    return attachment ? container_of(attachment, struct watch_list, attachment) : NULL;
}

struct list *watches_of(const struct inode *inode)
{
    struct watch_list *list = list_of(inode);
    return list ? &list->watches : NULL;
}

int watch_add(struct watch *watch, struct inode *inode)
{
    struct watch_list *list = list_of(inode);
    if (!list) {
        list = memory_alloc(sizeof(*list));
        if (!list)
            return -ENOMEM;
        list_init(&list->watches);
        inode_attach(inode, &list->attachment, ATTACHED_WATCHES);
    }
    list_append(&list->watches, &watch->link);
    watch->inode = inode_get(inode);
    return 0;
}

void watch_remove(struct watch *watch)
{
    struct watch_list *list = list_of(watch->inode);
    list_remove(&watch->link);
    if (list_empty(&list->watches)) {
        inode_detach(watch->inode, &list->attachment);
        memory_free(list);
    }
    inode_put(watch->inode);
}

static void deliver(struct inode *inode, uint32_t mask, uint32_t cookie, const char *name, bool unlinked)
{
    struct list *head = watches_of(inode);
    if (!head || inode->fs->host_backed)
        return;
    list_for_each_safe (watch, head, struct watch, link)
        if (!(unlinked && watch->ignores_unlinked))
            watch->event(watch, mask, cookie, name);
}

static uint32_t directory_flag(const struct inode *inode)
{
    return S_ISDIR(inode->mode) ? IN_ISDIR : 0;
}

static void report(const struct dentry *dentry, uint32_t mask, bool unlinked)
{
    mask |= directory_flag(dentry->inode);
    if (dentry->parent)
        deliver(dentry->parent->inode, mask, 0, dentry->name, unlinked);
    deliver(dentry->inode, mask, 0, NULL, unlinked);
}

void watch_report(const struct dentry *dentry, uint32_t mask)
{
    report(dentry, mask, dentry->unlinked);
}

void watch_report_attributes(const struct dentry *dentry, uint32_t mask)
{
    report(dentry, mask, false);
}

void watch_report_inode(struct inode *inode, uint32_t mask, uint32_t cookie, const char *name)
{
    deliver(inode, mask, cookie, name, false);
}

void watch_report_entry(struct inode *dir, const char *name, const struct inode *child, uint32_t mask,
                        uint32_t cookie)
{
    deliver(dir, mask | directory_flag(child), cookie, name, false);
}

void watch_report_released(struct inode *inode)
{
    if (!inode->links)
        deliver(inode, IN_DELETE_SELF, 0, NULL, false);
}
