#include "rootfs-tools/snapshots/export_layer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/path.h"
#include "base/tar.h"
#include "protocol/changes_layer.h"

/* Engines can load a sparse entry but not save it again, so smaller holes are written as zeroes. */
#define MAX_FILLED_HOLE_BYTES (16 * MIB)
#define MAX_HEADER_BYTES (256 * MIB)
#define CONTINUES_LOWER (SNAPSHOT_LOWER_IN_PLACE | SNAPSHOT_LOWER_AT_PATH)

struct export_tree {
    char place[PATH_MAX]; /* without the first slash */
    uint32_t index, root;
};

static int compare_places(const void *one, const void *other)
{
    return strcmp(one, other);
}

static int compare_trees(const void *left, const void *right)
{
    const struct export_tree *one = left, *other = right;
    return strcmp(one->place, other->place) ?: (one->index > other->index) - (one->index < other->index);
}

static int add_tree(struct export_layer *layer, uint32_t index)
{
    struct snapshot_tree tree;
    int err = snapshot_read_tree(layer->reader, index, &tree)
                  ?: snapshot_read_span(layer->reader, tree.place, &layer->text);
    if (err || *layer->text.data != '/' || path_climbs(layer->text.data))
        return err ?: -EBADMSG;
    struct export_tree *added = buffer_extend(&layer->trees, sizeof(*added));
    if (!added)
        return -ENOMEM;
    path_tidy(layer->text.data);
    snprintf(added->place, sizeof(added->place), "%s", layer->text.data + 1);
    added->index = index;
    added->root = tree.root;
    return 0;
}

int export_layer_init(struct export_layer *layer, struct snapshot_reader *reader)
{
    const struct snapshot_header *header = snapshot_reader_header(reader);
    *layer = (struct export_layer){.reader = reader};
    layer->trees = layer->order = layer->paths = layer->path = BUFFER_INIT(GIB);
    layer->text = layer->header = layer->extents = BUFFER_INIT(MAX_HEADER_BYTES);
    layer->first_names = memory_array(header->node_count + 1, sizeof(*layer->first_names));
    int err = layer->first_names ? snapshot_check_index(reader) : -ENOMEM;
    for (uint32_t i = 0; !err && i < header->tree_count; i++)
        err = add_tree(layer, i);
    if (!err && header->tree_count)
        qsort(layer->trees.data, header->tree_count, sizeof(struct export_tree), compare_trees);
    return err;
}

void export_layer_free(struct export_layer *layer)
{
    struct buffer *buffers[] = {&layer->trees, &layer->order,  &layer->paths,  &layer->path,
                                &layer->text,  &layer->header, &layer->extents};
    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
        buffer_free(buffers[i]);
    memory_free(layer->first_names);
}

static int write_header(struct export_layer *layer, struct tar_entry entry, struct buffer *pax)
{
    buffer_truncate(&layer->header, 0);
    tar_append_header(&layer->header, entry, pax);
    output_write(layer->output, layer->header.data, layer->header.size);
    return layer->header.failed ? -ENOMEM : layer->output->failure;
}

struct file_copy {
    struct export_layer *layer;
    uint64_t reached, stored;
    bool sparse;
};

static int note_extent(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct file_copy *copy = context;
    struct buffer *extents = &copy->layer->extents;
    if (!extents->size || offset != copy->reached)
        buffer_append(extents, &(struct tar_extent){offset, 0}, sizeof(struct tar_extent));
    if (extents->failed)
        return -ENOMEM;
    ((struct tar_extent *)(void *)(extents->data + extents->size))[-1].size += size;
    copy->reached = offset + size;
    copy->stored += size;
    return 0;
}

static int copy_bytes(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct file_copy *copy = context;
    output_zeroes(copy->layer->output, copy->sparse ? 0 : offset - copy->reached);
    output_write(copy->layer->output, bytes, size);
    copy->reached = offset + size;
    return copy->layer->output->failure;
}

/* The bytes that an object really takes, which a hostile node's `blocks` need not say. */
static uint64_t bytes_taken(const struct export_layer *layer, const struct snapshot_node *node)
{
    struct stat status;
    if (node->contents.storage != SNAPSHOT_WHOLE ||
        fstatat(snapshot_reader_directory(layer->reader), snapshot_object_name(node->contents.object).text,
                &status, AT_SYMLINK_NOFOLLOW))
        return 0;
    return MIN((uint64_t)status.st_blocks * S_BLKSIZE, node->size);
}

