/*
 * Exports the guests' changes as a layer. Each mount is walked up to three times. The first walk finds the
 * other names of changed files that have hard links. The second writes the entries: only the changed ones of
 * a directory that is still where the lower tree has it, and all those of a directory that was created or
 * moved. The third goes through the lower directories that were removed or replaced, and records their
 * origins (origins.h).
 */
#include "sentry/fs/changes/changes.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "sentry/fs/changes/applied.h"
#include "sentry/fs/changes/layer_writer.h"
#include "sentry/fs/changes/tree_walk.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/vfs/denial.h"
#include "sentry/vfs/name_cache.h"
#include "sentry/vfs/names.h"

/*
 * Added to the sentry's memory budget for the export. Files may have used the budget up, and no guest is left
 * to need memory.
 */
#define MEMORY_FOR_EXPORT (256 * MIB)

struct tracked {
    struct list link;
    struct mount *mount;
    const char *path; /* without the first slash */
    struct origins *origins;
    struct applied_files applied;
};

struct removed_directory {
    struct list link;
    struct dentry *lower;
    struct origin_key key;
    char path[];
};

struct exporter {
    struct tree_walk walk;
    struct layer_writer writer;
    const struct tracked *tracked;
    struct list removed;
    uint64_t room_for_moved_bytes;
    struct buffer *borrowers; /* of changes_find_borrowers() */
};

static struct list all_tracked = LIST_INIT(all_tracked);
static const struct oci_files *generated_files;

int changes_track(struct mount *mount, const char *destination)
{
    struct overlay_node *top = overlay_node_or_null(mount->root);
    AUTO_FREE struct origins *origins = top ? origins_create() : NULL;
    struct tracked *tracked = top && !origins ? NULL : memory_alloc(sizeof(*tracked));
    if (!tracked)
        return -ENOMEM;
    *tracked =
        (struct tracked){.mount = mount, .path = destination + strspn(destination, "/"), .origins = origins};
    list_append(&all_tracked, &tracked->link);
    if (top)
        overlay_of(top)->origins = origins;
    origins = NULL;
    for (struct dentry *above = mount->point; above && overlay_node_or_null(above); above = above->parent)
        overlay_node(above)->pinned = true;
    return 0;
}

void changes_begin(const struct oci_files *generated)
{
    generated_files = generated;
    list_for_each (tracked, &all_tracked, struct tracked, link)
        tmpfs_of(tmpfs_node(tracked->mount->root))->tracks_changes = true;
}

static struct exporter *exporter_of(struct tree_walk *walk)
{
    return container_of(walk, struct exporter, walk);
}

static const char *present_path(const struct exporter *exporter)
{
    return buffer_text(&exporter->walk.path);
}

/* The root's /tmp and the files that csbx generates are not results of the job. */
static bool is_never_exported(const struct exporter *exporter)
{
    const char *path = present_path(exporter);
    if (*exporter->tracked->path)
        return false;
    for (size_t i = 0; i < generated_files->count; i++)
        if (!S_ISDIR(generated_files->items[i].mode) && !strcmp(generated_files->items[i].path + 1, path))
            return true;
    return !strcmp(path, "tmp");
}

static bool is_left_out(const struct exporter *exporter, const struct tree_level *level)
{
    if (!level->parent)
        return false;
    const struct path directory = {exporter->tracked->mount, level->parent->dentry};
    return is_never_exported(exporter) || (level->dentry && level->dentry->mounted_on) ||
           (denial_is_active() && denial_covers((struct place){&directory, level->name}));
}

static void enter_changed_links(struct tree_walk *walk, struct tree_level *level)
{
    struct exporter *exporter = exporter_of(walk);
    if (!level->dentry || level->length > CHANGES_MAX_PATH_BYTES || is_left_out(exporter, level))
        return;
    const struct tmpfs_node *node = tmpfs_node(level->dentry);
    int err = node->changed && node->linked_below ? overlay_copy_up(NULL, level->dentry) : 0;
    if (err)
        layer_writer_lose(&exporter->writer, present_path(exporter), "a hard link", err);
    /* A failure is ignored: the job cannot have listed that directory either. */
    if (S_ISDIR(node->inode.mode))
        names_list(level->dentry, &level->names);
}

static struct dentry *lower_of(const struct dentry *dentry)
{
    const struct overlay_node *node = overlay_node_or_null(dentry);
    return node ? node->lower : NULL;
}

static bool is_in_place(const struct tree_level *level)
{
    const struct overlay_node *node = overlay_node_or_null(level->dentry);
    if (!level->parent || !node)
        return !level->parent;
    return node->lower ? origin_key_of(node->lower).hash == level->key.hash
                       : origins_is_image_file(overlay_of(node)->origins, level->key, level->dentry->inode);
}

