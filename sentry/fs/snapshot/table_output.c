#include "sentry/fs/snapshot/table_output.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/snapshot/channels.h"
#include "sentry/fs/snapshot/mounts.h"
#include "sentry/fs/snapshot/restore.h"

#define CHUNK_BYTES (15 * KIB)

static void flush(struct table_output *output)
{
    struct buffer *pending = &output->pending;
    if (!output->err)
        output->err =
            pending->failed ? -ENOMEM : fd_write_all(output->table.fd, pending->data, pending->size);
    output->table.bytes += pending->size;
    buffer_truncate(pending, 0);
}

static void add(struct table_output *output, enum table_record_type type, const void *record, size_t size)
{
    if (output->pending.size >= CHUNK_BYTES)
        flush(output);
    buffer_append(&output->pending, &(uint32_t){type}, sizeof(uint32_t));
    buffer_append(&output->pending, record, size);
}

/* Beside the root's files, in the scratch directory: in memory a large table would count against the limit.
 */
static int create_file(void)
{
    const struct snapshot_mount *root = list_first(&snapshots.mounts, struct snapshot_mount, link);
    struct backing_file file;
    int cached = root ? backing_file_create(&file, root->overlay->upper.backing) : -ENOTSUP;
    if (cached < 0)
        return cached;
    int fd = fd_result(fcntl(cached, F_DUPFD_CLOEXEC, 0));
    backing_file_remove(&file);
    return fd;
}

void table_output_begin(struct table_output *output, const struct table_request *request)
{
    *output = (struct table_output){.request = request};
    output->pending = output->target = output->lower = output->xattrs = BUFFER_INIT(GIB);
    output->table.fd = create_file();
    output->err = MIN(output->table.fd, 0);
    buffer_append(&output->pending, &snapshots.lineage, sizeof(snapshots.lineage));
}

int table_output_end(struct table_output *output, struct table *out)
{
    flush(output);
    buffer_free(&output->pending);
    buffer_free(&output->target);
    buffer_free(&output->lower);
    buffer_free(&output->xattrs);
    memory_free(output->numbers);
    if (output->err)
        fd_close(&output->table.fd);
    *out = output->table;
    return output->err;
}

/* Takes the texts out of the output's buffers. */
static uint32_t add_node(struct table_output *output, struct table_node *record)
{
    struct buffer *texts[] = {&output->target, &output->lower, &output->xattrs};
    record->node.target.size = (uint32_t)output->target.size;
    record->node.lower.size = (uint32_t)output->lower.size;
    record->node.xattrs.size = (uint32_t)output->xattrs.size;
    add(output, TABLE_NODE, record, sizeof(*record));
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (texts[i]->size)
            buffer_append(&output->pending, texts[i]->data, texts[i]->size);
        output->pending.failed |= texts[i]->failed;
        buffer_truncate(texts[i], 0);
    }
    if (!output->err && (output->table.node_count == SNAPSHOT_MAX_RECORDS || output->table.bytes > 2 * GIB))
        output->err = -EFBIG;
    return ++output->table.node_count;
}

uint32_t table_add_record(struct table_output *output, const struct snapshot_node *record)
{
    struct snapshot_reader *base = snapshots.base;
    bool is_linked = !S_ISDIR(record->mode) && (record->links > 1 || record->flags & SNAPSHOT_LINKED_BELOW);
    if (is_linked && !output->numbers)
        output->numbers = memory_array(snapshot_reader_header(base)->node_count + 1, sizeof(uint32_t));
    if (is_linked && !output->numbers)
        output->err = -ENOMEM;
    if (output->err || (is_linked && output->numbers[record->number]))
        return output->err ? 0 : output->numbers[record->number];
    if (record->target.size || record->lower.size || record->xattrs.size)
        output->err = snapshot_read_span(base, record->target, &output->target)
                          ?: snapshot_read_span(base, record->lower, &output->lower)
                                 ?: snapshot_read_span(base, record->xattrs, &output->xattrs);
    uint32_t number =
        add_node(output, &(struct table_node){S_ISREG(record->mode) ? TABLE_IN_BASE : TABLE_NO_BYTES,
                                              record->number, *record});
    if (is_linked)
        output->numbers[record->number] = number;
    return number;
}

static void append_lower_path(const struct dentry *lower, struct buffer *out)
{
    size_t length = 0;
    for (const struct dentry *at = lower; at->parent; at = at->parent)
        length += strlen(at->name) + (at != lower);
    char *start = buffer_extend(out, length);
    for (; start && lower->parent; lower = lower->parent) {
        length -= strlen(lower->name);
        memcpy(start + length, lower->name, strlen(lower->name));
        if (length)
            start[--length] = '/';
    }
}

