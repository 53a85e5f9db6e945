#include "sentry/fs/snapshot/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/fs/changes/origins.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/snapshot/restore.h"
#include "sentry/fs/snapshot/table_output.h"
#include "sentry/vfs/denial.h"

/* A directory whose node has been written, and whose entries have yet to be. */
struct directory {
    const struct overlay_node *node; /* NULL if it is as the base has it */
    struct snapshot_directory saved;
    uint32_t number;
    bool moved;                        /* it, or one above it, has been renamed since the set-up */
    size_t parent_length, name_length; /* for its path. On the stack, the name comes before this structure. */
};

struct walk {
    struct table_output output;
    const struct snapshot_mount *mount;
    struct buffer stack; /* on the heap, since a guest's tree can be deeper than the sentry's stack */
    struct buffer path;  /* of the present directory, from the mount's root, with a slash after each name */
};

static void fail(struct walk *walk, int err)
{
    walk->output.err = walk->output.err ?: err;
}

/* Whether csbx has made the node and all below it, and would make the same again. */
static bool is_untouched(const struct overlay_node *node) // NOLINT(misc-no-recursion): as deep as the plan
{
    if (!node->generated || node->upper.changed)
        return false;
    if (!S_ISDIR(node->upper.inode.mode))
        return true;
    if (inode_compare_times(node->upper.inode.changed, snapshots.lineage.booted))
        return false;
    list_for_each (entry, &node->upper.entries, struct tmpfs_entry, link)
        if (!entry->child || !is_untouched(container_of(entry->child, struct overlay_node, upper)))
            return false;
    return true;
}

/* In a directory that has moved, csbx would not make the file again, and it may cover a lower one. */
static bool is_left_out(const struct tmpfs_entry *entry, bool moved)
{
    return entry->child && !moved && is_untouched(container_of(entry->child, struct overlay_node, upper));
}

static uint32_t count_left_out_directories(const struct overlay_node *node, bool moved)
{
    uint32_t count = 0;
    if (node->has_generated_child)
        list_for_each (entry, &node->upper.entries, struct tmpfs_entry, link)
            count += is_left_out(entry, moved) && S_ISDIR(entry->child->inode.mode);
    return count;
}

static void push(struct walk *walk, struct directory directory, const char *name)
{
    directory.parent_length = walk->path.size;
    directory.name_length = strlen(name);
    buffer_append(&walk->stack, name, directory.name_length);
    buffer_append(&walk->stack, &directory, sizeof(directory));
}

static struct directory pop(struct walk *walk)
{
    struct directory directory;
    size_t end = walk->stack.size - sizeof(directory);
    memcpy(&directory, walk->stack.data + end, sizeof(directory));
    buffer_truncate(&walk->path, directory.parent_length);
    buffer_append(&walk->path, walk->stack.data + end - directory.name_length, directory.name_length);
    buffer_append(&walk->path, "/", directory.name_length ? 1 : 0);
    buffer_truncate(&walk->stack, end - directory.name_length);
    return directory;
}

/* Guests cannot make a file that a rule covers, but the base can have one. */
static bool is_withheld(struct walk *walk, const char *name)
{
    if (!denial_is_active())
        return false;
    size_t length = walk->path.size;
    const struct path top = {walk->mount->mount, walk->mount->mount->root};
    buffer_append(&walk->path, name, strlen(name));
    bool covered = walk->path.failed || denial_covers((struct place){&top, walk->path.data});
    fail(walk, walk->path.failed ? -ENOMEM : 0);
    buffer_truncate(&walk->path, length);
    if (covered)
        table_add_withheld(&walk->output);
    return covered;
}

/* These two return the node's number in the table. */
static uint32_t add_live(struct walk *walk, const struct directory *parent, const char *name,
                         struct overlay_node *node)
{
    if (!S_ISDIR(node->upper.inode.mode))
        return table_add_node(&walk->output, node, parent ? parent->node : NULL, name, 0);
    bool moved = node->renamed || (parent && parent->moved);
    uint32_t number = table_add_node(&walk->output, node, parent ? parent->node : NULL, name,
                                     count_left_out_directories(node, moved));
    push(walk, (struct directory){.node = node, .saved = node->saved, .number = number, .moved = moved},
         name);
    return number;
}

static uint32_t add_saved(struct walk *walk, const struct directory *parent, const struct snapshot_name *name)
{
    struct snapshot_node record;
    int err = snapshot_read_child(snapshots.base, name, &record);
    if (err) {
        fail(walk, err);
        return 0;
    }
    /* A file may have been changed by another of its names. A directory that has changed has an entry. */
    bool is_directory = S_ISDIR(record.mode);
    struct overlay_node *node = is_directory ? NULL : restore_find_node(walk->mount->overlay, name->child);
    if (node && !node->only_saved)
        return add_live(walk, parent, name->text, node);
    uint32_t number = table_add_record(&walk->output, &record);
    if (is_directory)
        push(walk, (struct directory){.saved = snapshot_directory_of(&record), .number = number}, name->text);
    return number;
}

static void add_live_entry(struct walk *walk, const struct directory *directory,
                           const struct tmpfs_entry *entry)
{
    struct overlay_node *child = entry->child ? container_of(entry->child, struct overlay_node, upper) : NULL;
    struct snapshot_name saved;
    int err = restore_find_name(directory->node, entry->name, &saved);
    fail(walk, err == -ENOENT ? 0 : err);
    uint16_t flags = !err ? saved.flags : !child || child->generated ? SNAPSHOT_GENERATED : SNAPSHOT_ADDED;
    if (!child && flags & SNAPSHOT_ADDED && !directory->node->lower)
        return;
    if (child && child->saved.number && !child->pinned && is_withheld(walk, entry->name))
        return;
    uint32_t number = child ? add_live(walk, directory, entry->name, child) : 0;
    table_add_entry(&walk->output, (struct snapshot_entry){directory->number, number, .flags = flags},
                    entry->name);
}