/* Appends the path that a lower file had before the job moved it. */
static void append_old_path(const struct exporter *exporter, const struct dentry *lower, struct buffer *out)
{
    const char *top = exporter->tracked->path;
    size_t length = strlen(top);
    for (const struct dentry *at = lower; at->parent; at = at->parent)
        length += strlen(at->name) + (at->parent->parent || *top);
    char *start = buffer_extend(out, length), *end = start + length;
    for (; start && lower->parent; lower = lower->parent) {
        end -= strlen(lower->name);
        memcpy(end, lower->name, strlen(lower->name));
        if (end > start)
            *--end = '/';
    }
    if (start)
        memcpy(start, top, (size_t)(end - start));
}

static bool has_room_for_moved_file(struct exporter *exporter, const struct inode *inode)
{
    uint64_t bytes = inode->blocks * 512;
    bool fits = bytes <= exporter->room_for_moved_bytes;
    exporter->room_for_moved_bytes -= fits ? bytes : 0;
    return fits;
}

/* Records the origin of an entry or a whiteout. Below a new directory, the third walk does that. */
static void record_origin(struct exporter *exporter, const struct tree_level *level)
{
    const struct origins *origins = exporter->tracked->origins;
    if (!(level->parent && level->parent->whole) && origins_find(origins, level->key))
        origins_describe(origins, level->key, level->lower, present_path(exporter),
                         &exporter->writer.manifest);
}

/* Returns whether the file is in the layer. The walk's path is the level's. */
static bool write_entry(struct exporter *exporter, struct tree_level *level)
{
    struct layer_writer *writer = &exporter->writer;
    const struct overlay_node *node = overlay_node_or_null(level->dentry);
    const struct inode *inode = level->dentry->inode;
    /* Of a copied-up file with several names, `lower` is whichever of them was looked up last. */
    bool moved = node && node->lower && !is_in_place(level) &&
                 (node->mirrors_attributes || S_ISDIR(inode->mode) ||
                  (inode->links == 1 && !node->upper.linked_below));
    AUTO_BUFFER struct buffer old_path = BUFFER_INIT(GIB);
    if (moved)
        append_old_path(exporter, node->lower, &old_path);
    moved = old_path.size && old_path.size <= CHANGES_MAX_PATH_BYTES;
    bool borrowed = moved && node->mirrors_bytes && !has_room_for_moved_file(exporter, inode);

    level->written = true;
    if (!layer_writer_add(writer, present_path(exporter), level->dentry, borrowed ? old_path.data : NULL))
        return false;
    if (moved && !borrowed)
        layer_writer_record(writer, CHANGES_MOVED, old_path.data, present_path(exporter));
    record_origin(exporter, level);
    /* The file came along with a moved directory, so its old path is among those that the job has removed. */
    if (node && node->lower && level->whole && origins_note_export(exporter->tracked->origins, node->lower))
        writer->err = -ENOMEM;
    return true;
}

/* Writes those directories above the level that have not been written yet. The root's needs no entry. */
static void write_parents(struct exporter *exporter, struct tree_level *level)
{
    char *path = exporter->walk.path.data;
    struct tree_level *at = level;
    while (at->parent && at->parent->length && !at->parent->written)
        at = at->parent;
    for (; at != level; at = at->child) {
        path[at->length] = '\0';
        write_entry(exporter, at);
        path[at->length] = '/';
    }
}

static void remember_removed_directory(struct exporter *exporter, const struct tree_level *level)
{
    if (!level->lower || !S_ISDIR(origins_find(exporter->tracked->origins, level->key)))
        return;
    struct removed_directory *removed = memory_alloc(sizeof(*removed) + level->length + 1);
    if (!removed) {
        exporter->writer.err = -ENOMEM;
        return;
    }
    removed->lower = dentry_get(level->lower);
    removed->key = level->key;
    memcpy(removed->path, present_path(exporter), level->length);
    list_append(&exporter->removed, &removed->link);
}

static void write_removal(struct exporter *exporter, struct tree_level *level)
{
    const struct origins *origins = exporter->tracked->origins;
    if (level->parent->whole || !origins_find(origins, level->key) ||
        (!level->lower && !origins_is_image_file(origins, level->key, NULL)))
        return;
    write_parents(exporter, level);
    layer_writer_add_whiteout(&exporter->writer, present_path(exporter));
    record_origin(exporter, level);
    remember_removed_directory(exporter, level);
}

