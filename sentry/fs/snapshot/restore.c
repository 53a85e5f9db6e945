#include "sentry/fs/snapshot/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "sentry/fs/changes/origins.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/listing.h"

int restore_result(int err)
{
    static bool logged;
    if (err != -EBADMSG)
        return err;
    if (!logged)
        log_warning("the snapshot or image that the sandbox lies on is damaged; some of its files give EIO");
    logged = true;
    return -EIO;
}

int restore_find_name(const struct overlay_node *dir, const char *name, struct snapshot_name *out)
{
    return dir->saved.entry_count ? snapshot_find_name(snapshots.base, dir->saved, name, out) : -ENOENT;
}

bool restore_has_name(const struct overlay_node *dir, const char *name)
{
    struct snapshot_name saved;
    return restore_find_name(dir, name, &saved) != -ENOENT;
}

bool restore_hides_lower(const struct overlay_node *dir, const char *name)
{
    struct snapshot_name saved;
    struct snapshot_node record;
    if (restore_find_name(dir, name, &saved))
        return false;
    return !saved.child || snapshot_read_child(snapshots.base, &saved, &record) ||
           record.contents.storage != SNAPSHOT_BELOW || !(record.flags & SNAPSHOT_LOWER_IN_PLACE);
}

int restore_read_record(const struct overlay_node *node, struct snapshot_node *out)
{
    return snapshot_read_node(snapshots.base, node->saved.number, out);
}

struct overlay_node *restore_find_node(const struct overlay *overlay, uint32_t number)
{
    return map_first(&overlay->snapshots->restored, hash_number(number), struct overlay_node, node);
}

void restore_forget(struct overlay_node *node)
{
    if (node->saved.number)
        map_remove(&overlay_of(node)->snapshots->restored, &node->node);
    node->saved = (struct snapshot_directory){0};
}

/* Follows no symlink, and takes only proper names, so it stays inside the lower tree. */
static int walk_lower(struct dentry *root, char *path, struct dentry **out)
{
    AUTO_DENTRY struct dentry *at = dentry_get(root);
    for (const char *name; (name = strsep(&path, "/"));) {
        struct dentry *child;
        int err = !snapshot_name_is_valid(name, strlen(name)) ? -EBADMSG
                  : S_ISDIR(at->inode->mode)                  ? dentry_lookup(NULL, at, name, &child)
                                                              : -ENOENT;
        if (err)
            return err;
        dentry_put(at);
        at = child;
    }
    *out = dentry_get(at);
    return 0;
}

/* A file that was moved in another sandbox must not escape this one's rules on its old path. */
static bool rules_forbid(const struct snapshot_mount *mount, const struct snapshot_node *record,
                         const char *old_path, struct dentry *dir, const char *name)
{
    if (!denial_is_active())
        return snapshots.has_path_rules && snapshots.setting_up;
    const struct path top = {mount->mount, mount->mount->root}, parent = {mount->mount, dir};
    const struct place from = {&top, old_path};
    return S_ISDIR(record->mode) ? denial_separates(from, (struct place){&parent, name})
                                 : denial_covers(from);
}

static int find_moved_lower(const struct overlay *overlay, const struct snapshot_node *record,
                            struct dentry *dir, const char *name, struct dentry **out)
{
    AUTO_BUFFER struct buffer path = BUFFER_INIT(SNAPSHOT_MAX_HEAP_BYTES);
    int err = record->lower.size ? snapshot_read_span(snapshots.base, record->lower, &path) : -EBADMSG;
    if (err)
        return err;
    if (!rules_forbid(overlay->snapshots, record, path.data, dir, name))
        return walk_lower(overlay->lower_root, path.data, out);
    return S_ISDIR(record->mode) || record->contents.storage == SNAPSHOT_BELOW ? -EPERM : -ENOENT;
}

/* A guest sees no error for this, only fewer names. */
static void warn_of_missing_directory(const char *name)
{
    static bool logged;
    if (!logged)
        log_warning(
            "the snapshot's folder %s was moved from one that the host no longer has, so it lacks that "
            "one's files; the same may hold for others",
            TEXT_SHOW(name));
    logged = true;
}

