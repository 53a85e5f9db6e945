/* csbx snapshot import, and the unpacking for --image. csbx has parsed the user's options and checked the
 * store. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/directory.h"
#include "base/fd.h"
#include "base/memory.h"
#include "rootfs-tools/commands.h"
#include "rootfs-tools/layer_applier.h"
#include "rootfs-tools/progress.h"
#include "rootfs-tools/snapshots/contents.h"
#include "rootfs-tools/snapshots/export_format.h"
#include "rootfs-tools/snapshots/image_tree.h"
#include "rootfs-tools/snapshots/restore.h"
#include "snapshot/image_settings.h"

/* An archive is read once, into this directory of the draft, since its files may come in any order. */
#define UNPACKED "archive"
#define MAX_ARCHIVE_ENTRIES 65536
/* Enough for an image of about three million files. */
#define MAX_MEMORY (4 * GIB)

struct import {
    int store, source;
    struct snapshot_draft draft;
    int unpacked, layout; /* the second is the first or the source */
    struct catalog catalog;
    const struct catalog_image *image;
    struct buffer config_text;
    struct image_settings config;
    const char *exported_name;      /* NULL unless the image has the name of an export */
    char digest[DIGEST_TEXT_BYTES]; /* of the config */
};

#define IMPORT_INIT \
    ((struct import){-1, -1, SNAPSHOT_DRAFT_INIT, -1, .config_text = BUFFER_INIT(JSON_MAX_BYTES)})

static void close_import(struct import *import)
{
    progress_clear();
    image_settings_free(&import->config);
    buffer_free(&import->config_text);
    catalog_free(&import->catalog);
    fd_close(&import->unpacked);
    snapshot_draft_close(&import->draft);
    fd_close(&import->source);
    fd_close(&import->store);
}

static int no_image(struct error *error)
{
    return error_set(
        error, EINVAL,
        "it is no OCI layout and no saved image; for a root's files, see csbx rootfs and --rootfs");
}

static int unpack_entries(struct layer_reader *reader, void *context, struct error *error)
{
    struct import *import = context;
    CLEANUP(layer_applier_free) struct layer_applier applier;
    struct layer_entry entry;
    int result;
    layer_applier_init(&applier, import->unpacked);
    for (size_t count = 0; (result = layer_reader_next(reader, &entry, error)) > 0; count++) {
        if (count == MAX_ARCHIVE_ENTRIES)
            return no_image(error);
        int err = snapshot_draft_reserve(&import->draft, MIN(entry.size, INT64_MAX) + SNAPSHOT_PAGE_BYTES);
        if (err)
            return snapshot_draft_fail(-err, error);
        entry.mode = entry.kind == LAYER_DIRECTORY ? S_IRWXU : S_IRUSR | S_IWUSR;
        if (layer_applier_add(&applier, reader, &entry, error))
            return -error->code;
    }
    return result;
}

static int open_layout(struct import *import, struct error *error)
{
    struct stat status;
    if (isatty(import->source))
        return error_set(error, EINVAL, "it is a terminal; pipe an archive in, or name one");
    import->layout = import->source;
    if (fstat(import->source, &status) || !S_ISDIR(status.st_mode)) {
        int draft = import->draft.directory;
        import->layout = import->unpacked =
            mkdirat(draft, UNPACKED, S_IRWXU) ? -errno : directory_open(draft, UNPACKED);
        if (import->unpacked < 0)
            return snapshot_draft_fail(-import->unpacked, error);
        if (layers_read_archive(import->source, unpack_entries, import, error))
            return -error->code;
    }
    return catalog_is_in(import->layout) ? 0 : no_image(error);
}

/* `choice` may be empty, and `how` says how a user gives one. */
static int find_image(struct import *import, const char *choice, const char *how, struct error *error)
{
    if (snapshot_draft_begin(&import->draft, import->store, error) || open_layout(import, error))
        return -error->code;
    if (catalog_read(&import->catalog, import->layout, error))
        return error->code == ENOENT && !import->catalog.documents ? no_image(error) : -error->code;
    import->image = catalog_choose(&import->catalog, *choice ? choice : NULL, NULL, how, error);
    if (!import->image || blob_read(import->layout, &import->image->config, &import->config_text, error))
        return -error->code;
    if (!strncmp(import->image->name, EXPORT_REPOSITORY, strlen(EXPORT_REPOSITORY)))
        import->exported_name = import->image->name + strlen(EXPORT_REPOSITORY);
    const struct buffer *text = &import->config_text;
    struct digest_check digest = digest_start_sha256();
    digest_add(&digest, text->data, text->size);
    digest_finish(&digest, import->digest);
    if (strlen(buffer_text(text)) != text->size)
        return error_set(error, EINVAL, "the image's config has a NUL byte");
    return image_settings_parse(&import->config, buffer_text(text), error);
}

