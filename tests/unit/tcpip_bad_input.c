/* Damaged, forged and excessive input is dropped, counted and bounded, and real connections go on. */
#include "base/memory.h"
#include "tests/check.h"
#include "tests/unit/tcpip_network.h"

#define IP_START sizeof(struct ethernet_header)

static const struct tcpip_options defaults;
static const struct virtio_net_hdr unchecked, verified = {.flags = VIRTIO_NET_HDR_F_DATA_VALID};
static struct end *client, *server;

static void start_connected(bool v6)
{
    network_start((struct network_settings){.v6 = v6});
    client = network_open(defaults);
    server = network.server.accepted;
}

static void check_stream_goes_on(void)
{
    network.client.muted = network.server.muted = false;
    end_send(client, 100000);
    network_run(SECOND);
    CHECK_EQ(server->received, client->to_send);
    CHECK_EQ(server->error, 0);
}

/* Leaves a frame with data in `network.client.frame` that the server has not seen. */
static void capture_segment(void)
{
    network.client.muted = true;
    end_send(client, 100);
}

static void check_dropped(struct virtio_net_hdr offload, const void *frame, size_t size)
{
    uint64_t before = host_drops(&network.server);
    host_inject(&network.server, offload, frame, size);
    CHECK(host_drops(&network.server) > before);
    CHECK_EQ(server->received + network.server.datagram_count, 0);
}

static void check_truncations_dropped(void)
{
    for (size_t size = 0; size < network.client.frame_size; size++)
        check_dropped(verified, network.client.frame, size);
}

TEST(every_truncation_of_a_frame_is_dropped_and_counted)
{
    for (int v6 = 0; v6 < 2; v6++) {
        start_connected(v6);
        capture_segment();
        check_truncations_dropped();
        tcpip_send_udp(
            network.client.stack,
            &(struct tcpip_datagram){.remote = client->connection->remote, .data = "abc", .size = 3});
        check_truncations_dropped();
        discovery_solicit(network.client.stack, &network.server.address);
        check_truncations_dropped();
        check_stream_goes_on();
        network_stop();
    }
}

TEST(every_flipped_bit_under_a_checksum_is_dropped_and_counted)
{
    for (int v6 = 0; v6 < 2; v6++) {
        start_connected(v6);
        capture_segment();
        uint8_t *frame = network.client.frame;
        size_t first = IP_START + (v6 ? offsetof(struct ipv6_header, source) : 0);
        for (size_t bit = first * 8; bit < network.client.frame_size * 8; bit++) {
            frame[bit / 8] ^= 1 << bit % 8;
            check_dropped(unchecked, frame, network.client.frame_size);
            frame[bit / 8] ^= 1 << bit % 8;
        }
        check_stream_goes_on();
        network_stop();
    }
}

TEST(a_tcp_header_that_contradicts_itself_is_malformed)
{
    start_connected(false);
    capture_segment();
    uint8_t *tcp = network.client.frame + IP_START + sizeof(struct ipv4_header);
    const struct {
        size_t at;
        uint8_t value;
    } faults[] = {{12, 0x40}, {13, SEGMENT_SYN | SEGMENT_FIN}, {13, 0}, {23, 0}, {23, 1}, {23, 11}};
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        uint8_t kept = tcp[faults[i].at];
        tcp[faults[i].at] = faults[i].value;
        check_dropped(verified, network.client.frame, network.client.frame_size);
        CHECK_EQ(network.server.counters->drop_malformed, i + 1);
        tcp[faults[i].at] = kept;
    }
    check_stream_goes_on();
}

/* Hands the server a segment that the client's connection did not make. */
static void forge(struct tcp_segment segment)
{
    network.client.muted = true;
    tcp_segment_send(network.client.stack, &segment, &defaults);
    host_inject(&network.server, unchecked, network.client.frame, network.client.frame_size);
}

static struct tcp_segment altered(uint8_t flags, int64_t sequence, int64_t acknowledgement, size_t size)
{
    static char junk[100];
    return (struct tcp_segment){.local = client->connection->local,
                                .remote = client->connection->remote,
                                .sequence = client->connection->send.next + sequence,
                                .acknowledgement = client->connection->receive.next + acknowledgement,
                                .flags = flags,
                                .window = 1000,
                                .payload = {{junk, size}}};
}

TEST(segments_outside_the_window_or_from_the_past_change_nothing)
{
    start_connected(false);
    const struct tcpip_counters *counters = network.server.counters;
    forge(altered(SEGMENT_ACK, 1 << 24, 0, 100));
    forge(altered(SEGMENT_ACK | SEGMENT_FIN, -1000, 0, 100));
    forge(altered(SEGMENT_RST, 1 << 24, 0, 0));
    CHECK_EQ(counters->drop_out_of_window, 3);
    forge(altered(SEGMENT_ACK, 0, 1, 100));
    forge(altered(SEGMENT_ACK, 0, -(1 << 24), 100));
    CHECK_EQ(counters->drop_bad_acknowledgement, 2);
    struct tcp_segment old = altered(SEGMENT_ACK, 0, 0, 100);
    old.has_timestamp = true;
    old.timestamp = server->connection->receive.timestamp - 1;
    forge(old);
    CHECK_EQ(counters->drop_old_timestamp, 1);
    check_stream_goes_on();
}