/* Chooses the names to visit in a directory. */
static void list_changed_names(struct exporter *exporter, struct tree_level *level)
{
    int err = level->whole ? names_list(level->dentry, &level->names) : 0;
    if (err)
        layer_writer_lose(&exporter->writer, present_path(exporter), "all that is in the folder", err);
    if (level->whole && !err)
        return;
    buffer_truncate(&level->names, 0);
    list_for_each (entry, &tmpfs_node(level->dentry)->entries, struct tmpfs_entry, link)
        buffer_append(&level->names, entry->name, strlen(entry->name) + 1);
    const struct overlay_node *node = overlay_node_or_null(level->dentry);
    err = node ? restore_append_names(node, &level->names) : 0;
    if (err)
        layer_writer_lose(&exporter->writer, present_path(exporter), "all that is in the folder", err);
}

static void write_changes(struct tree_walk *walk, struct tree_level *level)
{
    struct exporter *exporter = exporter_of(walk);
    if (exporter->writer.err || is_left_out(exporter, level))
        return;
    if (level->err || level->length > CHANGES_MAX_PATH_BYTES) {
        buffer_truncate(&walk->path, level->err ? level->length : level->parent->length);
        layer_writer_lose(&exporter->writer, present_path(exporter),
                          level->err ? "the file" : "what lies deeper",
                          level->err ? level->err : -ENAMETOOLONG);
        return;
    }
    /* A layer cannot hold a socket, which means nothing without its server anyway. */
    if (!level->dentry || S_ISSOCK(level->dentry->inode->mode)) {
        if (level->parent && (!level->dentry || !is_in_place(level)))
            write_removal(exporter, level);
        return;
    }

    bool is_directory = S_ISDIR(level->dentry->inode->mode), changed = tmpfs_node(level->dentry)->changed;
    /* An image's file that has changed by another of its names gets its origin for this one. */
    const struct overlay_node *node = overlay_node_or_null(level->dentry);
    if (changed && node && node->saved.number && !overlay_of(node)->lower_root && !is_directory &&
        level->dentry->inode->links > 1)
        overlay_copy_up(NULL, level->dentry);
    level->whole = level->parent && level->parent->whole;
    bool replaces = !level->whole && changed && !(is_directory && is_in_place(level));
    if (level->whole || changed) {
        write_parents(exporter, level);
        if (!write_entry(exporter, level))
            return;
    }
    if (replaces)
        remember_removed_directory(exporter, level);
    if (replaces && is_directory && S_ISDIR(origins_find(exporter->tracked->origins, level->key)))
        layer_writer_add_opaque_marker(&exporter->writer, present_path(exporter));
    level->whole |= replaces && is_directory;
    if (is_directory)
        list_changed_names(exporter, level);
}

static void record_removed(struct tree_walk *walk, struct tree_level *level)
{
    struct exporter *exporter = exporter_of(walk);
    mode_t type = origins_find(exporter->tracked->origins, level->key);
    if (!type || !level->lower || level->length > CHANGES_MAX_PATH_BYTES)
        return;
    if (level->parent)
        record_origin(exporter, level);
    if (S_ISDIR(type) && S_ISDIR(level->lower->inode->mode))
        names_list(level->lower, &level->names);
}

static void run_walk(struct exporter *exporter, void (*visit)(struct tree_walk *, struct tree_level *),
                     const char *path, struct dentry *dentry, struct dentry *lower, struct origin_key key)
{
    exporter->walk.visit = visit;
    if (!exporter->writer.err)
        exporter->writer.err = tree_walk(&exporter->walk, path, dentry, lower, key) ?: exporter->writer.err;
}

static void export_mount(struct exporter *exporter, const struct tracked *tracked)
{
    struct dentry *top = tracked->mount->root;
    const struct origin_key top_key = {0};
    exporter->tracked = tracked;
    list_init(&exporter->removed);
    if (tmpfs_of(tmpfs_node(top))->changed_linked_file)
        run_walk(exporter, enter_changed_links, tracked->path, top, NULL, top_key);
    run_walk(exporter, write_changes, tracked->path, top, lower_of(top), top_key);
    list_for_each_safe (removed, &exporter->removed, struct removed_directory, link) {
        run_walk(exporter, record_removed, removed->path, NULL, removed->lower, removed->key);
        dentry_put(removed->lower);
        memory_free(removed);
    }
    applied_files_describe(&tracked->applied, tracked->origins, top, &exporter->writer.manifest);
}

static int export_all(int pipe, uint64_t room, bool quiet)
{
    /*
     * Moved files may fill half of the room, less what the job's own files take: those may be on the same
     * disk and go into the layer too, and applying the layer needs room as well.
     */
    struct exporter exporter = {.room_for_moved_bytes =
                                    room / 2 - MIN(room / 2, disk_pages_used() * PAGE_BYTES)};
    layer_writer_init(&exporter.writer, pipe);
    exporter.writer.quiet = quiet;
    list_for_each (tracked, &all_tracked, struct tracked, link)
        export_mount(&exporter, tracked);
    return layer_writer_end(&exporter.writer);
}

