#include "sentry/net/tcpip/tcp_segment.h"

#define OPTION_END 0
#define OPTION_PAD 1
#define OPTION_MSS 2
#define OPTION_SCALE 3
#define OPTION_SACK_PERMITTED 4
#define OPTION_SACK 5
#define OPTION_TIMESTAMP 8
#define OPTION_WORDS 10

/* A header and its options as they are being written, a word at a time. */
struct header_writer {
    struct tcp_header header;
    uint32_t words[OPTION_WORDS];
    size_t count;
};

/* An option of the wrong size is ignored, like one that is unknown. */
static void parse_option(uint8_t kind, struct reader value, struct tcp_segment *segment)
{
    if (kind == OPTION_TIMESTAMP && value.size == 8) {
        segment->has_timestamp = true;
        segment->timestamp = reader_be32(&value);
        segment->timestamp_echo = reader_be32(&value);
    } else if (kind == OPTION_SACK && value.size % 8 == 0) {
        while (value.size && segment->sack_count < TCP_SACK_BLOCKS) {
            struct range *block = &segment->sacks[segment->sack_count++];
            block->start = reader_be32(&value);
            block->end = reader_be32(&value);
        }
    } else if (kind == OPTION_MSS && value.size == 2) {
        segment->offer.mss = reader_be16(&value);
    } else if (kind == OPTION_SCALE && value.size == 1) {
        uint8_t scale = reader_u8(&value);
        segment->offer.scaling = true;
        segment->offer.scale = MIN(scale, TCP_MAX_SCALE);
    } else if (kind == OPTION_SACK_PERMITTED && value.size == 0) {
        segment->offer.sack = true;
    }
}

static bool parse_options(struct reader options, struct tcp_segment *segment)
{
    while (options.size) {
        uint8_t kind = reader_u8(&options);
        if (kind == OPTION_END)
            break;
        if (kind == OPTION_PAD)
            continue;
        size_t size = reader_u8(&options);
        if (size < 2 || size - 2 > options.size)
            return false;
        parse_option(kind, reader_split(&options, size - 2), segment);
    }
    return !options.failed;
}

bool tcp_segment_parse(const struct ip_packet *packet, struct tcp_segment *out)
{
    struct reader reader = packet->payload;
    struct tcp_header header;
    reader_copy(&reader, &header, sizeof(header));
    size_t header_size = (size_t)(header.length >> 4) * 4;
    if (header_size < sizeof(header) || !header.source || !header.destination)
        return false;
    struct reader options = reader_split(&reader, header_size - sizeof(header));
    *out = (struct tcp_segment){
        .local = {packet->destination, be16toh(header.destination)},
        .remote = {packet->source, be16toh(header.source)},
        .sequence = be32toh(header.sequence),
        .acknowledgement = be32toh(header.acknowledgement),
        .flags = header.flags,
        .window = be16toh(header.window),
        .payload = {{(void *)reader.data, reader.size}},
    };
    bool opens_and_ends = header.flags & SEGMENT_SYN && header.flags & (SEGMENT_FIN | SEGMENT_RST);
    return !opens_and_ends && parse_options(options, out);
}

static void put_word(struct header_writer *writer, uint32_t word)
{
    writer->words[writer->count++] = htobe32(word);
}

/* The kind and length of an option whose value is whole words, padded in front to a word. */
static void put_option(struct header_writer *writer, uint8_t kind, size_t words)
{
    put_word(writer, OPTION_PAD << 24 | OPTION_PAD << 16 | (uint32_t)kind << 8 | (uint32_t)(2 + 4 * words));
}

static void put_options(struct header_writer *writer, const struct tcp_segment *segment)
{
    if (segment->offer.mss)
        put_word(writer, OPTION_MSS << 24 | 4 << 16 | segment->offer.mss);
    if (segment->offer.scaling)
        put_word(writer, OPTION_PAD << 24 | OPTION_SCALE << 16 | 3 << 8 | segment->offer.scale);
    if (segment->offer.sack)
        put_option(writer, OPTION_SACK_PERMITTED, 0);
    if (segment->has_timestamp) {
        put_option(writer, OPTION_TIMESTAMP, 2);
        put_word(writer, segment->timestamp);
        put_word(writer, segment->timestamp_echo);
    }
    size_t blocks = MIN(segment->sack_count, (OPTION_WORDS - writer->count - 1) / 2);
    if (blocks)
        put_option(writer, OPTION_SACK, 2 * blocks);
    for (size_t i = 0; i < blocks; i++) {
        put_word(writer, (uint32_t)segment->sacks[i].start);
        put_word(writer, (uint32_t)segment->sacks[i].end);
    }
}

void tcp_segment_send(struct tcpip *stack, const struct tcp_segment *segment,
                      const struct tcpip_options *options)
{
    struct header_writer writer = {.header = {.source = htobe16(segment->local.port),
                                              .destination = htobe16(segment->remote.port),
                                              .sequence = htobe32((uint32_t)segment->sequence),
                                              .acknowledgement = htobe32((uint32_t)segment->acknowledgement),
                                              .flags = segment->flags,
                                              .window = htobe16(segment->window)}};
    put_options(&writer, segment);
    size_t size = sizeof(writer.header) + 4 * writer.count;
    writer.header.length = (uint8_t)(size / 4 << 4);
    stack->counters.segments_out++;
    stack->counters.resets_out += !!(segment->flags & SEGMENT_RST);
    struct ip_message message = {
        .source = segment->local.address,
        .destination = segment->remote.address,
        .protocol = IPPROTO_TCP,
        .ttl = options->ttl,
        .tos = options->tos,
        .spans = {{&writer, size}, segment->payload[0], segment->payload[1]},
        .checksum_offset = offsetof(struct tcp_header, checksum),
        .segment_size = tcp_segment_data_size(segment) > segment->segment_size ? segment->segment_size : 0,
    };
    ip_send(stack, &message);
}

void tcp_segment_refuse(struct tcpip *stack, const struct tcp_segment *segment)
{
    if (segment->flags & SEGMENT_RST)
        return;
    struct tcp_segment reset = {.local = segment->local, .remote = segment->remote, .flags = SEGMENT_RST};
    if (segment->flags & SEGMENT_ACK) {
        reset.sequence = segment->acknowledgement;
    } else {
        reset.acknowledgement = tcp_segment_end(segment);
        reset.flags |= SEGMENT_ACK;
    }
    tcp_segment_send(stack, &reset, &(struct tcpip_options){0});
}