static int flatten(struct import *import, struct snapshot_writer *writer, struct error *error)
{
    manifest_add(&import->draft.manifest, MANIFEST_ROOT, MANIFEST_ROOT_IMAGE, import->digest);
    manifest_add(&import->draft.manifest, MANIFEST_IMAGE_CONFIG, import->config_text.data, "");
    CLEANUP(image_tree_free) struct image_tree tree;
    return image_tree_init(&tree, &import->draft, writer, error)
               ?: layers_read_image(import->layout, import->image, json_root(&import->config.document),
                                    image_tree_add_layer, &tree, error)
               ?: image_tree_write(&tree, error);
}

static int fill_draft(struct import *import, bool is_export, struct error *error)
{
    struct snapshot_lineage lineage;
    AUTO_SNAPSHOT_WRITER struct snapshot_writer *writer = snapshot_writer_create(import->draft.directory);
    if (!writer)
        return error_set(error, ENOMEM, "out of memory");
    if (is_export ? restore_export(import->layout, import->image, json_root(&import->config.document),
                                   &import->draft, writer, &lineage, error)
                  : flatten(import, writer, error))
        return -error->code;
    int err = import->unpacked < 0 ? 0 : directory_remove(import->draft.directory, UNPACKED);
    if (!err)
        err = snapshot_writer_finish(writer, is_export ? &lineage : NULL, &(struct snapshot_header){0});
    return err ? contents_fail(-err, error) : 0;
}

static int open_ends(struct import *import, const char *store, const char *file, struct error *error)
{
    memory_set_budget(MAX_MEMORY);
    signal(SIGXFSZ, SIG_IGN);
    umask(S_IRWXG | S_IRWXO);
    import->store = open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (import->store < 0)
        return error_system(error, errno, "the store %s", store);
    import->source = strcmp(file, "-") != 0 ? open(file, O_RDONLY | O_NOCTTY | O_CLOEXEC)
                                            : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return import->source < 0 ? error_system(error, errno, "%s", file) : 0;
}

static int unpack_image(struct import *import, const char *store, const char *choice, struct error *error)
{
    if (open_ends(import, store, "-", error) || find_image(import, choice, "--image PATH:NAME", error))
        return -error->code;
    /* The config has the digest of each layer, so its own stands for all the files. */
    if (snapshot_draft_check_free(import->store, import->digest, error))
        return 0;
    if (fill_draft(import, false, error))
        return -error->code;
    int err = snapshot_draft_commit(&import->draft, import->digest, false, error);
    return err == -EEXIST ? 0 : err;
}

/* unpack-image STORE CHOICE: reads standard input, and prints the image's name or else the error. */
int archive_unpack_image(int argc, char **argv, struct error *error)
{
    if (argc != 3)
        return archive_refuse_use(error);
    CLEANUP(close_import) struct import import = IMPORT_INIT;
    int err = unpack_image(&import, argv[1], argv[2], error);
    return dprintf(STDOUT_FILENO, "%s", err ? error->text : import.digest) < 0 || err;
}

static int check_name(const struct import *import, const char *name, struct error *error)
{
    return stored_check_name(name, error) ?: snapshot_draft_check_free(import->store, name, error);
}

/* import-snapshot STORE FILE CHOICE [NAME] */
int archive_import_snapshot(int argc, char **argv, struct error *error)
{
    if (argc != 4 && argc != 5)
        return archive_refuse_use(error);
    CLEANUP(close_import) struct import import = IMPORT_INIT;
    const char *name = argv[4], *source = strcmp(argv[2], "-") != 0 ? argv[2] : "standard input";
    if (open_ends(&import, argv[1], argv[2], error) || (name && check_name(&import, name, error)))
        return -error->code;
    if (find_image(&import, argv[3], "--image", error))
        return error_prefix(error, "%s", source);
    if (!name) {
        name = import.exported_name;
        if (!name)
            return error_set(error, EINVAL, "%s is an image and no export, so give the snapshot a NAME",
                             source);
        if (check_name(&import, name, error))
            return -error->code;
    }
    if (fill_draft(&import, blob_exists(import.layout, EXPORT_MANIFEST), error))
        return error_prefix(error, "%s", source);
    return snapshot_draft_commit(&import.draft, name, false, error);
}