static void add_entries(struct walk *walk, const struct directory *directory)
{
    const struct tmpfs_node *upper = directory->node ? &directory->node->upper : NULL;
    if (upper)
        list_for_each (entry, &upper->entries, struct tmpfs_entry, link)
            if (!is_left_out(entry, directory->moved))
                add_live_entry(walk, directory, entry);
    for (uint32_t i = 0; !walk->output.err && i < directory->saved.entry_count; i++) {
        struct snapshot_name name;
        fail(walk, snapshot_read_name(snapshots.base, directory->saved, i, &name));
        const struct tmpfs_entry *entry =
            upper && !walk->output.err ? tmpfs_entry_find(upper, name.text) : NULL;
        if (walk->output.err || (entry && !is_left_out(entry, directory->moved)) ||
            (name.child && is_withheld(walk, name.text)))
            continue;
        uint32_t number = name.child ? add_saved(walk, directory, &name) : 0;
        table_add_entry(&walk->output,
                        (struct snapshot_entry){directory->number, number, .flags = name.flags}, name.text);
    }
}

struct linked_file {
    uint64_t inode_number;
    uint32_t number;
};

static int compare_linked_files(const void *one, const void *other)
{
    const struct linked_file *a = one, *b = other;
    return a->inode_number != b->inode_number ? (a->inode_number > b->inode_number ? 1 : -1)
                                              : (a->number > b->number) - (a->number < b->number);
}

static bool is_lower_withheld(struct walk *walk, const struct snapshot_node *record)
{
    AUTO_BUFFER struct buffer path = BUFFER_INIT(SNAPSHOT_MAX_HEAP_BYTES);
    fail(walk, snapshot_read_span(snapshots.base, record->lower, &path));
    return is_withheld(walk, buffer_text(&path));
}

static void find_linked_files(struct walk *walk, struct buffer *files)
{
    const struct snapshot_mount *mount = walk->mount;
    struct linked_file file = {0};
    buffer_truncate(&walk->path, 0);
    if (mount->overlay->had_linked_file) {
        list_for_each (node, &mount->overlay->nodes, struct overlay_node, link) {
            if (!node->upper.linked_below || !node->upper.inode.links || !node->in_mirrors)
                continue;
            file = (struct linked_file){node->upper.inode.number, add_live(walk, NULL, "", node)};
            buffer_append(files, &file, sizeof(file));
        }
    }
    for (uint32_t i = 0; !walk->output.err && i < mount->linked.entry_count; i++) {
        struct snapshot_name name;
        struct snapshot_node record;
        fail(walk, snapshot_read_name(snapshots.base, mount->linked, i, &name)
                       ?: snapshot_read_child(snapshots.base, &name, &record));
        if (walk->output.err || S_ISDIR(record.mode) || is_lower_withheld(walk, &record))
            continue;
        const struct overlay_node *node = restore_find_node(mount->overlay, name.child);
        if (node && !node->upper.inode.links)
            continue;
        file = (struct linked_file){record.inode_number, add_saved(walk, NULL, &name)};
        buffer_append(files, &file, sizeof(file));
    }
}

/* Returns the number of the tree's `linked` directory, or 0. */
static uint32_t add_linked_files(struct walk *walk)
{
    AUTO_BUFFER struct buffer files = BUFFER_INIT(GIB);
    find_linked_files(walk, &files);
    fail(walk, files.failed ? -ENOMEM : 0);
    if (!files.size)
        return 0;
    qsort(files.data, files.size / sizeof(struct linked_file), sizeof(struct linked_file),
          compare_linked_files);
    uint32_t directory =
        table_add_record(&walk->output, &(struct snapshot_node){.mode = S_IFDIR, .links = 2});
    const struct linked_file *previous = NULL;
    buffer_for_each (file, &files, const struct linked_file) {
        char name[24];
        snprintf(name, sizeof(name), "%" PRIu64, file->inode_number);
        if (file->number && (!previous || previous->inode_number != file->inode_number))
            table_add_entry(&walk->output, (struct snapshot_entry){directory, .child = file->number}, name);
        previous = file;
    }
    return directory;
}

static void add_tree(struct walk *walk, const struct snapshot_mount *mount)
{
    struct overlay_node *root = overlay_node(mount->mount->root);
    if (mount->covered || root->mirrors_attributes || is_untouched(root))
        return;
    walk->mount = mount;
    buffer_truncate(&walk->path, 0);
    struct snapshot_tree tree = {.root = add_live(walk, NULL, "", root)};
    while (walk->stack.size && !walk->output.err) {
        fail(walk, walk->stack.failed ? -ENOMEM : 0);
        if (walk->output.err)
            break;
        struct directory directory = pop(walk);
        fail(walk, walk->path.failed ? -ENOMEM : 0);
        add_entries(walk, &directory);
    }
    fail(walk, walk->stack.failed ? -ENOMEM : 0);
    tree.linked = add_linked_files(walk);
    if (mount->overlay->origins)
        fail(walk, origins_save(mount->overlay->origins, table_add_origin, &walk->output));
    table_add_tree(&walk->output, tree, mount->place);
}

int table_write(const struct table_request *request, struct table *out)
{
    struct walk walk = {.stack = BUFFER_INIT(GIB), .path = BUFFER_INIT(GIB)};
    table_output_begin(&walk.output, request);
    list_for_each (mount, &snapshots.mounts, struct snapshot_mount, link)
        if (!walk.output.err)
            add_tree(&walk, mount);
    buffer_free(&walk.stack);
    buffer_free(&walk.path);
    return table_output_end(&walk.output, out);
}
