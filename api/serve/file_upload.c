/*
 * POST /files: one file as the body, or several as multipart/form-data, either perhaps in gzip. The bytes
 * pass through to the sandbox as they come. A file that does not arrive whole leaves the old one as it was.
 */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "api/serve/decode.h"
#include "api/serve/guest_files.h"
#include "base/memory.h"
#include "base/text.h"

#define FILE_MODE 0644
#define FORM_BUFFER_BYTES (64 * KIB)
#define METADATA_HEADER "X-Metadata-"
/* E2B's bounds. The second counts each key with METADATA_PREFIX. */
#define MAX_METADATA_KEY_BYTES 246
#define MAX_METADATA_BYTES 4096

struct upload {
    struct request *request;
    struct files_session *session;
    struct buffer metadata; /* keys and values, each with its NUL */
    size_t metadata_bytes;
    int err; /* of one of libmicrohttpd's callbacks */

    bool is_compressed, at_gzip_end;
    z_stream gzip;
    struct MHD_PostProcessor *form; /* NULL for a plain body */

    bool has_file, has_bytes;
    size_t files;
    char part[PATH_MAX]; /* the open file's name in the form */
    char path[PATH_MAX];
};

static void release(void *state)
{
    struct upload *upload = state;
    upload->err = -ECANCELED;
    MHD_destroy_post_processor(upload->form);
    inflateEnd(&upload->gzip);
    /* Unlike the end of the session, this waits until the file that is not whole is gone. */
    if (upload->has_file)
        files_close(upload->session);
    files_end(upload->session);
    buffer_free(&upload->metadata);
    memory_free(upload);
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

static enum MHD_Result take_metadata(void *context, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    struct upload *upload = context;
    if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0 || !value ||
        request_header(upload->request, name) != value) /* of two with one name, the first counts */
        return MHD_YES;
    const char *key = name + strlen(METADATA_HEADER);
    upload->metadata_bytes += strlen(METADATA_PREFIX) + strlen(key) + strlen(value);
    if (!*key || strlen(key) > MAX_METADATA_KEY_BYTES || !is_printable(key) || !is_printable(value) ||
        upload->metadata_bytes > MAX_METADATA_BYTES) {
        upload->err =
            error_set(&upload->request->error, EINVAL,
                      "%s: metadata is printable ASCII, with keys of 1 to %d bytes and %d bytes in all",
                      TEXT_SHOW(name), MAX_METADATA_KEY_BYTES, MAX_METADATA_BYTES);
        return MHD_NO;
    }
    for (; *key; key++)
        buffer_printf(&upload->metadata, "%c", tolower(*key));
    buffer_printf(&upload->metadata, "%c%s%c", '\0', value, '\0');
    return MHD_YES;
}

static int end_file(struct upload *upload)
{
    struct request *request = upload->request;
    struct json_writer *writer = &request->writer;
    if (!upload->has_file)
        return 0;
    upload->has_file = false;
    int err = files_commit_with_xattrs(upload->session, &upload->metadata, &request->error);
    if (err)
        return err;
    json_open_object(writer, NULL);
    json_put_string(writer, "path", upload->path);
    json_put_string(writer, "name", basename(upload->path));
    json_put_string(writer, "type", "file");
    guest_files_put_metadata(writer, READER_INIT(upload->metadata.data, upload->metadata.size));
    json_close_object(writer);
    return request->output.failed ? error_set(&request->error, E2BIG, "the form has too many files") : 0;
}

/* `part` is the file's name in a form, or NULL. The address's path comes before it. */
static int begin_file(struct upload *upload, const char *part)
{
    struct request *request = upload->request;
    const char *path = request_query(request, "path");
    if (path && *path && upload->files)
        return error_set(&request->error, EINVAL, "several files cannot be uploaded to the one path %s",
                         TEXT_SHOW(path));
    path = path && *path ? path : part;
    if (!path || !*path)
        return error_set(&request->error, EINVAL,
                         "the file has no path: give one in the address or in the form");
    int err = end_file(upload) ?: guest_files_resolve(request, upload->session, path, upload->path)
                  ?: files_create(upload->session, upload->path, FILE_MODE, FILES_PARENTS, &request->error);
    snprintf(upload->part, sizeof(upload->part), "%s", part ?: "");
    upload->files++;
    upload->has_file = !err;
    upload->has_bytes = false;
    return err;
}

