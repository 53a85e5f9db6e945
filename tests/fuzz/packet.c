/*
 * A libFuzzer target for the TCP/IP stack. An input is a series of steps against a stack that has a listener
 * and one connection. A step is an action, an argument, a length and that many bytes. Besides raw frames
 * there are actions that put valid outer headers around the bytes, so that the inner parsers are reached.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "sentry/net/tcpip/checksum.h"
#include "sentry/net/tcpip/tcp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define PORT 80

static const struct ip_prefix addresses[] = {{{{[10] = 0xff, 0xff, 10, 0, 0, 1}}, 24},
                                             {{{0xfd, [15] = 1}}, 64}};
static const struct ip_address peers[] = {{{[10] = 0xff, 0xff, 10, 0, 0, 2}}, {{0xfd, [15] = 2}}};

static struct tcpip *stack;
static struct tcpip_connection *connection;
static struct timer_queue timers;
static int64_t now;
static bool v6;
static uint8_t last_headers[128]; /* of the last frame that the stack sent */
/* What the stack hands out is summed into this, so that the sanitizer sees every byte read. */
static volatile uint16_t sink;

static int64_t read_clock(void *context)
{
    return now;
}

static bool transmit(void *context, const struct virtio_net_hdr *offload, const struct iovec *spans,
                     size_t count)
{
    if (spans_total(spans, count) > (offload->gso_size ? TCPIP_FRAME_LIMIT : 1514))
        abort();
    sink = checksum_add_spans(0, spans, count);
    for (size_t i = 0, at = 0; i < count && spans[i].iov_len <= sizeof(last_headers) - at;
         at += spans[i++].iov_len)
        memcpy(last_headers + at, spans[i].iov_base, spans[i].iov_len);
    return true;
}

static void established(struct tcpip_listener *listener, struct tcpip_connection *accepted)
{
    tcpip_close(connection);
    connection = accepted;
}

static struct tcpip_listener *find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote)
{
    static struct tcpip_listener listener = {.established = established};
    return local->port == PORT ? &listener : NULL;
}

static bool receive_datagram(void *context, const struct tcpip_datagram *datagram)
{
    sink = checksum_add(0, datagram->data, datagram->size);
    return datagram->local.port % 2;
}

static void receive_error(void *context, const struct tcpip_error *error)
{
    if (error->error <= 0)
        abort();
}

/* The frame gets a block of exactly its size, so that no read beyond it goes unseen. */
static void input(struct virtio_net_hdr offload, const void *head, size_t head_size, struct reader body)
{
    uint8_t *frame = malloc(head_size + body.size);
    if (!frame)
        abort();
    memcpy(mempcpy(frame, head, head_size), body.data, body.size);
    tcpip_input(stack, &offload, frame, head_size + body.size);
    free(frame);
}

static void input_frame(uint8_t argument, struct reader bytes)
{
    input((struct virtio_net_hdr){.flags = argument & 3,
                                  .gso_type = argument >> 2 & 7,
                                  .gso_size = argument >> 5},
          "", 0, bytes);
}

static void input_packet(uint8_t protocol, uint16_t fragment, struct reader payload)
{
    struct ipv4_header header_v4 = {0x45,
                                    0,
                                    htobe16(sizeof(header_v4) + payload.size),
                                    0,
                                    htobe16(fragment),
                                    64,
                                    protocol,
                                    0,
                                    {10, 0, 0, 2},
                                    {10, 0, 0, 1}};
    header_v4.checksum = (uint16_t)~checksum_add(0, &header_v4, sizeof(header_v4));
    struct ipv6_header header_v6 = {htobe32(6U << 28), htobe16(payload.size), protocol, 255,
                                    peers[1],          addresses[1].address};
    struct ethernet_frame frame = {0};
    if (v6)
        ethernet_start(&frame, ETHERNET_IPV6, &header_v6, sizeof(header_v6));
    else
        ethernet_start(&frame, ETHERNET_IPV4, &header_v4, sizeof(header_v4));
    input((struct virtio_net_hdr){.flags = VIRTIO_NET_HDR_F_DATA_VALID}, frame.head, frame.spans[0].iov_len,
          payload);
}

static void input_message(uint8_t protocol, struct reader bytes)
{
    input_packet(protocol, 0, bytes);
}

static void input_fragment(uint8_t argument, struct reader bytes)
{
    input_packet(IPPROTO_UDP, (argument & 1 ? IPV4_MORE_FRAGMENTS : 0) | argument >> 1, bytes);
}

/* The start of a message that asks for or gives a link address. The bytes complete it. */
static void input_discovery(uint8_t argument, struct reader bytes)
{
    if (!v6) {
        const uint8_t head[] = {[12] = 8, 6, 0, ARP_ETHERNET, 8, 0, 6, 4, 0, argument};
        return input((struct virtio_net_hdr){0}, head, sizeof(head), bytes);
    }
    struct {
        struct icmp_header header;
        struct ip_address target;
        uint8_t options[UINT8_MAX];
    } message = {.header.type = NDP_SOLICITATION + argument % 2,
                 .target = argument & 2 ? peers[1] : addresses[1].address};
    memcpy(message.options, bytes.data, bytes.size);
    input_message(IPPROTO_ICMPV6,
                  READER_INIT(&message, sizeof(message.header) + sizeof(message.target) + bytes.size));
}

