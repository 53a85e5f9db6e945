#include "rootfs-tools/snapshots/restore.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/rooted_path.h"
#include "rootfs-tools/layers.h"
#include "rootfs-tools/snapshots/contents.h"
#include "rootfs-tools/snapshots/export_format.h"
#include "snapshot/image_settings.h"

struct restore {
    struct snapshot_draft *draft;
    struct snapshot_writer *writer;
    struct snapshot_reader *index;
    struct buffer order;
    struct reader pending; /* the rest of `order` */
    struct restored_file {
        struct snapshot_contents contents;
        bool arrived;
    } * files; /* by node */
    struct buffer texts[3];
};

static void free_restore(struct restore *restore)
{
    snapshot_reader_close(restore->index);
    buffer_free(&restore->order);
    memory_free(restore->files);
    for (size_t i = 0; i < ARRAY_SIZE(restore->texts); i++)
        buffer_free(&restore->texts[i]);
}

static int fail(int code, struct error *error)
{
    if (code == EPROTO)
        return error_set(error, code, "it has a version of the snapshot format that needs a newer csbx");
    return contents_fail(code, error);
}

static int read_whole(int directory, const char *path, struct buffer *text, struct error *error)
{
    AUTO_CLOSE int fd = blob_open(directory, path, error);
    int err = fd < 0 ? 0 : buffer_read_fd(text, fd);
    return fd < 0 ? fd : err ? error_system(error, -err, "%s", path) : 0;
}

static int restore_manifest(int directory, struct buffer *manifest, struct error *error)
{
    AUTO_BUFFER struct buffer old = BUFFER_INIT(MANIFEST_MAX_BYTES);
    CLEANUP(image_settings_free) struct image_settings settings = {0};
    if (read_whole(directory, EXPORT_MANIFEST, &old, error))
        return -error->code;
    int err = manifest_check(&old);
    if (err)
        return fail(-err, error);
    manifest_copy(manifest, &old, MANIFEST_CREATED);
    manifest_copy(manifest, &old, MANIFEST_SANDBOX);
    manifest_copy_base(manifest, &old);
    manifest_copy(manifest, &old, MANIFEST_STAMP);
    return manifest_root_is(&old, MANIFEST_ROOT_IMAGE)
               ? image_settings_parse(&settings, manifest_find(&old, MANIFEST_IMAGE_CONFIG).value, error)
               : 0;
}

static bool has_bytes(const struct snapshot_node *node)
{
    return node->contents.storage == SNAPSHOT_PACKED || node->contents.storage == SNAPSHOT_WHOLE;
}

static int restore_file(struct restore *restore, struct layer_reader *reader, const struct layer_entry *entry,
                        struct error *error)
{
    uint32_t number;
    struct snapshot_node node;
    struct snapshot_file file;
    if (!reader_copy(&restore->pending, &number, sizeof(number)) ||
        snapshot_read_node(restore->index, number, &node) || restore->files[number].arrived ||
        node.size != entry->size)
        return fail(EBADMSG, error);
    if (!has_bytes(&node))
        return 0;
    if (contents_store(restore->draft, restore->writer, reader, entry, &file, error))
        return -error->code;
    restore->files[number] = (struct restored_file){file.contents, true};
    return file.contents.hash == node.contents.hash ? 0 : fail(EBADMSG, error);
}

static int restore_files(struct layer_reader *reader, void *context, struct error *error)
{
    struct layer_entry entry;
    int result;
    while ((result = layer_reader_next(reader, &entry, error)) > 0)
        if (entry.kind == LAYER_FILE && restore_file(context, reader, &entry, error))
            return -error->code;
    return result;
}

