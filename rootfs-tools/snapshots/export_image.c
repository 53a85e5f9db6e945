#include "rootfs-tools/snapshots/export_image.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/tar.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "oci/json_copy.h"
#include "rootfs-tools/snapshots/export_format.h"
#include "rootfs-tools/snapshots/export_layer.h"
#include "snapshot/image_settings.h"

#define MEDIA "application/vnd.oci.image."

struct descriptor {
    char digest[DIGEST_TEXT_BYTES];
    char path[sizeof("blobs/") + DIGEST_TEXT_BYTES];
    uint64_t size;
};

static struct descriptor describe(struct output *measured)
{
    struct descriptor blob = {.size = measured->size};
    digest_finish(&measured->digest, blob.digest);
    snprintf(blob.path, sizeof(blob.path), "blobs/%s", blob.digest);
    *strchr(blob.path, ':') = '/';
    return blob;
}

static void begin_member(struct output *archive, char type, const char *path, uint64_t size)
{
    AUTO_BUFFER struct buffer header = BUFFER_INIT(MIB), pax = BUFFER_INIT(MIB);
    tar_append_header(
        &header, (struct tar_entry){type, path, .mode = type == DIRTYPE ? 0755 : 0644, .size = size}, &pax);
    output_write(archive, header.data, header.size);
    archive->failure = archive->failure ?: header.failed ? -ENOMEM : 0;
}

static void add_member(struct output *archive, const char *path, const struct buffer *contents)
{
    begin_member(archive, REGTYPE, path, contents->size);
    output_write(archive, contents->data, contents->size);
    output_align(archive);
    archive->failure = archive->failure ?: contents->failed ? -ENOMEM : 0;
}

/* Ends the document and adds it at `path`, or with NULL as a blob. Empties the writer's buffer. */
static struct descriptor add_document(struct output *archive, const char *path, struct json_writer *writer)
{
    struct buffer *text = writer->out;
    text->failed |= json_writer_finish(writer) != 0;
    struct output measured = output_to(-1);
    output_write(&measured, text->data, text->size);
    struct descriptor blob = describe(&measured);
    add_member(archive, path ?: blob.path, text);
    buffer_truncate(text, 0);
    return blob;
}

/* Opens an object, which the caller closes. */
static void put_descriptor(struct json_writer *writer, const char *key, const char *type,
                           const struct descriptor *blob)
{
    json_open_object(writer, key);
    json_put_string(writer, "mediaType", type);
    json_put_string(writer, "digest", blob->digest);
    json_put_unsigned(writer, "size", blob->size);
}

/* The image's own settings, with those that the sandbox had in their place. */
static void put_settings(struct json_writer *writer, const struct buffer *manifest, struct json settings)
{
    const char *user = manifest_find(manifest, MANIFEST_USER).value;
    const char *workdir = manifest_find(manifest, MANIFEST_WORKDIR).value;
    json_open_object(writer, "config");
    json_for_each (member, settings, JSON_OBJECT)
        if ((!*user || strcmp(json_key(member), "User") != 0) &&
            (!*workdir || strcmp(json_key(member), "WorkingDir") != 0))
            json_put_copy(writer, json_key(member), member, NULL, NULL);
    if (*user)
        json_put_string(writer, "User", user);
    if (*workdir)
        json_put_string(writer, "WorkingDir", workdir);
    json_close_object(writer);
}

static struct descriptor add_config(struct output *archive, const struct buffer *manifest,
                                    struct json settings, const struct descriptor *layer)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    struct timestamp created = timestamp_format((int64_t)manifest_number(manifest, MANIFEST_CREATED), true);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_string(&writer, "created", created.text);
    json_put_string(&writer, "architecture", "amd64");
    json_put_string(&writer, "os", "linux");
    put_settings(&writer, manifest, settings);
    json_open_object(&writer, "rootfs");
    json_put_string(&writer, "type", "layers");
    json_put_strings(&writer, "diff_ids", (const char *[]){layer->digest}, 1);
    json_close_object(&writer);
    json_open_array(&writer, "history");
    json_open_object(&writer, NULL);
    json_put_string(&writer, "created", created.text);
    json_put_string(&writer, "created_by", "csbx snapshot export");
    json_close_object(&writer);
    json_close_array(&writer);
    json_close_object(&writer);
    return add_document(archive, NULL, &writer);
}

static struct descriptor add_manifest(struct output *archive, const struct descriptor *config,
                                      const struct descriptor *layer)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "schemaVersion", 2);
    json_put_string(&writer, "mediaType", MEDIA "manifest.v1+json");
    put_descriptor(&writer, "config", MEDIA "config.v1+json", config);
    json_close_object(&writer);
    json_open_array(&writer, "layers");
    put_descriptor(&writer, NULL, MEDIA "layer.v1.tar", layer);
    json_close_object(&writer);
    json_close_array(&writer);
    json_close_object(&writer);
    return add_document(archive, NULL, &writer);
}

