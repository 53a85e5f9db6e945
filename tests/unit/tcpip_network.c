#include "tests/unit/tcpip_network.h"

#include <stdlib.h>

#include "base/memory.h"
#include "sentry/net/tcpip/checksum.h"
#include "tests/check.h"

#define MAX_ENDS 40000
/* A prime, so that no misplaced segment matches by chance. */
#define PATTERN_PERIOD 65521

struct frame_in_transit {
    struct timer timer;
    struct host *to;
    struct virtio_net_hdr offload;
    size_t size;
    uint8_t data[];
};

struct network network;
static struct end ends[MAX_ENDS];
static size_t end_count, memory_at_start;
static uint8_t pattern[2 * PATTERN_PERIOD];
static int64_t last_arrival;

uint32_t network_random(void)
{
    network.settings.seed = network.settings.seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(network.settings.seed >> 32);
}

static bool happens(int percent)
{
    return (int)(network_random() % 100) < percent;
}

static void end_read(struct end *end)
{
    struct iovec spans[2];
    for (size_t size; (size = tcpip_receive_peek(end->connection, 0, PATTERN_PERIOD, spans));) {
        for (int i = 0; i < 2; end->received += spans[i++].iov_len)
            CHECK(!memcmp(spans[i].iov_base, pattern + end->received % PATTERN_PERIOD, spans[i].iov_len));
        tcpip_receive_consume(end->connection, size);
    }
}

void end_pump(struct end *end)
{
    if (!end->deaf)
        end_read(end);
    while (end->sent < end->to_send) {
        struct iovec spans[2];
        ssize_t size =
            tcpip_send_reserve(end->connection, MIN(end->to_send - end->sent, PATTERN_PERIOD), spans);
        if (size < 0)
            return;
        for (int i = 0; i < 2; end->sent += spans[i++].iov_len)
            memcpy(spans[i].iov_base, pattern + end->sent % PATTERN_PERIOD, spans[i].iov_len);
        tcpip_send_commit(end->connection, (size_t)size, false);
    }
    if (end->shuts_down)
        tcpip_shutdown(end->connection);
}

void end_send(struct end *end, size_t size)
{
    end->to_send += size;
    end_pump(end);
}

static void end_handle(void *owner, unsigned events, int error)
{
    struct end *end = owner;
    CHECK(!(end->events & events & (TCPIP_CLOSED | TCPIP_CONNECTED)));
    end->events |= events;
    if (error)
        end->error = error;
    end_pump(end);
}

static struct end *end_create(struct tcpip_connection *connection, struct end model)
{
    CHECK(end_count < MAX_ENDS);
    struct end *end = &ends[end_count++];
    *end = model;
    end->connection = connection;
    tcpip_set_handler(connection, end_handle, end);
    return end;
}

static void established(struct tcpip_listener *listener, struct tcpip_connection *connection)
{
    struct host *host = container_of(listener, struct host, listener);
    host->accepted = end_create(connection, host->accept_as);
    host->accepted_count++;
    end_pump(host->accepted);
}

static struct tcpip_listener *find_listener(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote)
{
    return local->port == SERVER_PORT ? &((struct host *)context)->listener : NULL;
}

static bool owns_port(void *context, uint8_t protocol, uint16_t port)
{
    return !((struct host *)context)->disowns_ports;
}

static void hold_port(void *context, uint16_t port)
{
    ((struct host *)context)->ports_held++;
}

static void release_port(void *context, uint16_t port)
{
    CHECK(((struct host *)context)->ports_held-- > 0);
}

static bool keep_datagram(void *context, const struct tcpip_datagram *datagram)
{
    struct host *host = context;
    host->datagram_count++;
    host->datagram = *datagram;
    host->datagram.data = memcpy(host->datagram_data, datagram->data, datagram->size);
    return true;
}

static bool receive_udp(void *context, const struct tcpip_datagram *datagram)
{
    return datagram->local.port == SERVER_PORT && keep_datagram(context, datagram);
}

static void receive_error(void *context, const struct tcpip_error *error)
{
    struct host *host = context;
    host->error_count++;
    host->error = *error;
}

static int64_t read_clock(void *context)
{
    return network.now;
}

