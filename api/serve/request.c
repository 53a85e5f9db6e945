#include "api/serve/request.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/serve/clients.h"
#include "base/clock.h"

#define STREAM_BLOCK_BYTES (128 * KIB)

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

int request_fail(struct request *request, unsigned status, const char *format, ...)
{
    char text[sizeof(request->error.text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    request->status = status;
    return error_set(&request->error, EINVAL, "%s", text);
}

int request_wait(const struct request *request, int fd, short events, int64_t timeout)
{
    struct pollfd sources[] = {{client_socket(request->client), POLLRDHUP, 0}, {fd, events, 0}};
    struct timespec limit = time_to_timespec(MAX(timeout, 0));
    int ready = TEMP_FAILURE_RETRY(ppoll(sources, 2, timeout == TIME_NEVER ? NULL : &limit, NULL));
    return ready < 0 || sources[0].revents ? -ECONNRESET : ready ? 0 : -ETIMEDOUT;
}

bool request_is_abandoned(const struct request *request)
{
    return request_wait(request, -1, 0, 0) == -ECONNRESET;
}

struct json_writer *request_writer(struct request *request)
{
    if (request->writer.out)
        json_writer_finish(&request->writer);
    buffer_truncate(&request->output, 0);
    request->writer = json_writer_start(&request->output, false);
    return &request->writer;
}

static int set_response(struct request *request, unsigned status, const char *type,
                        struct MHD_Response *response)
{
    if (!response)
        return error_set(&request->error, ENOMEM, "out of memory");
    if (request->response)
        MHD_destroy_response(request->response);
    request->response = response;
    request->status = status;
    return type ? request_add_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type) : 0;
}

int request_reply_json(struct request *request, unsigned status)
{
    int err = json_writer_finish(&request->writer);
    request->writer.out = NULL;
    if (err)
        return error_set(&request->error, E2BIG, "the reply would exceed %lu MiB; ask for less",
                         MAX_REPLY_BYTES / MIB);
    return request_reply(request, status, "application/json", request->output.data, request->output.size);
}

int request_reply(struct request *request, unsigned status, const char *type, const void *data, size_t size)
{
    return set_response(request, status, type,
                        MHD_create_response_from_buffer(size, (void *)data, MHD_RESPMEM_MUST_COPY));
}

static ssize_t read_stream(void *context, uint64_t position, char *data, size_t room)
{
    struct request *request = context;
    struct buffer *output = &request->output;
    client_set_phase(request->client, CLIENT_SERVED);
    int result = 0;
    while (result >= 0 && request->stream.sent == output->size && !request->stream.ended) {
        buffer_truncate(output, request->stream.sent = 0);
        result = request->stream.fill(request, output);
        result = output->failed ? -ENOMEM : result;
        request->stream.ended = result == STREAM_END;
    }
    client_set_phase(request->client, CLIENT_STREAMING);
    size_t size = MIN(room, output->size - request->stream.sent);
    if (result < 0 || !size)
        return result < 0 ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(data, output->data + request->stream.sent, size);
    request->stream.sent += size;
    return (ssize_t)size;
}

int request_reply_stream(struct request *request, unsigned status, const char *type, uint64_t size,
                         stream_filler *fill)
{
    size_t block = size == MHD_SIZE_UNKNOWN ? 4 * KIB : STREAM_BLOCK_BYTES; /* chunks bypass the block */
    buffer_truncate(&request->output, 0);
    request->stream.fill = fill;
    return set_response(request, status, type,
                        MHD_create_response_from_callback(size, block, read_stream, request, NULL));
}

int request_add_header(struct request *request, const char *name, const char *value)
{
    if (MHD_add_response_header(request->response, name, value) == MHD_YES)
        return 0;
    return error_set(&request->error, EPROTO, "cannot send the header %s", name);
}