/* A part's first call has the offset 0, and so has its second if the first had no bytes. */
static enum MHD_Result take_part(void *context, enum MHD_ValueKind kind, const char *field, const char *name,
                                 const char *type, const char *encoding, const char *data, uint64_t offset,
                                 size_t size)
{
    struct upload *upload = context;
    if (upload->err || !field || strcmp(field, "file") != 0)
        return upload->err ? MHD_NO : MHD_YES;
    if (!offset) {
        char part[PATH_MAX + 1];
        decode_form_file_name(name ?: "", part);
        if (!upload->has_file || upload->has_bytes || strcmp(part, upload->part) != 0)
            upload->err = begin_file(upload, part);
    }
    upload->has_bytes |= size > 0;
    upload->err = upload->err ?: files_write(upload->session, data, size, &upload->request->error);
    return upload->err ? MHD_NO : MHD_YES;
}

static int refuse_form(struct upload *upload)
{
    return error_set(&upload->request->error, EINVAL, "the multipart body is malformed or cut short");
}

static int take_plain(struct upload *upload, const char *data, size_t size)
{
    if (!upload->form)
        return files_write(upload->session, data, size, &upload->request->error);
    return !size || MHD_post_process(upload->form, data, size) == MHD_YES ? 0 : upload->err ?: refuse_form(upload);
}

static int refuse_gzip(struct upload *upload)
{
    return error_set(&upload->request->error, EINVAL, "the body's gzip data is damaged or cut short");
}

static int take_compressed(struct upload *upload, const char *data, size_t size)
{
    z_stream *gzip = &upload->gzip;
    gzip->next_in = (const Bytef *)data;
    gzip->avail_in = (uInt)size;
    for (bool is_full = false; gzip->avail_in || (is_full && !upload->at_gzip_end);) {
        char plain[64 * KIB];
        if (upload->at_gzip_end) /* and another member follows */
            inflateReset(gzip);
        gzip->next_out = (Bytef *)plain;
        gzip->avail_out = sizeof(plain);
        int result = inflate(gzip, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return refuse_gzip(upload);
        upload->at_gzip_end = result == Z_STREAM_END;
        is_full = !gzip->avail_out;
        int err = take_plain(upload, plain, sizeof(plain) - gzip->avail_out);
        if (err)
            return err;
    }
    return 0;
}

static int choose_decoders(struct upload *upload)
{
    struct request *request = upload->request;
    const char *encoding = request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING) ?: "identity";
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    upload->is_compressed = !strcasecmp(encoding, "gzip");
    if (!upload->is_compressed && strcasecmp(encoding, "identity") != 0)
        return error_set(&request->error, EINVAL, "the Content-Encoding %s is not supported; gzip is",
                         TEXT_SHOW(encoding));
    if (upload->is_compressed && inflateInit2(&upload->gzip, MAX_WBITS + 16) != Z_OK)
        return error_set(&request->error, ENOMEM, "out of memory");
    if (strncasecmp(type, "multipart/", strlen("multipart/")) != 0)
        return 0;
    upload->form = MHD_create_post_processor(request->connection, FORM_BUFFER_BYTES, take_part, upload);
    return upload->form
               ? 0
               : error_set(&request->error, EINVAL, "a form is multipart/form-data, with a boundary");
}

int file_upload_begin(struct request *request)
{
    struct upload *upload = request->state = memory_alloc(sizeof(*upload));
    if (!upload)
        return error_set(&request->error, ENOMEM, "out of memory");
    request->release = release;
    upload->request = request;
    upload->metadata = BUFFER_INIT(FILES_MAX_XATTR_BYTES);
    json_open_array(request_writer(request), NULL);
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, take_metadata, upload);
    int err = upload->err ?: choose_decoders(upload) ?: guest_files_begin(request, &upload->session);
    if (err)
        return err;
    /* Finding the home reads a file, which the session cannot do while it has another open. */
    files_user(upload->session);
    return upload->form ? 0 : begin_file(upload, NULL);
}

int file_upload_receive(struct request *request, const char *data, size_t size)
{
    struct upload *upload = request->state;
    return (upload->is_compressed ? take_compressed : take_plain)(upload, data, size);
}

int file_upload_end(struct request *request)
{
    struct upload *upload = request->state;
    if (upload->is_compressed && !upload->at_gzip_end)
        return refuse_gzip(upload);
    bool is_whole = MHD_destroy_post_processor(upload->form) == MHD_YES;
    upload->form = NULL;
    if (!is_whole)
        return upload->err ?: refuse_form(upload);
    if (!upload->files)
        return error_set(&request->error, EINVAL, "the form has no field named \"file\"");
    int err = end_file(upload);
    json_close_array(&request->writer);
    return err ?: request_reply_json(request, MHD_HTTP_OK);
}
