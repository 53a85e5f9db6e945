#include "rootfs-tools/catalog.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Indexes can name one another, so their number bounds both the time and the depth. */
#define MAX_DOCUMENTS 1024
#define MAX_IMAGES 1024
#define MAX_LAYERS 256

bool catalog_is_in(int directory)
{
    if (blob_exists(directory, "bin") || blob_exists(directory, "etc") || blob_exists(directory, "usr"))
        return false;
    return blob_exists(directory, "oci-layout") || blob_exists(directory, "manifest.json") ||
           blob_exists(directory, "repositories") || blob_exists(directory, "blobs/sha256");
}

static int parse(struct catalog *catalog, const struct blob *blob, struct json_document *document,
                 struct error *error)
{
    if (++catalog->documents > MAX_DOCUMENTS)
        return error_set(error, E2BIG, "it has over %d manifests and configs; save fewer images together",
                         MAX_DOCUMENTS);
    return blob_parse(catalog->directory, blob, document, error);
}

static int result_of(const struct json_document *document, const struct blob *blob)
{
    return json_result(document) ? error_prefix(document->error, "%s", TEXT_SHOW(blob->path)) : 0;
}

/* In a docker-dir, which is `flat`, a blob is at the top under its bare digits. */
static struct blob blob_described(struct json descriptor, bool flat)
{
    struct blob blob = {0};
    struct json digest = json_require(json_member(descriptor, "digest"));
    const char *text = json_string(digest), *digits = strchr(text, ':');
    if (!digest_is_valid(text)) {
        json_fail(digest, "\"%s\" is no sha256 or sha512 digest", TEXT_SHOW(text));
        return blob;
    }
    snprintf(blob.digest, sizeof(blob.digest), "%s", text);
    if (flat)
        snprintf(blob.path, sizeof(blob.path), "%s", digits + 1);
    else
        snprintf(blob.path, sizeof(blob.path), "blobs/%.*s/%s", (int)(digits - text), text, digits + 1);
    return blob;
}

/* Docker's list has paths alone. A config's ends in its digits, perhaps followed by ".json". */
static struct blob blob_named(struct json path, bool is_config)
{
    struct blob blob = {0};
    if (snprintf(blob.path, sizeof(blob.path), "%s", json_string(json_require(path))) >=
        (int)sizeof(blob.path))
        json_fail(path, "it is too long");
    const char *name = basename(blob.path), *digits = strchr(name, ':') ? strchr(name, ':') + 1 : name;
    snprintf(blob.digest, sizeof(blob.digest), "sha256:%.*s", (int)strcspn(digits, "."), digits);
    if (!is_config || !digest_is_valid(blob.digest))
        blob.digest[0] = '\0';
    return blob;
}

/* Returns NULL once the document has failed. */
static struct catalog_image *add_image(struct catalog *catalog, const char *name, struct blob config,
                                       struct json layers)
{
    if (json_count(layers) > MAX_LAYERS)
        json_fail(layers, "there are over %d", MAX_LAYERS);
    struct catalog_image *image = buffer_extend(&catalog->images, sizeof(*image));
    if (!image)
        json_fail(layers, "there are over %d images; save fewer together", MAX_IMAGES);
    if (!image || json_result(layers.document))
        return NULL;
    snprintf(image->name, sizeof(image->name), "%s", name);
    image->config = config;
    image->layers = BUFFER_INIT(MAX_LAYERS * sizeof(struct blob));
    return image;
}

static void add_layer(struct catalog_image *image, struct json layer, struct blob blob)
{
    buffer_append(&image->layers, &blob, sizeof(blob));
    if (image->layers.failed)
        json_fail_memory(layer.document);
}

static void add_manifest(struct catalog *catalog, struct json manifest, const char *name, bool flat)
{
    struct json config = json_require(json_member(manifest, "config")),
                layers = json_member(manifest, "layers");
    const char *type = json_string(json_member(config, "mediaType"));
    /* Signatures, charts and other artifacts have manifests too. */
    if (*type && !strstr(type, ".image."))
        return;
    struct catalog_image *image = add_image(catalog, name, blob_described(config, flat), layers);
    if (image)
        json_for_each (layer, layers, JSON_ARRAY)
            add_layer(image, layer, blob_described(layer, flat));
}