static int write_file(struct export_layer *layer, const struct snapshot_node *node, struct tar_entry entry,
                      struct buffer *pax)
{
    struct file_copy survey = {.layer = layer};
    buffer_truncate(&layer->extents, 0);
    buffer_append(&layer->order, &node->number, sizeof(node->number));
    bool may_be_sparse =
        node->size > MAX_FILLED_HOLE_BYTES && node->size - bytes_taken(layer, node) > MAX_FILLED_HOLE_BYTES;
    int err = may_be_sparse ? snapshot_read_contents(layer->reader, node, note_extent, &survey) : 0;
    entry.size = node->size;
    entry.sparse = may_be_sparse && node->size - survey.stored > MAX_FILLED_HOLE_BYTES;
    entry.extents = (const void *)layer->extents.data;
    entry.extent_count = layer->extents.size / sizeof(*entry.extents);

    struct file_copy copy = {layer, .sparse = entry.sparse};
    err = err ?: write_header(layer, entry, pax) ?: snapshot_read_contents(layer->reader, node, copy_bytes, &copy);
    if (err || layer->order.failed)
        return err ?: -ENOMEM;
    output_zeroes(layer->output, entry.sparse ? 0 : node->size - copy.reached);
    output_align(layer->output);
    return 0;
}

static char type_of(mode_t mode)
{
    return S_ISDIR(mode)    ? DIRTYPE
           : S_ISLNK(mode)  ? SYMTYPE
           : S_ISFIFO(mode) ? FIFOTYPE
           : S_ISCHR(mode)  ? CHRTYPE
           : S_ISBLK(mode)  ? BLKTYPE
                            : REGTYPE;
}

static int write_node(struct export_layer *layer, const struct snapshot_node *node)
{
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(MAX_HEADER_BYTES);
    struct tar_entry entry = {type_of(node->mode), layer->path.size ? layer->path.data : "./",
                              .mode = node->mode,  node->uid,
                              node->gid,           .modified = node->modified,
                              node->special_device};
    uint32_t *first_name = &layer->first_names[node->number];
    if (*first_name) {
        entry.type = LNKTYPE;
        entry.link = layer->paths.data + *first_name;
        return write_header(layer, entry, &pax);
    }
    if (!S_ISDIR(node->mode)) {
        *first_name = (uint32_t)layer->paths.size;
        buffer_append(&layer->paths, entry.path, strlen(entry.path) + 1);
    }
    int err = layer->paths.failed ? -ENOMEM : snapshot_read_span(layer->reader, node->xattrs, &layer->text);
    struct reader records = READER_INIT(layer->text.data, layer->text.size);
    for (struct snapshot_xattr xattr; !err && snapshot_next_xattr(&records, &xattr);)
        tar_pax_add_xattr(&pax, xattr.name, xattr.value, xattr.size);
    err = err ?: records.failed ? -EBADMSG : snapshot_read_span(layer->reader, node->target, &layer->text);
    entry.link = S_ISLNK(node->mode) ? layer->text.data : NULL;
    return err
               ?: S_ISREG(node->mode) ? write_file(layer, node, entry, &pax)
                                      : write_header(layer, entry, &pax);
}

/* In the directory at `path`. */
static int write_marker(struct export_layer *layer, const char *marker, const char *name)
{
    AUTO_BUFFER struct buffer pax = BUFFER_INIT(MAX_HEADER_BYTES);
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s%s%s%s", buffer_text(&layer->path), layer->path.size ? "/" : "",
                 marker, name) >= (int)sizeof(path))
        return 0;
    return write_header(layer, (struct tar_entry){REGTYPE, path, .mode = 0644}, &pax);
}

static int omit(struct export_layer *layer)
{
    if (!layer->omitted++)
        snprintf(layer->first_omitted, sizeof(layer->first_omitted), "/%.4000s", buffer_text(&layer->path));
    return 0;
}

static bool is_mount_point(const struct export_layer *layer)
{
    return bsearch(layer->path.data, layer->trees.data, layer->trees.size / sizeof(struct export_tree),
                   sizeof(struct export_tree), compare_places);
}