static void arrive(struct timer *timer)
{
    struct frame_in_transit *frame = container_of(timer, struct frame_in_transit, timer);
    tcpip_input(frame->to->stack, &frame->offload, frame->data, frame->size);
    free(frame);
}

static void launch(struct host *from, struct virtio_net_hdr offload)
{
    struct frame_in_transit *frame = malloc(sizeof(*frame) + from->frame_size);
    CHECK(frame);
    *frame = (struct frame_in_transit){.timer.expire = arrive,
                                       .to = from == &network.client ? &network.server : &network.client,
                                       .offload = offload,
                                       .size = from->frame_size};
    memcpy(frame->data, from->frame, frame->size);
    last_arrival = MAX(last_arrival + 1, network.now + LINK_DELAY);
    int64_t extra = happens(network.settings.delaying) ? network_random() % (3 * LINK_DELAY) : 0;
    timer_arm(&network.timers, &frame->timer, last_arrival + extra);
}

/* Does what a device does with a partial checksum, so that the receiver checks the result. */
static void finish_checksum(struct host *host, const struct virtio_net_hdr *offload)
{
    uint8_t *start = host->frame + offload->csum_start;
    uint16_t sum = (uint16_t)~checksum_add(0, start, host->frame_size - offload->csum_start);
    memcpy(start + offload->csum_offset, &sum, sizeof(sum));
}

/* Records a TCP segment and applies the settings for one. Returns whether the frame goes on. */
static bool inspect(struct host *host, struct virtio_net_hdr *delivered)
{
    struct reader frame = READER_INIT(host->frame, host->frame_size);
    struct ip_packet packet;
    reader_take(&frame, offsetof(struct ethernet_header, type));
    if (reader_be16(&frame) == ETHERNET_ARP || !ip_parse_quote(frame, &packet) ||
        packet.protocol != IPPROTO_TCP || !tcp_segment_parse(&packet, &host->sent))
        return true;
    if (network.settings.plain_tcp && host->sent.flags & SEGMENT_SYN) {
        size_t kept = sizeof(struct tcp_header) + TCPOLEN_MAXSEG;
        memset((uint8_t *)packet.payload.data + kept, TCPOPT_NOP, packet.payload.size - kept);
        delivered->flags = VIRTIO_NET_HDR_F_DATA_VALID;
    }
    if (!network.lose_next || !tcp_segment_data_size(&host->sent))
        return true;
    network.lose_next--;
    return false;
}

static bool transmit(void *context, const struct virtio_net_hdr *offload, const struct iovec *spans,
                     size_t count)
{
    struct host *host = context;
    CHECK(count <= TCPIP_FRAME_SPANS && spans_total(spans, count) <= TCPIP_FRAME_LIMIT);
    CHECK(network.settings.offload || (!offload->flags && !offload->gso_type));
    host->frame_size = 0;
    for (size_t i = 0; i < count; host->frame_size += spans[i++].iov_len)
        memcpy(host->frame + host->frame_size, spans[i].iov_base, spans[i].iov_len);
    host->largest_frame = MAX(host->largest_frame, host->frame_size);
    if (offload->flags & VIRTIO_NET_HDR_F_NEEDS_CSUM)
        finish_checksum(host, offload);
    size_t packet_size =
        (offload->gso_type ? (size_t)offload->hdr_len + offload->gso_size : host->frame_size) -
        sizeof(struct ethernet_header);
    CHECK(packet_size <= LINK_MTU);

    struct virtio_net_hdr delivered = {0};
    if (!inspect(host, &delivered) || host->muted || happens(network.settings.loss) ||
        (network.settings.narrow_mtu && packet_size > network.settings.narrow_mtu))
        return true;
    launch(host, delivered);
    if (happens(network.settings.doubling))
        launch(host, delivered);
    return true;
}

struct ip_address network_address(uint16_t number)
{
    uint8_t high = number >> 8, low = number & 0xff;
    return network.settings.v6 ? (struct ip_address){{0xfd, [14] = high, low}}
                               : IP_ADDRESS_V4(10, 0, high, low);
}

