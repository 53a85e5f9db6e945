#include "sentry/fs/snapshot/mounts.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "sentry/fs/changes/origins.h"
#include "sentry/fs/snapshot/capture.h"
#include "sentry/fs/snapshot/reset.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/vfs/cacheability.h"

struct snapshot_state snapshots = {.mounts = LIST_INIT(snapshots.mounts)};

static struct timespec setup_began;

static int explain(int err, struct error *error)
{
    if (err == -EBADMSG)
        return error_set(error, EBADMSG, "the snapshot or image is damaged");
    if (err == -EPROTO)
        return error_set(error, EPROTO, "the snapshot or image is of another version of csbx");
    return err ? error_system(error, -err, "cannot read the snapshot or image") : 0;
}

static void begin_setup(struct snapshot_reader *base)
{
    const struct snapshot_lineage *inherited = base ? &snapshot_reader_header(base)->lineage : NULL;
    snapshots.base = base;
    snapshots.setting_up = true;
    setup_began = inode_now();
    if (inherited && inherited->booted.tv_sec) {
        snapshots.lineage = *inherited;
        origins_set_hash_key(inherited->origin_key);
    } else {
        snapshots.lineage.booted = setup_began;
    }
    memcpy(snapshots.lineage.origin_key, origins_hash_key(), sizeof(snapshots.lineage.origin_key));
}

int snapshot_mounts_start(const struct snapshot_options *options, struct error *error)
{
    AUTO_CLOSE int directory = options->base;
    struct snapshot_reader *base = NULL;
    snapshots.enabled = options->lasting || directory >= 0;
    snapshots.lasting = options->lasting;
    snapshots.has_path_rules = options->has_path_rules;
    snapshots.planned = options->planned;
    snapshots.planned_count = options->planned_count;
    int err = directory < 0 ? 0 : snapshot_reader_open(directory, &base);
    if (!err && snapshots.enabled)
        begin_setup(base);
    return explain(err, error);
}

static int read_tree(struct snapshot_reader *reader, uint32_t index, struct snapshot_tree *tree,
                     struct buffer *place)
{
    return snapshot_read_tree(reader, index, tree) ?: snapshot_read_span(reader, tree->place, place);
}

static int find_tree(struct snapshot_mount *mount)
{
    AUTO_BUFFER struct buffer place = BUFFER_INIT(PATH_MAX);
    struct snapshot_tree tree;
    struct snapshot_node linked = {0};
    mount->tree = (struct snapshot_tree){0};
    int err = 0;
    for (uint32_t i = 0; snapshots.base && !err && i < snapshot_reader_header(snapshots.base)->tree_count;
         i++)
        if (!(err = read_tree(snapshots.base, i, &tree, &place)) && !strcmp(place.data, mount->place))
            mount->tree = tree;
    if (!err && mount->tree.linked)
        err = snapshot_read_node(snapshots.base, mount->tree.linked, &linked);
    mount->linked = err ? (struct snapshot_directory){0} : snapshot_directory_of(&linked);
    return err;
}

/* Gives an overlay that has been emptied the root of the base's tree, or else the one that it began with. */
static int lay_on_base(struct snapshot_mount *mount)
{
    struct overlay *overlay = mount->overlay;
    int err = find_tree(mount);
    overlay->upper.tracks_changes = false;
    overlay->upper.changed_linked_file = mount->linked.entry_count;
    overlay->first_own_number = overlay->lower_root ? FIRST_OWN_NUMBER : 0;
    if (mount->tree.root)
        overlay->first_own_number =
            MAX(overlay->first_own_number, snapshot_reader_header(snapshots.base)->highest_inode_number);
    if (overlay->origins)
        origins_restore(overlay->origins, mount->tree.origin_count ? snapshots.base : NULL, &mount->tree);
    return reset_root(mount) ?: err;
}

int snapshot_mounts_add(struct mount *added, const char *place)
{
    struct overlay_node *root = snapshots.enabled ? overlay_node_or_null(added->root) : NULL;
    if (!root)
        return 0;
    struct snapshot_mount *mount = memory_alloc(sizeof(*mount));
    if (!mount)
        return -ENOMEM;
    const struct inode *inode = &root->upper.inode;
    *mount = (struct snapshot_mount){.mount = added,
                                     .overlay = overlay_of(root),
                                     .place = place,
                                     .initial = {.mode = inode->mode, .uid = inode->uid, .gid = inode->gid}};
    list_for_each (earlier, &snapshots.mounts, struct snapshot_mount, link)
        earlier->covered |= !strcmp(earlier->place, place);
    list_append(&snapshots.mounts, &mount->link);
    mount->overlay->snapshots = mount;
    if (mount->overlay->lower_root)
        dentry_get(mount->overlay->lower_root);
    if (!snapshots.base)
        return 0;
    reset_nodes(mount->overlay);
    return lay_on_base(mount);
}

