#include "rootfs-tools/layers.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/text.h"
#include "rootfs-tools/progress.h"
#include "rootfs-tools/tar_stream.h"

static int read_stream(struct tar_stream *stream, layer_consumer *consume, void *context, struct error *error)
{
    CLEANUP(layer_reader_close) struct layer_reader reader = {0};
    int err = layer_reader_open(&reader, tar_stream_read, stream, error);
    reader.end_optional = stream->plain.hash;
    if (!err)
        err = consume(&reader, context, error);
    return err ? tar_stream_result(stream, error) ?: err : tar_stream_finish(stream, error);
}

static void start_progress(const char *step, int fd)
{
    struct stat status;
    progress_start(step, !fstat(fd, &status) && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0);
}

int layers_read_archive(int fd, layer_consumer *consume, void *context, struct error *error)
{
    CLEANUP(tar_stream_close) struct tar_stream stream;
    start_progress("archive", fd);
    int err = tar_stream_open(&stream, fd, "", "", error);
    if (!err && stream.empty)
        return error_set(error, EINVAL, "it is empty");
    return err ? err : read_stream(&stream, consume, context, error);
}

/* `diff_id` is the valid digest of the layer once decompressed. `step` is for the progress line. */
static int read_layer(int directory, const struct blob *layer, const char *diff_id, const char *step,
                      layer_consumer *consume, void *context, struct error *error)
{
    AUTO_CLOSE int fd = blob_open(directory, layer->path, error);
    if (fd < 0)
        return fd;
    CLEANUP(tar_stream_close) struct tar_stream stream;
    start_progress(step, fd);
    int err = tar_stream_open(&stream, fd, layer->digest, diff_id, error);
    if (!err && !stream.empty)
        err = read_stream(&stream, consume, context, error);
    /* Damage explains any other failure. */
    if (!tar_stream_stored_matches(&stream))
        return blob_mismatch(layer, error);
    if (!err && !digest_matches(&stream.plain))
        return error_set(error, EBADMSG, "%s does not match its diff id; save or copy the image again",
                         TEXT_SHOW(layer->path));
    return err;
}

int layers_read_image(int directory, const struct catalog_image *image, struct json config,
                      layer_consumer *consume, void *context, struct error *error)
{
    const struct blob *layers = (const struct blob *)image->layers.data;
    size_t count = image->layers.size / sizeof(*layers), done = 0;
    struct json diff_ids = json_member(json_member(config, "rootfs"), "diff_ids");
    if (json_count(diff_ids) != count)
        json_fail(diff_ids, "there are %zu, and the manifest has %zu layers", json_count(diff_ids), count);
    json_for_each (id, diff_ids, JSON_ARRAY)
        if (!digest_is_valid(json_string(id)))
            json_fail(id, "it is no sha256 or sha512 digest");
    if (json_result(config.document))
        return error_prefix(error, "the image's config");

    json_for_each (id, diff_ids, JSON_ARRAY) {
        char step[64];
        snprintf(step, sizeof(step), "layer %zu of %zu", done + 1, count);
        if (read_layer(directory, &layers[done++], json_string(id), step, consume, context, error))
            return error_prefix(error, "%s", step);
    }
    return 0;
}