TEST(only_an_exact_reset_ends_a_connection_and_challenges_are_limited)
{
    start_connected(false);
    uint64_t before = network.server.counters->segments_out;
    for (int i = 1; i <= 100; i++)
        forge(altered(i % 2 ? SEGMENT_RST : SEGMENT_SYN, i, 0, 0));
    CHECK_EQ(network.server.counters->drop_challenged, 100);
    CHECK_EQ(network.server.counters->segments_out - before, 5);
    check_stream_goes_on();
    forge(altered(SEGMENT_RST, 0, 0, 0));
    CHECK_EQ(server->error, ECONNRESET);
}

TEST(a_packet_from_an_impossible_source_is_dropped)
{
    start_connected(false);
    const struct ip_address sources[] = {IP_ADDRESS_V4(127, 0, 0, 1), IP_ADDRESS_V4(224, 0, 0, 1),
                                         IP_ADDRESS_V4(0, 0, 0, 0), IP_ADDRESS_V4(10, 0, 255, 255),
                                         network.server.address};
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        struct tcp_segment syn = altered(SEGMENT_SYN, 0, 0, 0);
        syn.local.address = sources[i];
        forge(syn);
    }
    CHECK_EQ(network.server.counters->drop_bad_source, ARRAY_SIZE(sources));
}

TEST(scattered_bytes_fill_a_bounded_list_of_gaps)
{
    start_connected(false);
    network.server.muted = true;
    for (int64_t i = 0; i < 1000; i++)
        forge(altered(SEGMENT_ACK, 1 + 2 * i, 0, 1));
    CHECK_EQ(network.server.counters->drop_reordered, 1000 - RANGES_LIMIT);
    network_stop();
}

TEST(a_syn_flood_costs_bounded_memory_and_a_real_client_gets_in_with_its_options)
{
    for (int v6 = 0; v6 < 2; v6++) {
        start_connected(v6);
        size_t before = memory_in_use();
        network.server.muted = true;
        for (int i = 0; i < 10000; i++) {
            struct tcp_segment syn = altered(SEGMENT_SYN, network_random(), 0, 0);
            syn.local.address = network_address((uint16_t)(3 + i));
            forge(syn);
        }
        CHECK(memory_in_use() - before < 2 * MIB);
        check_stream_goes_on();

        struct tcp_segment guess = altered(SEGMENT_ACK, 0, 0, 0);
        guess.local.port++;
        forge(guess);
        CHECK_EQ(network.server.counters->drop_bad_cookie, 1);
        network.client.muted = false;
        client = network_open(defaults);
        server = network.server.accepted;
        CHECK_EQ(network.server.counters->cookies_accepted, 1);
        const struct tcp_offer *offer = &server->connection->peer;
        CHECK(offer->sack && offer->scale == TCP_RECEIVE_SCALE && offer->mss == (v6 ? 1440 : 1460));
        check_stream_goes_on();
        network_run(100 * SECOND);
        CHECK_EQ(network.server.stack->connections.count, 2);
        network_stop();
    }
}

static void inject_v6(uint8_t protocol, const void *payload, size_t size)
{
    struct __attribute__((packed)) {
        struct ethernet_header ethernet;
        struct ipv6_header ip;
        uint8_t payload[100];
    } frame = {
        {.destination = {2, 0, 0, 0, 0, 2}, .type = htobe16(ETHERNET_IPV6)},
        {htobe32(6U << 28), htobe16(size), protocol, 64, network.client.address, network.server.address},
        {0}};
    memcpy(frame.payload, payload, size);
    host_inject(&network.server, verified, &frame, sizeof(frame));
}

static void inject_fragment(uint32_t identifier, uint16_t offset, uint16_t size, bool more)
{
    struct {
        struct ipv6_fragment_header header;
        uint8_t data[64];
    } fragment = {.header = {IPPROTO_UDP, 0, htobe16(offset | more), identifier}};
    inject_v6(IPPROTO_FRAGMENT, &fragment, sizeof(fragment.header) + size);
}

TEST(fragments_that_overlap_or_overrun_make_no_datagram)
{
    start_connected(true);
    inject_fragment(1, 0, 16, true);
    inject_fragment(1, 8, 16, false);
    inject_fragment(2, 16, 8, false);
    inject_fragment(2, 24, 8, true);
    inject_fragment(3, 24, 8, true);
    inject_fragment(3, 8, 8, false);
    CHECK_EQ(network.server.counters->drop_fragment, 3);
    inject_fragment(4, 65528, 16, false);
    inject_fragment(5, 0, 12, true);
    inject_fragment(6, 8, 0, true);
    CHECK_EQ(network.server.counters->drop_malformed, 3);
    CHECK_EQ(network.server.counters->reassembled + network.server.stack->reassemblies.count, 0);
}

