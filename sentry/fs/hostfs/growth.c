/*
 * Charges what guests add to host directories against the disk limit (disk.h): a file's growth since they
 * first changed it, and a page for each name that they create. Removing what was there before earns no
 * credit.
 */
#include "sentry/fs/hostfs/node.h"

struct disk_account *hostfs_account(struct caller *caller, struct dentry *dentry)
{
    struct hostfs_node *node = hostfs_node(dentry);
    if (disk_has_ceiling() && !node->growth.counted) {
        hostfs_refresh(caller, dentry);
        node->growth.counted = true;
        node->growth.contents.volume = node->inode.device;
        node->growth.contents.exempt_pages = disk_pages_for(node->inode.blocks * 512);
    }
    return &node->growth.contents;
}

/* The node has to outlive its dentries for as long as it is charged anything. */
void hostfs_growth_changed(struct inode *inode)
{
    struct hostfs_growth *growth = &container_of(inode, struct hostfs_node, inode)->growth;
    bool counts = growth->contents.pages || growth->ever_mapped || growth->names.pages;
    if (counts == growth->holds_node)
        return;
    growth->holds_node = counts;
    if (counts)
        inode_get(inode);
    else
        inode_put(inode);
}

void hostfs_name_added(struct inode *inode)
{
    struct hostfs_growth *growth = &container_of(inode, struct hostfs_node, inode)->growth;
    disk_record(&growth->names, growth->names.pages + 1);
    growth->nameless = false;
    hostfs_growth_changed(inode);
}

void hostfs_name_removed(struct dentry *dentry)
{
    struct hostfs_growth *growth = &hostfs_node(dentry)->growth;
    disk_record(&growth->names, growth->names.pages - !!growth->names.pages);
    growth->nameless = dentry->inode->links <= 1 || S_ISDIR(dentry->inode->mode);
    hostfs_growth_review(dentry);
}

/*
 * A mapping keeps a file's blocks, and the sentry does not see it end. So a file that was mapped stays
 * charged.
 */
void hostfs_growth_review(struct dentry *dentry)
{
    struct hostfs_node *node = hostfs_node(dentry);
    if (node->growth.nameless && !node->growth.ever_mapped && list_empty(&node->open_files)) {
        disk_record(&node->growth.contents, 0);
        node->growth.counted = false;
    }
    hostfs_growth_changed(dentry->inode);
}