void changes_send(int pipe, uint64_t room)
{
    memory_set_budget(memory_in_use() + MEMORY_FOR_EXPORT);
    int err = export_all(pipe, room, false);
    /* After EPIPE, the reader reports why it stopped. */
    if (err && err != -EPIPE)
        log_error("--changes: %s", strerror(-err));
}

int changes_write(int pipe, uint64_t room)
{
    return export_all(pipe, room, true);
}

bool changes_may_be_mapped(void)
{
    list_for_each (tracked, &all_tracked, struct tracked, link) {
        const struct overlay_node *top = overlay_node_or_null(tracked->mount->root);
        if (!top || overlay_of(top)->had_writable_mapping)
            return true;
    }
    return false;
}

/* Goes on to all that the layer would have. Returns the level's node if the layer would have that, or NULL.
 */
static struct overlay_node *visit_for_apply(struct exporter *exporter, struct tree_level *level)
{
    if (!level->dentry || level->length > CHANGES_MAX_PATH_BYTES || is_left_out(exporter, level))
        return NULL;
    struct overlay_node *node = overlay_node(level->dentry);
    level->whole = level->parent && level->parent->whole;
    if (S_ISDIR(node->upper.inode.mode)) {
        level->whole |= node->upper.changed && !is_in_place(level);
        list_changed_names(exporter, level);
    }
    return level->whole || node->upper.changed ? node : NULL;
}

/* In a moved directory, a name without an entry is the lower directory's, even if its file is copied up. */
static bool borrows(const struct overlay_node *node, const struct tree_level *level)
{
    const struct tree_level *parent = level->parent;
    mode_t mode = node->upper.inode.mode;
    if (parent && parent->whole && lower_of(parent->dentry) &&
        !tmpfs_entry_find(tmpfs_node(parent->dentry), level->name))
        return true;
    return node->mirrors_attributes || node->mirrors_bytes || (S_ISLNK(mode) && !node->upper.target) ||
           (S_ISDIR(mode) && level->whole && node->lower && node->only_saved);
}

static void find_borrower(struct tree_walk *walk, struct tree_level *level)
{
    struct exporter *exporter = exporter_of(walk);
    const struct overlay_node *node = visit_for_apply(exporter, level);
    struct dentry **room =
        node && borrows(node, level) ? buffer_extend(exporter->borrowers, sizeof(*room)) : NULL;
    if (room)
        *room = dentry_get(level->dentry);
}

static void forget_lower(struct tree_walk *walk, struct tree_level *level)
{
    struct overlay_node *node = visit_for_apply(exporter_of(walk), level);
    if (!node || !level->parent)
        return;
    /* The host may give the number of the file that it replaces to another. */
    overlay_leave_mirrors(node);
    if (level->whole && S_ISDIR(node->upper.inode.mode)) {
        name_cache_forget_all_in(level->dentry);
        dentry_put(node->lower);
        node->lower = NULL;
    }
}

/* Walks the overlays that lie on a host's directory. */
static int walk_for_apply(void (*visit)(struct tree_walk *, struct tree_level *), struct buffer *borrowers)
{
    struct exporter exporter = {.borrowers = borrowers};
    layer_writer_init(&exporter.writer, -1);
    exporter.writer.quiet = true;
    list_for_each (tracked, &all_tracked, struct tracked, link) {
        struct dentry *top = tracked->mount->root;
        exporter.tracked = tracked;
        if (borrowers && lower_of(top) && tmpfs_of(tmpfs_node(top))->changed_linked_file)
            run_walk(&exporter, enter_changed_links, tracked->path, top, NULL, (struct origin_key){0});
        if (lower_of(top))
            run_walk(&exporter, visit, tracked->path, top, NULL, (struct origin_key){0});
    }
    buffer_free(&exporter.writer.manifest);
    return exporter.writer.err;
}

int changes_find_borrowers(struct buffer *dentries)
{
    int err = walk_for_apply(find_borrower, dentries);
    return dentries->failed ? -ENOMEM : err;
}

int changes_forget_lower(void)
{
    return walk_for_apply(forget_lower, NULL);
}

int changes_note_applied(struct changes_record record)
{
    struct tracked *innermost = NULL;
    size_t longest = 0;
    list_for_each (tracked, &all_tracked, struct tracked, link) {
        size_t length = strlen(tracked->path);
        if (length < longest || strncmp(record.path, tracked->path, length) != 0 ||
            (length && record.path[length] && record.path[length] != '/'))
            continue;
        innermost = tracked;
        longest = length;
    }
    return innermost ? applied_files_add(&innermost->applied, innermost->origins, record, longest) : 0;
}