static void host_start(struct host *host, uint8_t number)
{
    static const struct tcpip_operations operations = {read_clock,  transmit,      find_listener,
                                                       receive_udp, keep_datagram, receive_error,
                                                       owns_port,   hold_port,     release_port};
    struct ip_prefix prefix = {network_address(number), network.settings.v6 ? 64 : 16};
    struct tcpip_config config = {
        .operations = &operations,
        .context = host,
        .timers = &network.timers,
        .mac = {2, 0, 0, 0, 0, number},
        .mtu = LINK_MTU,
        .offload = network.settings.offload,
        .secret = {network_random(), network_random()},
        .addresses = &prefix,
        .address_count = 1,
        .routes = &(struct ip_route){.destination = prefix},
        .route_count = 1,
    };
    CHECK_EQ(tcpip_create(&config, &host->stack), 0);
    host->address = prefix.address;
    host->counters = tcpip_counters(host->stack);
    host->listener = (struct tcpip_listener){.backlog = 16, .established = established};
}

void network_start(struct network_settings settings)
{
    memset(&network, 0, sizeof(network));
    network.settings = settings;
    network.now = 1000 * SECOND;
    end_count = 0;
    last_arrival = 0;
    memory_at_start = memory_in_use();
    for (size_t i = 0; i < PATTERN_PERIOD; i++)
        pattern[i] = pattern[i + PATTERN_PERIOD] = (uint8_t)network_random();
    host_start(&network.client, 1);
    host_start(&network.server, 2);
}

void network_stop(void)
{
    tcpip_destroy(network.client.stack);
    tcpip_destroy(network.server.stack);
    CHECK_EQ(memory_in_use(), memory_at_start);
    CHECK_EQ(network.client.ports_held + network.server.ports_held, 0);
    for (struct timer *timer; (timer = network.timers.earliest);) {
        CHECK(timer->expire == arrive);
        timer_cancel(&network.timers, timer);
        free(container_of(timer, struct frame_in_transit, timer));
    }
}

/* Frames that are due within a few nanoseconds of each other make one batch, with no flush between. */
static bool step(int64_t until)
{
    int64_t next = timer_queue_next(&network.timers);
    if (next > until)
        return false;
    network.now = MAX(network.now, next + network_random() % 8);
    do {
        struct timer *timer = network.timers.earliest;
        timer_cancel(&network.timers, timer);
        timer->expire(timer);
        timer_cancel(&network.timers, &network.client.stack->flush_timer);
        timer_cancel(&network.timers, &network.server.stack->flush_timer);
    } while (timer_queue_next(&network.timers) <= network.now);
    tcpip_flush(network.client.stack);
    tcpip_flush(network.server.stack);
    return true;
}

void network_run(int64_t duration)
{
    int64_t until = network.now + duration;
    while (step(until))
        continue;
    network.now = MAX(network.now, until);
}

int64_t network_await(const struct end *end, unsigned events)
{
    int64_t start = network.now;
    while (!(end->events & events))
        CHECK(step(start + 3600 * SECOND));
    return network.now - start;
}

struct end *network_connect(uint16_t port, struct end model, struct tcpip_options options)
{
    struct tcpip_connection *connection;
    CHECK_EQ(tcpip_connect(network.client.stack, &(struct ip_endpoint){.port = port},
                           &(struct ip_endpoint){network.server.address, SERVER_PORT}, &options, &connection),
             0);
    return end_create(connection, model);
}

struct end *network_open(struct tcpip_options options)
{
    size_t before = network.server.accepted_count;
    struct end *end = network_connect((uint16_t)(40000 + before), (struct end){0}, options);
    network_run(10 * LINK_DELAY);
    CHECK(end->events & TCPIP_CONNECTED);
    CHECK_EQ(network.server.accepted_count, before + 1);
    return end;
}

void host_inject(struct host *host, struct virtio_net_hdr offload, const void *frame, size_t size)
{
    AUTO_FREE void *copy = memory_copy(frame, size);
    tcpip_input(host->stack, &offload, copy, size);
    tcpip_flush(host->stack);
}

uint64_t host_drops(const struct host *host)
{
    uint64_t total = 0;
#define X(name) total += strncmp(#name, "drop_", 5) ? 0 : host->counters->name;
    TCPIP_COUNTERS(X)
#undef X
    return total;
}