/* Leaves `*out` NULL if the record has no lower file, or the host no longer has that. */
static int find_lower(const struct overlay *overlay, const struct snapshot_node *record, struct dentry *dir,
                      const char *name, struct dentry **out)
{
    AUTO_DENTRY struct dentry *lower = NULL;
    int err = -ENOENT;
    if (!overlay->lower_root || !(record->flags & (SNAPSHOT_LOWER_IN_PLACE | SNAPSHOT_LOWER_AT_PATH)))
        return 0;
    if (!dir) {
        lower = dentry_get(overlay->lower_root);
        err = 0;
    } else if (record->flags & SNAPSHOT_LOWER_AT_PATH) {
        err = find_moved_lower(overlay, record, dir, name, &lower);
        if (err == -ENOENT && S_ISDIR(record->mode))
            warn_of_missing_directory(name);
    } else if (overlay_node(dir)->lower) {
        err = dentry_lookup(NULL, overlay_node(dir)->lower, name, &lower);
    }
    if (lower && !((lower->inode->mode ^ record->mode) & S_IFMT))
        *out = dentry_get(lower);
    return err == -EPERM ? -EACCES : err == -ENOENT || err == -EACCES ? 0 : err;
}

static int restore_xattrs(struct overlay_node *node, const struct snapshot_node *record)
{
    AUTO_BUFFER struct buffer records = BUFFER_INIT(SNAPSHOT_MAX_HEAP_BYTES);
    int err = snapshot_read_span(snapshots.base, record->xattrs, &records)
                  ?: tmpfs_restore_xattrs(&node->upper, READER_INIT(records.data, records.size));
    if (err)
        tmpfs_free_xattrs(&node->upper);
    return err;
}

static void restore_attributes(struct inode *inode, const struct snapshot_node *record)
{
    inode->number = record->inode_number;
    inode->device = inode->fs->device;
    inode->special_device = record->special_device;
    inode->mode = record->mode;
    inode->uid = record->uid;
    inode->gid = record->gid;
    inode->links = record->links;
    inode->size = (off_t)record->size;
    inode->blocks = record->blocks;
    inode->accessed = record->accessed;
    inode->modified = record->modified;
    inode->changed = record->changed;
    inode->born = record->born;
}

int restore_into(struct overlay_node *node, const struct snapshot_node *record, struct dentry *dir,
                 const char *name)
{
    struct overlay *overlay = overlay_of(node);
    AUTO_DENTRY struct dentry *lower = NULL;
    int err = find_lower(overlay, record, dir, name, &lower) ?: restore_xattrs(node, record);
    if (err)
        return err;
    restore_attributes(&node->upper.inode, record);
    node->lower = lower ? dentry_get(lower) : NULL;
    node->upper.changed = record->flags & SNAPSHOT_CHANGED;
    node->upper.linked_below = record->flags & SNAPSHOT_LINKED_BELOW;
    node->derived_number = record->flags & SNAPSHOT_DERIVED_NUMBER;
    node->mirrors_bytes = record->contents.storage == SNAPSHOT_BELOW && lower;
    node->saved_bytes = S_ISREG(record->mode) && !node->mirrors_bytes;
    node->saved_whole = record->contents.storage == SNAPSHOT_WHOLE;
    node->only_saved = true;
    node->saved = snapshot_directory_of(record);
    map_insert(&overlay->snapshots->restored, &node->node, hash_number(record->number));
    if (lower && node->mirrors_bytes) {
        node->upper.inode.size = lower->inode->size;
        node->upper.inode.blocks = lower->inode->blocks;
    }
    return 0;
}

static int read_target(const struct snapshot_node *record, struct buffer *target)
{
    int err = snapshot_read_span(snapshots.base, record->target, target);
    return err ? err : strlen(target->data) == target->size ? 0 : -EBADMSG;
}

/* `name` is the one in `dir` by which the node is reached, which need not be the entry's. */
static int node_for_entry(struct dentry *dir, const char *name, const struct snapshot_name *entry,
                          struct overlay_node **out)
{
    struct overlay *overlay = overlay_of(overlay_node(dir));
    struct snapshot_node record;
    int err = snapshot_read_child(snapshots.base, entry, &record);
    if (err)
        return err;
    if ((*out = restore_find_node(overlay, entry->child))) {
        inode_get(&(*out)->upper.inode);
        return 0;
    }
    AUTO_BUFFER struct buffer target = BUFFER_INIT(PATH_MAX);
    err = S_ISLNK(record.mode) ? read_target(&record, &target) : 0;
    if (err)
        return err;
    *out = overlay_node_create(overlay, &(struct inode_spec){.mode = record.mode, .target = target.data});
    if (!*out)
        return -ENOMEM;
    err = restore_into(*out, &record, dir, name);
    if (err)
        inode_put(&(*out)->upper.inode);
    return err;
}

