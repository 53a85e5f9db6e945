#include "rootfs-tools/changes/changeset.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/same_file.h"
#include "base/text.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/live.h"

/* Each path is compared with every one of them. */
#define MAX_SOURCES 1024
#define MAX_RESULTS 16
/* Of a path in a message, which has to leave room for the cause. */
#define MAX_NAME_BYTES 400

/* A directory of the sandbox, and the node that stands for it. */
struct mapping {
    struct mapping *next;
    const char *path;
    struct node *node;
};

struct builder {
    struct changeset *set;
    struct tree *tree;
    struct mapping *mappings;
};

static void add_mapping(struct builder *builder, const char *path, struct node *node)
{
    struct mapping *mapping = arena_alloc(sizeof(*mapping));
    *mapping = (struct mapping){builder->mappings, path, node};
    builder->mappings = mapping;
    node->is_top = true;
}

static struct node *place(const struct builder *builder, const char *path)
{
    const struct mapping *deepest = NULL;
    for (const struct mapping *mapping = builder->mappings; mapping; mapping = mapping->next)
        if (layer_path_within(path, mapping->path) &&
            (!deepest || strlen(mapping->path) > strlen(deepest->path)))
            deepest = mapping;
    return deepest ? tree_descend(builder->tree, deepest->node, layer_path_within(path, deepest->path))
                   : tree_descend(builder->tree, builder->tree->unplaced, path);
}

/* The same for a path that the layer says something about. */
static struct node *place_named(const struct builder *builder, const char *path)
{
    struct node *node = place(builder, path);
    node->twice |= node->path && strcmp(node->path, path) != 0;
    node->path = path;
    return node;
}

static int open_top(struct changeset *set, struct error *error)
{
    char real[PATH_MAX];
    const char *directory = set->options->directory;
    int err = realpath(directory, real) ? 0 : -errno;
    if (!err) {
        set->top = tree_descend(&set->tree, set->tree.root, real);
        err = host_pin(set->top, real);
    }
    return err ? error_system(error, -err, "--apply: %s", TEXT_SHOW(directory)) : 0;
}

/* Returns whether one of the --cow directories is in `top`, or `top` in one of them. */
static bool map_sources(struct builder *builder)
{
    struct changeset *set = builder->set;
    const char *directory = set->options->directory;
    bool related = false;
    for (const struct source *source = set->layer.sources; source; source = source->next) {
        struct node *node = directory && same_file_at(source->host_path, directory)
                                ? set->top
                                : tree_descend(builder->tree, builder->tree->root, source->host_path);
        add_mapping(builder, source->path, node);
        if (directory) {
            related |= node_is_within(node, set->top) || node_is_within(set->top, node);
            continue;
        }
        for (set->top = set->top ?: node; !node_is_within(node, set->top);)
            set->top = set->top->parent;
    }
    return related;
}

static bool can_be_root(struct changeset *set)
{
    return set->layer.version < 2 || host_is_empty(set->top) ||
           S_ISDIR(host_probe(tree_child(&set->tree, set->top, "usr"))->state.mode);
}

static int refuse_directory(const struct changeset *set, struct error *error)
{
    const struct source *source = set->layer.sources;
    while (source && source->next)
        source = source->next;
    const char *directory = set->options->directory;
    if (!source)
        return error_set(error, EINVAL,
                         "the job had no --cow folder, and %s is not a root; --from / makes it stand for the "
                         "sandbox's /",
                         TEXT_SHOW(directory));
    return error_set(error, EINVAL,
                     "these changes are for %s%s, not %s; to apply them to a copy, add --from /%s",
                     TEXT_SHOW(source->host_path), source == set->layer.sources ? "" : " and others",
                     TEXT_SHOW(directory), TEXT_SHOW(source->path));
}

/* With --from alone, the rest is left out of the list, and the files keep their places on the host. */
static int map_directories(struct builder *builder, struct error *error)
{
    struct changeset *set = builder->set;
    const struct changes_options *options = set->options;
    size_t count = 0;
    for (const struct source *source = set->layer.sources; source; source = source->next)
        if (++count > MAX_SOURCES)
            return error_set(error, EINVAL, "it names more than %d --cow folders", MAX_SOURCES);
    if (!options->directory) {
        map_sources(builder);
        set->top = options->from ? place(builder, options->from) : set->top ?: builder->tree->unplaced;
        return 0;
    }
    if (!options->from && map_sources(builder))
        return 0;
    if (!options->from && (set->layer.sources || !can_be_root(set)))
        return refuse_directory(set, error);
    add_mapping(builder, options->from ?: "", set->top);
    set->stands_in = true;
    return 0;
}

/*
 * No symlink was on the way to a result, so ".." in its path means the parent. A copy of a --cow directory
 * has its copies of the results at the same places.
 */
