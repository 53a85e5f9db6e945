#include "proxy/http/inflater.h"

#include <zlib.h>

#include "base/memory.h"

/* With this added to the window's bits, zlib takes either a gzip or a zlib header. */
#define DETECT_HEADER 32

struct inflater {
    z_stream stream;
    struct buffer coded;
    bool in_member;
};

struct inflater *inflater_create(void)
{
    struct inflater *inflater = memory_alloc(sizeof(*inflater));
    if (inflater && inflateInit2(&inflater->stream, MAX_WBITS + DETECT_HEADER) == Z_OK) {
        inflater->coded = BUFFER_INIT(MIB);
        return inflater;
    }
    memory_free(inflater);
    return NULL;
}

void inflater_destroy(struct inflater *inflater)
{
    if (!inflater)
        return;
    inflateEnd(&inflater->stream);
    buffer_free(&inflater->coded);
    memory_free(inflater);
}

void inflater_feed(struct inflater *inflater, struct reader coded)
{
    buffer_truncate(&inflater->coded, 0);
    buffer_append(&inflater->coded, coded.data, coded.size);
    inflater->stream.next_in = (Bytef *)inflater->coded.data;
    inflater->stream.avail_in = (uInt)inflater->coded.size;
}

bool inflater_read(struct inflater *inflater, struct reader *piece)
{
    static Bytef room[32 * KIB];
    z_stream *stream = &inflater->stream;
    stream->next_out = room;
    stream->avail_out = sizeof(room);
    int result = Z_OK;
    /* A gzip file may consist of several members. */
    while (result == Z_OK && stream->avail_out && (stream->avail_in || inflater->in_member)) {
        result = inflate(stream, Z_SYNC_FLUSH);
        inflater->in_member = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            result = inflateReset(stream);
    }
    *piece = READER_INIT(room, sizeof(room) - stream->avail_out);
    return !inflater->coded.failed && (result == Z_OK || result == Z_BUF_ERROR);
}

bool inflater_is_complete(const struct inflater *inflater)
{
    return !inflater->in_member;
}