static int write_subtree(struct export_layer *layer, const struct snapshot_node *node, bool over_lower);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than PATH_MAX allows
static int write_child(struct export_layer *layer, const struct snapshot_node *directory, uint32_t index)
{
    struct snapshot_name name;
    struct snapshot_node child;
    bool over_lower = directory->flags & CONTINUES_LOWER;
    int err = snapshot_read_name(layer->reader, snapshot_directory_of(directory), index, &name);
    bool looks_like_marker = !err && !strncmp(name.text, CHANGES_WHITEOUT, strlen(CHANGES_WHITEOUT));
    if (err || !name.child)
        return err || !over_lower || looks_like_marker ? err
                                                       : write_marker(layer, CHANGES_WHITEOUT, name.text);

    size_t length = layer->path.size;
    buffer_printf(&layer->path, "%s%s", length ? "/" : "", name.text);
    err = layer->path.failed ? -ENOMEM : snapshot_read_child(layer->reader, &name, &child);
    if (!err && (looks_like_marker || layer->path.size >= PATH_MAX - 1))
        omit(layer);
    else if (!err && !is_mount_point(layer))
        err = write_subtree(layer, &child, over_lower);
    buffer_truncate(&layer->path, length);
    return err;
}

/* `over_lower` says that the host may have something at the node's path. A socket means nothing in an image.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static int write_subtree(struct export_layer *layer, const struct snapshot_node *node, bool over_lower)
{
    if (S_ISSOCK(node->mode))
        return 0;
    if (node->contents.storage == SNAPSHOT_BELOW || (!layer->path.size && !S_ISDIR(node->mode)))
        return omit(layer);
    int err = write_node(layer, node);
    if (err || !S_ISDIR(node->mode))
        return err;
    if (node->flags & SNAPSHOT_LOWER_AT_PATH && node->lower.size)
        omit(layer);
    if (over_lower && !(node->flags & SNAPSHOT_LOWER_IN_PLACE))
        err = write_marker(layer, CHANGES_OPAQUE, "");
    for (uint32_t i = 0; !err && i < node->entry_count; i++)
        err = write_child(layer, node, i);
    return err;
}

int export_layer_write(struct export_layer *layer, struct output *output)
{
    const struct snapshot_header *header = snapshot_reader_header(layer->reader);
    const struct export_tree *trees = (const void *)layer->trees.data;
    layer->output = output;
    layer->omitted = 0;
    memset(layer->first_names, 0, (header->node_count + 1) * sizeof(*layer->first_names));
    buffer_truncate(&layer->order, 0);
    buffer_truncate(&layer->paths, 0);
    buffer_extend(&layer->paths, 1);
    int err = 0;
    for (uint32_t i = 0; !err && i < header->tree_count; i++) {
        struct snapshot_node root;
        /* Of two mounts at one place, the later covers the other. */
        if (i + 1 < header->tree_count && !strcmp(trees[i].place, trees[i + 1].place))
            continue;
        buffer_truncate(&layer->path, 0);
        buffer_printf(&layer->path, "%s", trees[i].place);
        err = layer->path.failed ? -ENOMEM : snapshot_read_node(layer->reader, trees[i].root, &root);
        if (!err)
            err = strstr(trees[i].place, CHANGES_WHITEOUT) ? omit(layer) : write_subtree(layer, &root, false);
    }
    return err ?: output_end_tar(output);
}

int export_layer_write_unlisted(struct export_layer *layer, struct output *output)
{
    layer->output = output;
    int err = 0;
    for (uint32_t number = 1; !err && number <= snapshot_reader_header(layer->reader)->node_count; number++) {
        struct snapshot_node node;
        if (layer->first_names[number] || (err = snapshot_read_node(layer->reader, number, &node)) ||
            (node.contents.storage != SNAPSHOT_PACKED && node.contents.storage != SNAPSHOT_WHOLE))
            continue;
        AUTO_BUFFER struct buffer pax = BUFFER_INIT(MAX_HEADER_BYTES);
        char name[16];
        snprintf(name, sizeof(name), "%u", number);
        err = write_file(layer, &node, (struct tar_entry){REGTYPE, name, .mode = 0600}, &pax);
    }
    return err ?: output_end_tar(output);
}