static bool is_planned(const char *place)
{
    for (size_t i = 0; i < snapshots.planned_count; i++)
        if (!strcmp(snapshots.planned[i].destination, place))
            return true;
    return false;
}

/*
 * Each of the snapshot's trees needs a mount, or its files would be missing without a word. But a
 * tree may have nothing at all in its place: a start names each --cow directory that it leaves out.
 */
static int check_fit(struct snapshot_reader *reader, struct error *error)
{
    AUTO_BUFFER struct buffer place = BUFFER_INIT(PATH_MAX);
    for (uint32_t i = 0; i < snapshot_reader_header(reader)->tree_count; i++) {
        struct snapshot_tree tree;
        struct snapshot_node root;
        int err = read_tree(reader, i, &tree, &place) ?: snapshot_read_node(reader, tree.root, &root);
        if (err)
            return explain(err, error);
        bool fits = false;
        list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link)
            fits |= !mount->covered && !strcmp(mount->place, place.data) &&
                    !((mount->initial.mode ^ root.mode) & S_IFMT);
        if (!fits && is_planned(place.data))
            return error_set(error, EXDEV,
                             "the snapshot has changes to %s, which is not copy-on-write in this sandbox",
                             TEXT_SHOW(place.data));
    }
    return 0;
}

int snapshot_mounts_open(int directory, struct snapshot_reader **out, struct error *error)
{
    return explain(snapshot_reader_open(directory, out), error) ?: check_fit(*out, error);
}

/* Takes the marks of the set-up off a node: its times are the snapshot's again, or those of generated files.
 */
static void settle_times(struct overlay_node *node)
{
    struct inode *inode = &node->upper.inode;
    struct snapshot_node record;
    node->awaits_attributes = false;
    if (node->generated) {
        inode->accessed = inode->changed = inode->born = snapshots.lineage.booted;
        if (inode_compare_times(inode->modified, setup_began) >= 0)
            inode->modified = snapshots.lineage.booted;
    } else if (S_ISDIR(inode->mode) && node->saved.number && !restore_read_record(node, &record)) {
        inode->modified = record.modified;
        inode->changed = record.changed;
        inode->size = (off_t)record.size;
    }
}

/* Snapshots record mounts by their places, and rules on paths rely on those too. */
static void pin_path(struct dentry *dentry)
{
    for (; dentry && overlay_node_or_null(dentry); dentry = dentry->parent)
        overlay_node(dentry)->pinned = true;
}

int snapshot_mounts_end_setup(struct error *error)
{
    if (!snapshots.enabled)
        return 0;
    snapshots.setting_up = false;
    list_for_each (mount, &mount_list, struct mount, link) {
        pin_path(mount->point);
        pin_path(mount->root);
    }
    list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link) {
        list_for_each (node, &mount->overlay->nodes, struct overlay_node, link)
            settle_times(node);
        mount->overlay->upper.tracks_changes = true;
    }
    cacheability_note_change();
    return snapshots.base ? check_fit(snapshots.base, error) : 0;
}

int snapshot_mounts_roll_back(struct snapshot_reader *reader)
{
    small_files_expect_removals(true);
    list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link) {
        reset_dentries(mount->overlay);
        reset_nodes(mount->overlay);
    }
    small_files_expect_removals(false);
    capture_forget_latest();
    snapshot_reader_close(snapshots.base);
    begin_setup(reader);
    int err = 0;
    list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link)
        err = lay_on_base(mount) ?: err;
    list_for_each (mount, &mount_list, struct mount, link) {
        err = reset_path(mount->point) ?: err;
        err = reset_path(mount->root) ?: err;
    }
    return err;
}

bool snapshot_has_changed(const struct dentry *dentry)
{
    const struct overlay_node *node = overlay_node_or_null(dentry);
    return node && node->saved.number && node->upper.changed;
}

bool snapshot_has_removed(const struct dentry *dir, const char *name)
{
    const struct overlay_node *node = overlay_node_or_null(dir);
    struct snapshot_name saved;
    return node && !restore_find_name(node, name, &saved) && !saved.child;
}

bool snapshot_keeps_for_mount(const struct dentry *dentry)
{
    const struct overlay_node *node = overlay_node_or_null(dentry);
    return snapshots.base && node && node->pinned;
}

void snapshot_adopt_directory(struct dentry *dentry, const struct inode_spec *spec)
{
    struct overlay_node *node = overlay_node_or_null(dentry);
    if (!node || !node->awaits_attributes || !S_ISDIR(dentry->inode->mode))
        return;
    node->awaits_attributes = false;
    dentry->inode->mode = spec->mode;
    dentry->inode->uid = spec->uid;
    dentry->inode->gid = spec->gid;
}