static void reserve_result(const struct builder *builder, const char *given)
{
    struct node *node = builder->tree->root;
    for (char *rest = arena_printf("%s", given), *name; (name = strsep(&rest, "/"));)
        node = strcmp(name, "..") != 0 ? tree_descend(builder->tree, node, name) : node->parent ?: node;
    node->hold = HOLD_RESERVED;
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    buffer_append(&path, "/", 1);
    node_append_path(&path, node, builder->tree->root);
    const char *host_path = path.data;
    for (const struct source *source = builder->set->layer.sources; source; source = source->next) {
        const char *rest = path_within(host_path, source->host_path);
        if (rest && *rest)
            place(builder, arena_printf("%s%s", source->path, rest + !*source->path))->hold = HOLD_RESERVED;
    }
}

static int reserve_results(const struct builder *builder, struct error *error)
{
    struct reader context = builder->set->layer.context;
    size_t count = 0;
    for (struct changes_record record; changes_next_record(&context, &record);) {
        if (strcmp(record.key, CHANGES_RESULT) != 0)
            continue;
        if (++count > MAX_RESULTS)
            return error_set(error, EINVAL, "its list of the job's results is damaged");
        reserve_result(builder, record.value);
    }
    return 0;
}

static int add_records(const struct builder *builder, struct error *error)
{
    struct reader manifest = builder->set->layer.manifest;
    bool to_sources = live_concerns_sources(builder->set);
    for (struct changes_record record; changes_next_record(&manifest, &record);) {
        bool applied = !strcmp(record.key, CHANGES_APPLIED), gone = !strcmp(record.key, CHANGES_GONE);
        if ((applied || gone) && !to_sources)
            continue;
        struct node *node = place_named(builder, record.path);
        node->removed |= gone;
        bool borrowed = !strcmp(record.key, CHANGES_BORROWED);
        if ((!strcmp(record.key, CHANGES_WAS) && !changes_parse_origin(record.value, &node->was)) ||
            (applied && !live_take_record(node, record.value)))
            return error_set(error, EINVAL, "its record of /%s is damaged", TEXT_SHOW(record.path));
        if (borrowed || !strcmp(record.key, CHANGES_MOVED))
            node->moved_from = place_named(builder, record.value);
        if (!strcmp(record.key, CHANGES_LOST))
            node->lost = record.value;
        node->borrowed |= borrowed;
        node->raced |= !strcmp(record.key, CHANGES_RACED);
    }
    return 0;
}

static int add_times(const struct builder *builder, struct error *error)
{
    struct reader manifest = builder->set->layer.manifest;
    for (struct changes_record record; changes_next_record(&manifest, &record);) {
        struct entry *entry =
            strcmp(record.key, CHANGES_TIME) != 0 ? NULL : place(builder, record.path)->entry;
        if (!entry)
            continue;
        char *rest;
        entry->modified.tv_sec = strtoll(record.value, &rest, 10);
        entry->modified.tv_nsec = strtol(rest, &rest, 10);
        if (*rest || entry->modified.tv_nsec < 0 || entry->modified.tv_nsec >= SECOND)
            return error_set(error, EINVAL, "its time of /%s is damaged", TEXT_SHOW(record.path));
    }
    return 0;
}

/* In a plain layer, a hard link to a file that it lacks means a file of the layers below. */
static int add_hard_link(const struct builder *builder, struct node *node, struct entry *entry,
                         struct error *error)
{
    struct node *target = place(builder, entry->target);
    if (!node->borrowed && target->group) {
        node->group = target->group;
        return 0;
    }
    if (!node->borrowed && (builder->set->layer.version == 2 || target->entry || target == node))
        return error_set(error, EINVAL, "/%s is a hard link to /%s, which is no file in it",
                         TEXT_SHOW(entry->path), TEXT_SHOW(entry->target));
    struct link_group *group = node->group = arena_alloc(sizeof(*group));
    *group = (struct link_group){entry, entry->state, .moved_from = target, .borrowed = true};
    group->state.mode |= S_IFREG;
    group->state.size = target->was.size;
    group->state.contents = target->was.contents;
    return 0;
}

static int add_entry(const struct builder *builder, struct entry *entry, struct error *error)
{
    struct node *node = place_named(builder, entry->path);
    node->removed |= entry->kind == LAYER_REMOVAL;
    node->emptied |= entry->kind == LAYER_OPAQUE;
    if (entry->kind == LAYER_REMOVAL || entry->kind == LAYER_OPAQUE)
        return 0;
    int err = entry->kind == LAYER_HARD_LINK ? add_hard_link(builder, node, entry, error) : 0;
    node->entry = entry;
    if (entry->kind == LAYER_DIRECTORY) {
        node->group = NULL;
    } else if (entry->kind != LAYER_HARD_LINK) {
        node->group = arena_alloc(sizeof(*node->group));
        *node->group = (struct link_group){entry, .state = entry->state};
    }
    return err;
}