int restore_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out)
{
    struct snapshot_name entry;
    struct overlay_node *node;
    int err = restore_find_name(overlay_node(dir), name, &entry);
    if (err == -ENOENT)
        return RESTORE_NOT_SAVED;
    if (!err)
        err = entry.child ? node_for_entry(dir, name, &entry, &node) : -ENOENT;
    if (!err)
        *out = &node->upper.inode;
    return restore_result(err);
}

int restore_lookup_link(struct caller *caller, struct dentry *dir, struct dentry *lower, struct inode **out)
{
    const struct snapshot_mount *mount = overlay_of(overlay_node(dir))->snapshots;
    if (!mount || !mount->linked.entry_count || S_ISDIR(lower->inode->mode) || lower->inode->links < 2)
        return RESTORE_NOT_SAVED;
    char number[24];
    struct snapshot_name entry;
    struct overlay_node *node;
    snprintf(number, sizeof(number), "%" PRIu64, lower->inode->number);
    int err = snapshot_find_name(snapshots.base, mount->linked, number, &entry)
                  ?: node_for_entry(dir, lower->name, &entry, &node);
    if (err)
        return err == -ENOENT ? RESTORE_NOT_SAVED : restore_result(err);
    /* The host may have given the number to another file. */
    if (!node->lower || node->lower->inode != lower->inode) {
        inode_put(&node->upper.inode);
        return RESTORE_NOT_SAVED;
    }
    /* As for a mirror, the lower file goes by the name that was looked up last. */
    dentry_get(lower);
    dentry_put(node->lower);
    node->lower = lower;
    *out = &node->upper.inode;
    return 0;
}

long restore_list(const struct overlay_node *dir, struct listing *listing)
{
    long count = 0;
    for (uint32_t i = 0; i < dir->saved.entry_count && (listing || !count); i++) {
        struct snapshot_name name;
        struct snapshot_node record;
        int err = snapshot_read_name(snapshots.base, dir->saved, i, &name);
        if (!err && (!name.child || tmpfs_entry_find(&dir->upper, name.text)))
            continue;
        if (err || (err = snapshot_read_child(snapshots.base, &name, &record)))
            return restore_result(err);
        if (listing)
            listing_add(listing, name.text, record.inode_number, IFTODT(record.mode));
        count++;
    }
    return count;
}

int restore_append_names(const struct overlay_node *dir, struct buffer *names)
{
    for (uint32_t i = 0; i < dir->saved.entry_count; i++) {
        struct snapshot_name name;
        int err = snapshot_read_name(snapshots.base, dir->saved, i, &name);
        if (err)
            return restore_result(err);
        if (!tmpfs_entry_find(&dir->upper, name.text))
            buffer_append(names, name.text, strlen(name.text) + 1);
    }
    return 0;
}

/* --changes tells an image's files from the job's by their origins. */
static int note_if_of_image(struct dentry *dentry, const struct snapshot_name *entry)
{
    const struct overlay_node *node = overlay_node(dentry);
    const struct overlay *overlay = overlay_of(node);
    struct snapshot_node record;
    if (!overlay->origins || overlay->lower_root || entry->flags)
        return 0;
    return restore_read_record(node, &record)
               ?: origins_note_image_file(overlay->origins, dentry, record.contents.hash);
}

int restore_enter(struct dentry *dentry)
{
    struct overlay_node *dir = overlay_node(dentry->parent);
    struct snapshot_name entry;
    /* The directory's size counts the name already. */
    off_t size = dir->upper.inode.size;
    int err = restore_find_name(dir, dentry->name, &entry)
                  ?: note_if_of_image(dentry, &entry)
                         ?: tmpfs_entry_set(&dir->upper, dentry->name, tmpfs_node(dentry));
    dir->upper.inode.size = size;
    return restore_result(err);
}
