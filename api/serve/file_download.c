/* GET /files: a file's bytes, or one range of them. They are never compressed. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve/decode.h"
#include "api/serve/guest_files.h"
#include "base/memory.h"

#define CHUNK_BYTES (256 * KIB)
#define BYTES_TYPE "application/octet-stream"

struct download {
    struct files_session *session;
    uint64_t at, end;
    bool has_size; /* otherwise it is read to its end, as a file in /proc has to be */
};

static void release(void *state)
{
    struct download *download = state;
    files_end(download->session);
    memory_free(download);
}

static int fill(struct request *request, struct buffer *out)
{
    struct download *download = request->state;
    size_t before = out->size, wanted = MIN(download->end - download->at, CHUNK_BYTES);
    char *room = buffer_extend(out, wanted);
    ssize_t size = room ? files_read(download->session, download->at, room, wanted, &request->error)
                        : error_set(&request->error, ENOMEM, "out of memory");
    if (size < 0)
        return (int)size;
    buffer_truncate(out, before + (size_t)size);
    download->at += (size_t)size;
    if ((size_t)size == wanted)
        return download->at == download->end ? STREAM_END : 0;
    return download->has_size ? error_set(&request->error, EIO, "the file has shrunk") : STREAM_END;
}

/* A signed address opens in a browser under the API's origin, where a guest's file must not run as a page. */
static int add_headers(struct request *request, const char *path)
{
    AUTO_BUFFER struct buffer disposition = BUFFER_INIT(KIB);
    buffer_printf(&disposition, "attachment; filename*=UTF-8''");
    for (const unsigned char *at = (const unsigned char *)basename(path); *at; at++)
        buffer_printf(&disposition, isalnum(*at) || strchr("-._", *at) ? "%c" : "%%%02X", *at);
    return request_add_header(request, MHD_HTTP_HEADER_CONTENT_DISPOSITION, buffer_text(&disposition))
               ?: request_add_header(request, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes")
               ?: request_add_header(request, "X-Content-Type-Options", "nosniff")
               ?: request_add_header(request, "Content-Security-Policy", "sandbox");
}

static int reply_with_range(struct request *request, const struct download *download, uint64_t size)
{
    char range[80];
    if (download->at >= download->end)
        return request_fail(request, MHD_HTTP_RANGE_NOT_SATISFIABLE, "the file has %" PRIu64 " bytes", size);
    snprintf(range, sizeof(range), "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, download->at, download->end - 1,
             size);
    return request_reply_stream(request, MHD_HTTP_PARTIAL_CONTENT, BYTES_TYPE, download->end - download->at,
                                fill)
               ?: request_add_header(request, MHD_HTTP_HEADER_CONTENT_RANGE, range);
}

/* A file that fits in one chunk is read before the reply starts, so that a failure gets its status. */
static int reply_with_whole(struct request *request, struct download *download, uint64_t size)
{
    if (size >= CHUNK_BYTES)
        return request_reply_stream(request, MHD_HTTP_OK, BYTES_TYPE, size, fill);
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(CHUNK_BYTES);
    *download = (struct download){download->session, .end = INT64_MAX};
    int result = fill(request, &bytes);
    download->at = 0;
    if (result == STREAM_END)
        return request_reply(request, MHD_HTTP_OK, BYTES_TYPE, buffer_text(&bytes), bytes.size);
    return result ?: request_reply_stream(request, MHD_HTTP_OK, BYTES_TYPE, MHD_SIZE_UNKNOWN, fill);
}

int file_download(struct request *request)
{
    struct download *download = request->state = memory_alloc(sizeof(*download));
    if (!download)
        return error_set(&request->error, ENOMEM, "out of memory");
    request->release = release;
    char path[PATH_MAX];
    struct files_status status;
    int err =
        guest_files_begin(request, &download->session)
            ?: guest_files_resolve(request, download->session, request_query(request, "path") ?: "", path);
    if (err)
        return err;
    if (files_open(download->session, path, &status, &request->error))
        return guest_files_not_found(&request->error);
    download->end = status.size;
    download->has_size = true;
    bool is_partial =
        status.size && !request_header(request, MHD_HTTP_HEADER_IF_RANGE) &&
        decode_range(request_header(request, MHD_HTTP_HEADER_RANGE), &download->at, &download->end);
    err = is_partial ? reply_with_range(request, download, status.size)
                     : reply_with_whole(request, download, status.size);
    return err ?: add_headers(request, path);
}