TEST(a_fragment_flood_costs_bounded_memory_and_a_real_datagram_gets_through)
{
    static const char data[5000];
    start_connected(true);
    size_t before = memory_in_use();
    for (uint32_t i = 0; i < 3000; i++)
        inject_fragment(i, 65000, 64, true);
    CHECK(memory_in_use() - before < 5 * MIB);
    tcpip_send_udp(
        network.client.stack,
        &(struct tcpip_datagram){.remote = client->connection->remote, .data = data, .size = sizeof(data)});
    check_stream_goes_on();
    CHECK_EQ(network.server.datagram.size, sizeof(data));
    network_run(31 * SECOND);
    CHECK_EQ(network.server.counters->drop_fragment, 3000);
    CHECK_EQ(memory_in_use(), before);
}

TEST(many_peers_that_never_read_cost_bounded_memory_and_one_that_reads_goes_on)
{
    network_start((struct network_settings){.offload = true});
    network.server.accept_as.deaf = true;
    for (uint16_t port = 1; port <= 150; port++) {
        network_connect(port, (struct end){.to_send = 100 * MIB}, defaults);
        network_run(10 * MILLISECOND);
    }
    network_run(2000 * SECOND);
    CHECK_EQ(network.client.stack->connections.count, 150);
    CHECK(network.client.stack->buffer_bytes < 70 * MIB && network.server.stack->buffer_bytes < 70 * MIB);
    network.server.accept_as.deaf = false;
    client = network_open(defaults);
    server = network.server.accepted;
    check_stream_goes_on();
    network_stop();
}

TEST(a_receiver_that_is_short_of_memory_shuts_its_window_and_keeps_the_connection)
{
    start_connected(false);
    check_stream_goes_on();
    network_run(2 * SECOND);
    network.server.stack->buffer_bytes += GIB;
    server->deaf = true;
    end_send(client, MIB);
    network_run(2000 * SECOND);
    CHECK_EQ(client->error, 0);
    CHECK(tcpip_status(server->connection).unread <= 16 * KIB);
    server->deaf = false;
    end_pump(server);
    check_stream_goes_on();
}

TEST(the_oldest_orphans_give_way_at_the_limit)
{
    network_start((struct network_settings){0});
    for (uint16_t port = 1; port <= 17000; port++) {
        client = network_connect(port, (struct end){0}, defaults);
        network_await(client, TCPIP_CONNECTED);
        tcpip_close(client->connection);
    }
    network_run(SECOND);
    CHECK_EQ(network.client.stack->connections.count, 16384);
    CHECK_EQ(network.server.stack->connections.count, 16384);
    network_stop();
}

/* Whether a datagram arrives with this extension header, which names UDP as the next, in front of it. */
static bool arrives_behind(uint8_t kind, const uint8_t extension[8])
{
    struct udp_header udp = {htobe16(1), htobe16(SERVER_PORT), htobe16(sizeof(udp)), 1};
    uint8_t payload[16];
    memcpy(mempcpy(payload, extension, 8), &udp, sizeof(udp));
    size_t before = network.server.datagram_count;
    inject_v6(kind, payload, sizeof(payload));
    return network.server.datagram_count > before;
}

TEST(ipv6_extension_headers_are_skipped_unless_they_ask_for_something)
{
    start_connected(true);
    CHECK(arrives_behind(IPPROTO_HOPOPTS, (uint8_t[8]){IPPROTO_UDP, 0, 1, 4}));
    CHECK(arrives_behind(IPPROTO_DSTOPTS, (uint8_t[8]){IPPROTO_UDP, 0, 0x1e, 2}));
    CHECK(arrives_behind(IPPROTO_ROUTING, (uint8_t[8]){IPPROTO_UDP}));
    CHECK(arrives_behind(IPPROTO_FRAGMENT, (uint8_t[8]){IPPROTO_UDP}));
    CHECK(!arrives_behind(IPPROTO_DSTOPTS, (uint8_t[8]){IPPROTO_UDP, 0, 0x9e, 2}));
    CHECK(!arrives_behind(IPPROTO_DSTOPTS, (uint8_t[8]){IPPROTO_UDP, 0, 1, 5}));
    CHECK(!arrives_behind(IPPROTO_DSTOPTS, (uint8_t[8]){IPPROTO_UDP, 2}));
    CHECK(!arrives_behind(IPPROTO_ROUTING, (uint8_t[8]){IPPROTO_UDP, 0, 0, 1}));
    CHECK_EQ(network.server.counters->drop_malformed, 4);
}