/* An ICMP header from the bytes, and a quote of what the stack last sent, with one byte changed. */
static void input_error(uint8_t position, struct reader bytes)
{
    struct {
        struct icmp_header header;
        uint8_t quote[sizeof(last_headers) - sizeof(struct ethernet_header)];
    } message;
    reader_copy(&bytes, &message.header, sizeof(message.header));
    memcpy(message.quote, last_headers + sizeof(struct ethernet_header), sizeof(message.quote));
    message.quote[position % sizeof(message.quote)] ^= reader_u8(&bytes);
    input_message(v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, READER_INIT(&message, sizeof(message)));
}

static uint32_t near(int64_t base, struct reader *bytes)
{
    return htobe32((uint32_t)(base + (int16_t)reader_be16(bytes)));
}

/*
 * A segment whose numbers are close to the connection's. With the top flag, it starts with two SACK blocks.
 */
static void input_segment(uint8_t flags, struct reader bytes)
{
    struct {
        struct tcp_header header;
        uint32_t sack[5];
        uint8_t rest[UINT8_MAX];
    } segment = {.header = {.source = htobe16(connection->remote.port),
                            .destination = htobe16(connection->local.port),
                            .flags = flags}};
    segment.header.sequence = near(connection->receive.next, &bytes);
    segment.header.acknowledgement = near(connection->send.unacknowledged, &bytes);
    segment.header.window = reader_be16(&bytes);
    segment.header.length = reader_u8(&bytes);
    size_t size = sizeof(segment.header);
    if (flags & 0x80) {
        segment.sack[0] = htobe32(0x01010512);
        for (size_t i = 1; i < ARRAY_SIZE(segment.sack); i++)
            segment.sack[i] = near(connection->send.unacknowledged, &bytes);
        size += sizeof(segment.sack);
    }
    size_t rest = bytes.size;
    reader_copy(&bytes, (uint8_t *)&segment + size, rest);
    input_packet(IPPROTO_TCP, 0, READER_INIT(&segment, size + rest));
}

static void pass_time(uint8_t argument, struct reader bytes)
{
    now += MICROSECOND << argument % 28;
    timer_queue_run(&timers, now);
}

static void use_connection(uint8_t argument, struct reader bytes)
{
    struct iovec spans[2];
    size_t size = tcpip_receive_peek(connection, 0, reader_be16(&bytes), spans);
    sink = checksum_add_spans(0, spans, 2);
    tcpip_receive_consume(connection, size);
    ssize_t room = tcpip_send_reserve(connection, reader_be16(&bytes), spans);
    if (room > 0)
        tcpip_send_commit(connection, (size_t)room, argument & 1);
    if (argument & 2)
        tcpip_shutdown(connection);
    if (argument & 4)
        tcpip_set_options(connection, &(struct tcpip_options){.keepalive = argument & 8,
                                                              .keepalive_idle = SECOND,
                                                              .cork = argument & 16,
                                                              .no_delay = argument & 32,
                                                              .receive_buffer = argument & 64});
}

static bool owns_port(void *context, uint8_t protocol, uint16_t port)
{
    return true;
}

static void count_port(void *context, uint16_t port)
{
}

static void start(uint8_t settings)
{
    static const struct tcpip_operations operations = {read_clock,       transmit,         find_listener,
                                                       receive_datagram, receive_datagram, receive_error,
                                                       owns_port,        count_port,       count_port};
    const struct ip_route routes[] = {{.destination = addresses[0]}, {.destination = addresses[1]}};
    struct tcpip_config config = {.operations = &operations,
                                  .timers = &timers,
                                  .mtu = 1500,
                                  .offload = settings & 2,
                                  .addresses = addresses,
                                  .address_count = ARRAY_SIZE(addresses),
                                  .routes = routes,
                                  .route_count = ARRAY_SIZE(routes)};
    now = SECOND;
    memset(last_headers, 0, sizeof(last_headers));
    v6 = settings & 1;
    if (tcpip_create(&config, &stack))
        abort();
    if (settings & 4)
        neighbour_learn(stack, &peers[v6], config.mac, true);
    if (settings & 8)
        stack->pools[TCP_POOL_HALF_OPEN].count = 2048; /* as in a flood, so that cookies are used */
    if (tcpip_connect(stack, &(struct ip_endpoint){.port = PORT}, &(struct ip_endpoint){peers[v6], PORT},
                      &(struct tcpip_options){0}, &connection))
        abort();
    /* In input_segment()'s form: numbers, window and length, then an MSS, SACK, a scale and a timestamp. */
    static const uint8_t answer[] = {0, 0, 0, 1, 0xff, 0xff, 0xa0, 2, 4,  2,
                                     0, 4, 2, 3, 3,    2,    1,    8, 10, [26] = 0};
    if (settings & 16)
        input_segment(SEGMENT_SYN | SEGMENT_ACK, READER_INIT(answer, sizeof(answer)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const actions[])(uint8_t, struct reader) = {input_frame,     input_message, input_fragment,
                                                              input_segment,   pass_time,     use_connection,
                                                              input_discovery, input_error};
    struct reader steps = READER_INIT(data, size);
    start(reader_u8(&steps));
    while (steps.size) {
        uint8_t action = reader_u8(&steps), argument = reader_u8(&steps), length = reader_u8(&steps);
        struct reader bytes = reader_split(&steps, MIN(length, steps.size));
        if (bytes.failed)
            break;
        actions[(action & 0x7f) % ARRAY_SIZE(actions)](argument, bytes);
        if (!(action & 0x80))
            tcpip_flush(stack);
    }
    tcpip_destroy(stack);
    if (memory_in_use() || timers.earliest)
        abort();
    return 0;
}