static void add_index(struct output *archive, const char *reference, const struct descriptor *manifest)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "schemaVersion", 2);
    json_open_array(&writer, "manifests");
    put_descriptor(&writer, NULL, MEDIA "manifest.v1+json", manifest);
    json_open_object(&writer, "annotations");
    json_put_string(&writer, "io.containerd.image.name", reference);
    json_put_string(&writer, "org.opencontainers.image.ref.name", reference);
    json_close_object(&writer);
    json_close_object(&writer);
    json_close_array(&writer);
    json_close_object(&writer);
    add_document(archive, "index.json", &writer);
    buffer_printf(&text, "{\"imageLayoutVersion\": \"1.0.0\"}\n");
    add_member(archive, "oci-layout", &text);
}

/* Docker reads this list instead, unless it keeps its images in containerd. */
static void add_docker_list(struct output *archive, const char *reference, const struct descriptor *config,
                            const struct descriptor *layer)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text, "[{\"Config\": \"%s\", \"RepoTags\": [\"%s\"], \"Layers\": [\"%s\"]}]\n",
                  config->path, reference, layer->path);
    add_member(archive, "manifest.json", &text);
}

static int add_own_files(struct output *archive, const struct stored_snapshot *snapshot,
                         struct export_layer *layer, uint64_t unlisted_bytes)
{
    begin_member(archive, DIRTYPE, EXPORT_DIRECTORY "/", 0);
    begin_member(archive, REGTYPE, EXPORT_UNLISTED, unlisted_bytes);
    int err = export_layer_write_unlisted(layer, archive);
    if (err)
        return err;
    add_member(archive, EXPORT_ORDER, &layer->order);
    add_member(archive, EXPORT_MANIFEST, &snapshot->manifest);
    AUTO_BUFFER struct buffer index =
        BUFFER_INIT(snapshot_layout_of(snapshot_reader_header(snapshot->reader)).end + 1);
    AUTO_CLOSE int fd =
        openat(snapshot_reader_directory(snapshot->reader), SNAPSHOT_INDEX_NAME, O_RDONLY | O_CLOEXEC);
    err = fd < 0 ? -errno : buffer_read_fd(&index, fd);
    add_member(archive, EXPORT_DIRECTORY "/" SNAPSHOT_INDEX_NAME, &index);
    return err;
}

static int write_archive(struct output *archive, const struct stored_snapshot *snapshot, const char *name,
                         struct json settings, struct export_layer *layer)
{
    struct output measured = output_to(-1), unlisted = output_to(-1);
    int err = export_layer_write(layer, &measured) ?: export_layer_write_unlisted(layer, &unlisted);
    if (err)
        return err;
    char reference[sizeof(EXPORT_REPOSITORY) + STORED_NAME_BYTES];
    snprintf(reference, sizeof(reference), EXPORT_REPOSITORY "%s",
             stored_is_image_name(name) ? name + strlen(STORED_IMAGE_PREFIX) : name);
    begin_member(archive, DIRTYPE, "blobs/", 0);
    begin_member(archive, DIRTYPE, "blobs/sha256/", 0);
    struct descriptor blob = describe(&measured),
                      config = add_config(archive, &snapshot->manifest, settings, &blob);
    struct descriptor manifest = add_manifest(archive, &config, &blob);
    add_index(archive, reference, &manifest);
    add_docker_list(archive, reference, &config, &blob);
    begin_member(archive, REGTYPE, blob.path, blob.size);
    return export_layer_write(layer, archive) ?: add_own_files(archive, snapshot, layer, unlisted.size) ?: output_end_tar(archive);
}

static void warn_of_gaps(const struct buffer *manifest, const struct export_layer *layer)
{
    if (!manifest_root_is(manifest, MANIFEST_ROOT_IMAGE))
        log_warning(
            "the snapshot lies on the host's files, so the image has only what differs from them, and "
            "does not run by itself");
    else if (manifest_find(manifest, MANIFEST_COW).key)
        log_warning("of the snapshot's --cow folders, the image has only what differs from the host's");
    if (layer->omitted)
        log_warning(
            "the image lacks %zu name%s, such as %s, that a layer cannot hold or whose contents are the "
            "host's; csbx snapshot import restores all",
            layer->omitted, layer->omitted == 1 ? "" : "s", TEXT_SHOW(layer->first_omitted));
}

int export_image_write(const struct stored_snapshot *snapshot, const char *name, int fd, const char *target,
                       struct error *error)
{
    CLEANUP(image_settings_free) struct image_settings image = {0};
    const char *config = manifest_find(&snapshot->manifest, MANIFEST_IMAGE_CONFIG).value;
    if (image_settings_parse(&image, *config ? config : "{}", error))
        return -error->code;
    CLEANUP(output_free) struct output archive = output_to(fd);
    CLEANUP(export_layer_free) struct export_layer layer;
    int err = export_layer_init(&layer, snapshot->reader)
                  ?: write_archive(&archive, snapshot, name,
                                   json_member(json_root(&image.document), "config"), &layer);
    if (archive.failure)
        return error_system(error, -archive.failure, "cannot write %s", target);
    if (err)
        return stored_fail(name, -err, error);
    warn_of_gaps(&snapshot->manifest, &layer);
    return 0;
}