static void add_docker_image(struct catalog *catalog, struct json item, const char *name)
{
    struct json layers = json_member(item, "Layers");
    struct catalog_image *image =
        add_image(catalog, name, blob_named(json_member(item, "Config"), true), layers);
    if (image)
        json_for_each (layer, layers, JSON_ARRAY)
            add_layer(image, layer, blob_named(layer, false));
}

static int read_docker(struct catalog *catalog, struct error *error)
{
    const struct blob blob = {.path = "manifest.json"};
    CLEANUP(json_free) struct json_document document = {0};
    if (parse(catalog, &blob, &document, error))
        return -error->code;
    struct json root = json_root(&document);
    if (json_is(root, JSON_OBJECT)) {
        add_manifest(catalog, root, "", true);
        return result_of(&document, &blob);
    }
    json_for_each (item, root, JSON_ARRAY) {
        struct json tags = json_member(item, "RepoTags");
        if (!json_count(tags))
            add_docker_image(catalog, item, "");
        json_for_each (tag, tags, JSON_ARRAY)
            add_docker_image(catalog, item, json_string(tag));
    }
    return result_of(&document, &blob);
}

static const char *name_in(struct json descriptor)
{
    struct json annotations = json_member(descriptor, "annotations");
    /* Where there are both, the second is only the tag. */
    const char *name = json_string(json_member(annotations, "io.containerd.image.name"));
    return *name ? name : json_string(json_member(annotations, "org.opencontainers.image.ref.name"));
}

/* An index or a manifest. `name` is NULL for the top one. */
// NOLINTNEXTLINE(misc-no-recursion): see MAX_DOCUMENTS
static int read_oci(struct catalog *catalog, const struct blob *blob, const char *name, struct error *error)
{
    CLEANUP(json_free) struct json_document document = {0};
    if (parse(catalog, blob, &document, error))
        return -error->code;
    struct json root = json_root(&document);
    if (name && json_present(json_member(root, "config")))
        add_manifest(catalog, root, name, false);
    json_for_each (descriptor, json_member(root, "manifests"), JSON_ARRAY) {
        struct blob child = blob_described(descriptor, false);
        const char *child_name = name ?: name_in(descriptor);
        const char *system = json_string(json_member(json_member(descriptor, "platform"), "os"));
        /*
         * Attestations are for the system "unknown". An image's index also lists platforms that were not
         * saved.
         */
        if (json_result(&document) || !strcmp(system, "unknown") ||
            (name && !blob_exists(catalog->directory, child.path)))
            continue;
        if (read_oci(catalog, &child, child_name, error))
            return -error->code;
    }
    return result_of(&document, blob);
}

static int read_platform(struct catalog *catalog, struct catalog_image *image, struct error *error)
{
    CLEANUP(json_free) struct json_document document = {0};
    if (parse(catalog, &image->config, &document, error))
        return -error->code;
    struct json root = json_root(&document);
    const char *system = json_string(json_member(root, "os"));
    const char *architecture = json_string(json_member(root, "architecture"));
    const char *variant = json_string(json_member(root, "variant"));
    if (*architecture)
        snprintf(image->platform, sizeof(image->platform), "%s/%s%s%s", *system ? system : "linux",
                 architecture, *variant ? "/" : "", variant);
    return result_of(&document, &image->config);
}

int catalog_read(struct catalog *catalog, int directory, struct error *error)
{
    *catalog = (struct catalog){.directory = directory,
                                .images = BUFFER_INIT(MAX_IMAGES * sizeof(struct catalog_image))};
    int err = 0;
    if (blob_exists(directory, "index.json"))
        err = read_oci(catalog, &(struct blob){.path = "index.json"}, NULL, error);
    if (!err && !catalog->images.size && blob_exists(directory, "manifest.json"))
        err = read_docker(catalog, error);
    if (err)
        return err;
    if (!catalog->images.size)
        return error_set(
            error, ENOENT,
            "no index.json or manifest.json in it names an image; for a tar of a root, give --plain");
    catalog_for_each (image, catalog)
        if (read_platform(catalog, image, error))
            return -error->code;
    return 0;
}

void catalog_free(struct catalog *catalog)
{
    catalog_for_each (image, catalog)
        buffer_free(&image->layers);
    buffer_free(&catalog->images);
}