/* The writer numbers nodes as they come, so each keeps its number. */
static int copy_node(struct restore *restore, uint32_t number)
{
    struct snapshot_node node;
    struct snapshot_name name;
    struct buffer *texts = restore->texts;
    int err = snapshot_read_node(restore->index, number, &node)
                  ?: snapshot_read_span(restore->index, node.target, &texts[0])
                  ?: snapshot_read_span(restore->index, node.lower, &texts[1])
                  ?: snapshot_read_span(restore->index, node.xattrs, &texts[2]);
    if (err || has_bytes(&node) != restore->files[number].arrived)
        return err ?: -EBADMSG;
    node.contents = has_bytes(&node)
                        ? restore->files[number].contents
                        : (struct snapshot_contents){node.contents.storage, .hash = node.contents.hash};
    const struct snapshot_node_texts own = {READER_INIT(texts[0].data, texts[0].size),
                                            READER_INIT(texts[1].data, texts[1].size),
                                            READER_INIT(texts[2].data, texts[2].size)};
    err = snapshot_draft_reserve(restore->draft, sizeof(node) + NAME_MAX + own.lower.size + own.xattrs.size)
              ?: snapshot_writer_add_node(restore->writer, &node, &own);
    for (uint32_t i = 0; err >= 0 && i < node.entry_count; i++)
        err = snapshot_read_name(restore->index, snapshot_directory_of(&node), i, &name)
                  ?: snapshot_writer_add_entry(restore->writer, number, name.text, name.child, name.flags);
    return MIN(err, 0);
}

static int copy_tree(struct restore *restore, uint32_t index)
{
    struct snapshot_tree tree;
    struct snapshot_origin origin;
    struct buffer *place = &restore->texts[0];
    int err = snapshot_read_tree(restore->index, index, &tree)
                  ?: snapshot_read_span(restore->index, tree.place, place);
    if (!err && (*place->data != '/' || strlen(place->data) != place->size || path_climbs(place->data)))
        return -EBADMSG;
    for (uint32_t i = 0; !err && i < tree.origin_count; i++)
        err = snapshot_read_origin(restore->index, &tree, i, &origin)
                  ?: snapshot_writer_add_origin(restore->writer, &origin);
    return err ?: snapshot_writer_add_tree(restore->writer, place->data, tree.root, tree.linked);
}

static int copy_index(struct restore *restore)
{
    const struct snapshot_header *header = snapshot_reader_header(restore->index);
    int err = restore->pending.size ? -EBADMSG : 0;
    for (uint32_t number = 1; !err && number <= header->node_count; number++)
        err = copy_node(restore, number);
    for (uint32_t i = 0; !err && i < header->tree_count; i++)
        err = copy_tree(restore, i);
    return err;
}

static int open_index(struct restore *restore, int directory)
{
    AUTO_CLOSE int own = rooted_path_open(directory, EXPORT_DIRECTORY, true);
    int err = own < 0 ? -EBADMSG : snapshot_reader_open(own, &restore->index) ?: snapshot_check_index(restore->index);
    if (err)
        return err;
    restore->files =
        memory_array(snapshot_reader_header(restore->index)->node_count + 1, sizeof(*restore->files));
    return restore->files ? 0 : -ENOMEM;
}

int restore_export(int directory, const struct catalog_image *image, struct json config,
                   struct snapshot_draft *draft, struct snapshot_writer *writer,
                   struct snapshot_lineage *lineage, struct error *error)
{
    CLEANUP(free_restore)
    struct restore restore = {draft, writer,
                              .order = BUFFER_INIT((SNAPSHOT_MAX_RECORDS + 1) * sizeof(uint32_t))};
    for (size_t i = 0; i < ARRAY_SIZE(restore.texts); i++)
        restore.texts[i] = BUFFER_INIT(SNAPSHOT_MAX_HEAP_BYTES);
    if (restore_manifest(directory, &draft->manifest, error) ||
        read_whole(directory, EXPORT_ORDER, &restore.order, error))
        return -error->code;
    int err = open_index(&restore, directory);
    if (err)
        return fail(-err, error);
    *lineage = snapshot_reader_header(restore.index)->lineage;
    restore.pending = READER_INIT(restore.order.data, restore.order.size);

    AUTO_CLOSE int unlisted = blob_open(directory, EXPORT_UNLISTED, error);
    if (unlisted < 0 || layers_read_image(directory, image, config, restore_files, &restore, error) ||
        layers_read_archive(unlisted, restore_files, &restore, error))
        return -error->code;
    err = copy_index(&restore);
    return err ? fail(-err, error) : 0;
}