/* Derives what follows from a node's place in the tree. Parents come first. */
static int complete_node(const struct changeset *set, struct node *node, struct error *error)
{
    const struct node *parent = node->parent;
    struct link_group *group = node->group;
    node->unchecked = set->layer.version < 2;
    node->removed |= parent && node_clears(parent);
    if (node->entry) {
        const struct node *above = parent;
        while (above && !above->entry)
            above = above->parent;
        if (above && above->group)
            return error_set(error, ENOTDIR, "/%s lies below /%s, which is no folder in it",
                             TEXT_SHOW(node->path), TEXT_SHOW(above->path));
    }
    if (group) {
        node->next_link = group->first;
        group->first = node;
        group->count++;
        group->moved_from = group->moved_from ?: node->moved_from;
        group->lost |= node->lost != NULL;
    }
    return 0;
}

static int check_top(struct changeset *set, struct error *error)
{
    struct node *top = set->top;
    if (!set->options->directory && top->group && top->parent)
        set->top = top->parent;
    else if (set->options->directory && (top->group || node_is_removal(top)))
        return error_set(error, ENOTDIR,
                         "the job left no folder in the place of %s; apply them to the one above",
                         TEXT_SHOW(set->options->directory));
    if (!set->options->from)
        return 0;
    tree_for_each(node, top) if (node->path) return 0;
    for (const struct source *source = set->layer.sources; source; source = source->next)
        if (layer_path_within(set->options->from, source->path))
            return 0;
    if (!set->layer.entries)
        return 0;
    return error_set(error, ENOENT, "--from: it has nothing in /%s; `csbx changes FILE` lists its paths",
                     TEXT_SHOW(set->options->from));
}

int changeset_load(struct changeset *set, int fd, const struct changes_options *options, struct error *error)
{
    *set = (struct changeset){.options = options};
    tree_init(&set->tree);
    struct builder builder = {set, &set->tree, NULL};
    int err = layer_load(&set->layer, fd, error) ?: host_pin(set->tree.root, "/");
    if (err)
        return error->code ? err : error_system(error, -err, "/");
    if (options->directory && open_top(set, error))
        return -error->code;
    err = map_directories(&builder, error) ?: reserve_results(&builder, error) ?: add_records(&builder, error);
    for (struct entry *entry = set->layer.entries; entry && !err; entry = entry->next)
        err = add_entry(&builder, entry, error);
    changeset_for_each(node, set) live_rebase(node);
    changeset_for_each(node, set) err = err ?: complete_node(set, node, error);
    if (err || add_times(&builder, error))
        return -error->code;
    changeset_for_each(node, set) live_drop_unchanged(set, node);
    return check_top(set, error);
}

void changeset_close(struct changeset *set)
{
    host_close_all(&set->tree);
    layer_close(&set->layer);
    tree_free(&set->tree);
    arena_free_all();
}

struct node *changeset_next(const struct changeset *set, const struct node *node)
{
    if (!node)
        return set->tree.root;
    if (node->first_child)
        return node->first_child;
    while (node->parent && !node->next)
        node = node->parent;
    return node == set->tree.root ? set->tree.unplaced : node->next;
}

void changeset_append_name(struct buffer *out, const struct changeset *set, const struct node *node)
{
    const char *directory = set->options->directory;
    if (directory && node_is_within(node, set->top)) {
        if (node == set->top)
            buffer_printf(out, "%s", directory);
        else if (strcmp(directory, ".") != 0)
            buffer_printf(out, "%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/");
        node_append_path(out, node, set->top);
    } else if (node_is_within(node, set->tree.root)) {
        buffer_append(out, "/", 1);
        node_append_path(out, node, set->tree.root);
    } else {
        node_append_sandbox_path(out, node);
    }
}

const char *changeset_name(const struct changeset *set, const struct node *node)
{
    AUTO_BUFFER struct buffer name = PATH_BUFFER;
    AUTO_BUFFER struct buffer text = PATH_BUFFER;
    changeset_append_name(&name, set, node);
    size_t skipped = name.size - MIN(name.size, MAX_NAME_BYTES),
           start = skipped ? MAX_NAME_BYTES / 4 : name.size;
    text_append(&text, buffer_text(&name), start);
    buffer_printf(&text, "%s", skipped ? "..." : "");
    text_append(&text, buffer_text(&name) + start + skipped, name.size - start - skipped);
    return arena_slice(buffer_text(&text), text.size);
}
