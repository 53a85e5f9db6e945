#include "rootfs-tools/tar_stream.h"

#include <archive.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"
#include "rootfs-tools/progress.h"

static ssize_t read_file(struct tar_stream *stream)
{
    ssize_t size = read(stream->fd, stream->chunk, sizeof(stream->chunk));
    if (size < 0) {
        archive_set_error(stream->decompressor, errno, "%s", strerror(errno));
        return -1;
    }
    digest_add(&stream->stored, stream->chunk, (size_t)size);
    progress_update(stream->bytes_read += (uint64_t)size);
    return size;
}

/* libarchive does not check gzip's checksum. zlib does, and passes on what is not gzip as it is. */
static ssize_t read_gzip(struct tar_stream *stream)
{
    int size = gzread(stream->gzip, stream->chunk, sizeof(stream->chunk)), code;
    gzerror(stream->gzip, &code);
    if (code == Z_OK) {
        off_t offset = gzoffset(stream->gzip);
        stream->bytes_read = offset < 0 ? stream->bytes_read + (uint64_t)size : (uint64_t)offset;
        progress_update(stream->bytes_read);
        return size;
    }
    const char *why = code == Z_BUF_ERROR ? "its end is missing" : "its compressed data is damaged";
    archive_set_error(stream->decompressor, EINVAL, "%s", code == Z_ERRNO ? strerror(errno) : why);
    return -1;
}

static la_ssize_t read_stored(struct archive *archive, void *context, const void **bytes)
{
    struct tar_stream *stream = context;
    *bytes = stream->chunk;
    if (stream->failed)
        return -1;
    ssize_t size = stream->gzip ? read_gzip(stream) : read_file(stream);
    stream->failed = size < 0;
    return size;
}

int tar_stream_result(const struct tar_stream *stream, struct error *error)
{
    if (!stream->failed)
        return 0;
    const char *why = archive_error_string(stream->decompressor);
    return error_set(error, EINVAL, "not a whole tar archive: %s", TEXT_SHOW(why ?: "it is damaged"));
}

int tar_stream_open(struct tar_stream *stream, int fd, const char *stored, const char *plain,
                    struct error *error)
{
    bool checked = *stored || *plain;
    *stream = (struct tar_stream){.fd = fd, .decompressor = archive_read_new()};
    if (!checked)
        stream->gzip = gzdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
    if (!stream->decompressor || (!checked && !stream->gzip))
        return error_set(error, ENOMEM, "out of memory");
    digest_start(&stream->stored, stored);
    digest_start(&stream->plain, plain);

    archive_read_support_filter_bzip2(stream->decompressor);
    archive_read_support_filter_gzip(stream->decompressor);
    archive_read_support_filter_xz(stream->decompressor);
    archive_read_support_filter_zstd(stream->decompressor);
    archive_read_support_format_empty(stream->decompressor);
    archive_read_support_format_raw(stream->decompressor);
    struct archive_entry *whole;
    int result = archive_read_open(stream->decompressor, stream, NULL, read_stored, NULL);
    if (result == ARCHIVE_OK)
        result = archive_read_next_header(stream->decompressor, &whole);
    stream->empty = result == ARCHIVE_EOF;
    stream->failed |= result != ARCHIVE_OK && !stream->empty;
    return tar_stream_result(stream, error);
}

void tar_stream_close(struct tar_stream *stream)
{
    archive_read_free(stream->decompressor);
    gzclose(stream->gzip);
}

ssize_t tar_stream_read(void *context, const void **bytes)
{
    struct tar_stream *stream = context;
    size_t size = 0;
    la_int64_t offset;
    if (!stream->empty && !stream->failed) {
        int result = archive_read_data_block(stream->decompressor, bytes, &size, &offset);
        stream->empty = result == ARCHIVE_EOF;
        stream->failed |= result != ARCHIVE_OK && !stream->empty;
    }
    if (stream->failed)
        return -EIO;
    digest_add(&stream->plain, *bytes, size);
    return (ssize_t)size;
}

int tar_stream_finish(struct tar_stream *stream, struct error *error)
{
    const void *bytes = NULL;
    while (tar_stream_read(stream, &bytes) > 0)
        continue;
    return tar_stream_result(stream, error);
}

bool tar_stream_stored_matches(struct tar_stream *stream)
{
    while (stream->stored.hash && stream->decompressor && read_file(stream) > 0)
        continue;
    return digest_matches(&stream->stored);
}
