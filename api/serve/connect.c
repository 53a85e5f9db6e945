#include "api/serve/connect.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>

#include "api/serve/failure.h"
#include "base/clock.h"
#include "base/options.h"

#define ENVELOPE_BYTES 5
#define DEFAULT_KEEPALIVE (90 * SECOND)

static void seal(struct buffer *out, size_t start, uint8_t flags)
{
    if (out->failed)
        return;
    uint32_t length = htonl((uint32_t)(out->size - start - ENVELOPE_BYTES));
    out->data[start] = (char)flags;
    memcpy(out->data + start + 1, &length, sizeof(length));
}

static void append_text(struct buffer *out, uint8_t flags, const char *text)
{
    size_t start = out->size;
    buffer_extend(out, ENVELOPE_BYTES);
    buffer_append(out, text, strlen(text));
    seal(out, start, flags);
}

struct json_writer *connect_open_message(struct connect_message *message, struct buffer *out)
{
    *message = (struct connect_message){.out = out, .start = out->size};
    buffer_extend(out, ENVELOPE_BYTES);
    message->writer = json_writer_start(out, false);
    json_open_object(&message->writer, NULL);
    return &message->writer;
}

void connect_close_message(struct connect_message *message, uint8_t flags)
{
    json_close_object(&message->writer);
    if (json_writer_finish(&message->writer))
        message->out->failed = true;
    seal(message->out, message->start, flags);
}

/* A header that is no such number counts as absent. */
static int64_t duration_header(const struct request *request, const char *name, int64_t unit)
{
    struct error ignored;
    int64_t count = cli_number(name, request_header(request, name), UINT32_MAX, &ignored);
    return MAX(count, 0) * unit;
}

int64_t connect_timeout(const struct request *request)
{
    return duration_header(request, "Connect-Timeout-Ms", MILLISECOND);
}

static int end_stream(struct request *request, int result, struct buffer *out)
{
    if (result < 0)
        failure_end_stream(request, out);
    else
        append_text(out, CONNECT_END_STREAM, "{}");
    return STREAM_END;
}

static int fill(struct request *request, struct buffer *out)
{
    int result = request->stream.produce(request, out);
    int64_t left = request->stream.deadline - clock_now();
    if (!result && left <= 0)
        result = error_set(&request->error, ETIMEDOUT, "the call's time is over");
    if (result)
        return end_stream(request, result, out);
    if (out->size)
        return 0;
    int err = request_wait(request, request->stream.source, POLLIN, MIN(left, request->stream.keepalive));
    if (err == -ETIMEDOUT && left > request->stream.keepalive)
        append_text(out, 0, request->stream.keepalive_text);
    return err == -ETIMEDOUT ? 0 : err;
}

int connect_reply_stream(struct request *request, int source, stream_filler *produce, const char *keepalive)
{
    request->stream.source = source;
    request->stream.produce = produce;
    request->stream.deadline = time_add(clock_now(), connect_timeout(request) ?: TIME_NEVER);
    request->stream.keepalive =
        duration_header(request, "Keepalive-Ping-Interval", SECOND) ?: DEFAULT_KEEPALIVE;
    request->stream.keepalive_text = keepalive;
    return request_reply_stream(request, MHD_HTTP_OK, CONNECT_STREAM_TYPE, MHD_SIZE_UNKNOWN, fill);
}

int connect_reply_empty(struct request *request)
{
    return request_reply(request, MHD_HTTP_OK, "application/json", "{}", 2);
}