/* A file with several names is restored by whichever of them is looked up first. */
static uint32_t describe_lower(struct table_output *output, const struct overlay_node *node,
                               const struct overlay_node *parent, const char *name)
{
    const struct dentry *lower = node->lower;
    bool one_name =
        S_ISDIR(node->upper.inode.mode) || (node->upper.inode.links == 1 && !node->upper.linked_below);
    if (!lower)
        return 0;
    if (!lower->parent ||
        (one_name && parent && lower->parent == parent->lower && !strcmp(lower->name, name)))
        return SNAPSHOT_LOWER_IN_PLACE;
    append_lower_path(lower, &output->lower);
    return SNAPSHOT_LOWER_AT_PATH;
}

static bool read_target(struct table_output *output, const struct overlay_node *node)
{
    char target[PATH_MAX];
    const char *text = node->upper.target ?: target;
    int err = node->upper.target ? 0 : node->lower->inode->ops->readlink(NULL, node->lower, target);
    if (err && err != -ENOENT)
        output->err = output->err ?: err;
    if (!err)
        buffer_append(&output->target, text, strlen(text));
    return !err;
}

static void choose_source(struct table_output *output, struct overlay_node *node, struct table_node *record)
{
    const struct table_request *request = output->request;
    struct tmpfs_host_file *host = node->upper.host;
    if (node->last_capture.capture == request->latest && !node->mapped_at_capture)
        node->earlier_capture = node->last_capture;
    node->mapped_at_capture = host && !overlay_borrows_bytes(node) && host_file_may_be_mapped_writable(host);
    if (node->mirrors_bytes) {
        record->node.contents.storage = SNAPSHOT_BELOW;
    } else if (node->saved_bytes) {
        record->source = TABLE_IN_BASE;
        record->source_node = node->saved.number;
    } else if (request->client_has_latest && node->earlier_capture.capture == request->latest &&
               !node->mapped_at_capture) {
        record->source = TABLE_IN_LATEST;
        record->source_node = node->earlier_capture.number;
    } else if (node->upper.inode.size) {
        record->source = TABLE_SENT;
    }
    /* This finds the time of a write through a mapping. */
    if (host && host->mapped_writable && !output->err)
        output->err = tmpfs_refresh_node(&node->upper);
}

uint32_t table_add_node(struct table_output *output, struct overlay_node *node,
                        const struct overlay_node *parent, const char *name, uint32_t left_out)
{
    const struct inode *inode = &node->upper.inode;
    struct table_node record = {0};
    if (node->last_capture.capture == output->request->capture)
        return node->last_capture.number;
    if (S_ISLNK(inode->mode) && !read_target(output, node))
        return 0;
    if (S_ISREG(inode->mode))
        choose_source(output, node, &record);
    record.node = (struct snapshot_node){
        .inode_number = inode->number,
        .size = (uint64_t)inode->size,
        .blocks = inode->blocks,
        .accessed = inode->accessed,
        .modified = inode->modified,
        .changed = inode->changed,
        .born = inode->born,
        .mode = inode->mode,
        .uid = inode->uid,
        .gid = inode->gid,
        .links = inode->links > left_out ? inode->links - left_out : 1,
        .special_device = inode->special_device,
        .flags = describe_lower(output, node, parent, name) | (node->upper.changed ? SNAPSHOT_CHANGED : 0) |
                 (node->upper.linked_below ? SNAPSHOT_LINKED_BELOW : 0) |
                 (node->derived_number ? SNAPSHOT_DERIVED_NUMBER : 0),
        .contents = record.node.contents,
    };
    tmpfs_save_xattrs(&node->upper, &output->xattrs);
    node->last_capture = (struct capture_mark){output->request->capture, add_node(output, &record)};
    if (record.source == TABLE_SENT)
        output->request->send_later(node);
    return node->last_capture.number;
}

void table_add_entry(struct table_output *output, struct snapshot_entry entry, const char *name)
{
    entry.name_size = (uint16_t)strlen(name);
    add(output, TABLE_ENTRY, &entry, sizeof(entry));
    buffer_append(&output->pending, name, entry.name_size);
}

void table_add_origin(void *output, const struct snapshot_origin *origin)
{
    add(output, TABLE_ORIGIN, origin, sizeof(*origin));
}

void table_add_tree(struct table_output *output, struct snapshot_tree tree, const char *place)
{
    tree.place.size = (uint32_t)strlen(place);
    add(output, TABLE_TREE, &tree, sizeof(tree));
    buffer_append(&output->pending, place, tree.place.size);
}

void table_add_withheld(struct table_output *output)
{
    if (!output->withheld)
        add(output, TABLE_WITHHELD, NULL, 0);
    output->withheld = true;
}
