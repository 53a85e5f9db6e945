/* Streams over a wire that misbehaves. */
#include "tests/check.h"
#include "tests/unit/tcpip_network.h"

/* Sends `size` bytes each way and closes. Returns the client's end. */
static struct end *exchange(size_t size, struct tcpip_options options)
{
    struct end model = {.to_send = size, .shuts_down = true};
    network.server.accept_as = model;
    network.server.listener.options = options;
    struct end *client = network_connect(40000, model, options);
    network_await(client, TCPIP_CLOSED);
    CHECK_EQ(client->error, 0);
    network_await(network.server.accepted, TCPIP_CLOSED);
    CHECK_EQ(network.server.accepted->error, 0);
    CHECK_EQ(client->received, size);
    CHECK_EQ(network.server.accepted->received, size);
    CHECK_EQ(network.client.counters->drop_checksum + network.client.counters->drop_malformed, 0);
    return client;
}

/* Initial sequence numbers follow the clock, so a trial shows how long to wait for a given one. */
static void wait_until_sequence_is(uint32_t wanted)
{
    struct network_settings settings = network.settings;
    network.settings = (struct network_settings){.v6 = settings.v6, .offload = settings.offload};
    int64_t start = network.now;
    struct end *trial = network_connect(40000, (struct end){0}, (struct tcpip_options){0});
    network_await(trial, TCPIP_CONNECTED);
    uint32_t ticks = wanted - (uint32_t)network.client.sent.sequence;
    tcpip_abort(trial->connection);
    network_run(start + ticks * INT64_C(64) - network.now);
    network.settings = settings;
}

TEST(streams_arrive_intact_through_loss_doubling_reordering_and_wrap_around)
{
    for (unsigned seed = 0; seed < 64; seed++) {
        network_start((struct network_settings){.v6 = seed & 1,
                                                .offload = seed & 2,
                                                .plain_tcp = (seed & 12) == 12,
                                                .loss = seed & 16 ? 10 : 2,
                                                .doubling = 3,
                                                .delaying = 5,
                                                .seed = seed});
        wait_until_sequence_is(UINT32_MAX - 100000);
        uint32_t buffer = seed & 32 ? 4000 + network_random() % 30000 : 0;
        struct end *client =
            exchange(400000, (struct tcpip_options){.send_buffer = buffer, .receive_buffer = buffer});
        CHECK_EQ(client->connection->send.next >> 32, 1);

        network_stop();
    }
}

TEST(a_clean_wire_needs_no_retransmission_and_drops_nothing)
{
    for (int offload = 0; offload < 2; offload++) {
        network_start((struct network_settings){.offload = offload});
        exchange(5 * MIB, (struct tcpip_options){0});
        CHECK_EQ(network.client.counters->retransmissions, 0);
        CHECK_EQ(host_drops(&network.client) + host_drops(&network.server), 0);
        CHECK(offload ? network.client.largest_frame > 60000 : network.client.largest_frame == 14 + LINK_MTU);
        network_stop();
    }
}

TEST(two_percent_loss_is_repaired_without_timeouts)
{
    for (unsigned seed = 0; seed < 4; seed++) {
        network_start((struct network_settings){.v6 = seed & 1, .offload = seed & 2, .seed = seed});
        struct end *client = network_open((struct tcpip_options){0});
        network.settings.loss = 2;
        client->shuts_down = true;
        end_send(client, 30 * MIB);
        network_await(network.server.accepted, TCPIP_PEER_CLOSED);
        CHECK_EQ(network.server.accepted->received, 30 * MIB);
        CHECK(network.client.counters->recoveries > 10);
        CHECK_EQ(network.client.counters->timeouts, 0);
        network_stop();
    }
}

TEST(a_peer_without_sack_gets_a_fast_retransmission)
{
    network_start((struct network_settings){.plain_tcp = true});
    struct end *client = network_open((struct tcpip_options){0});
    network.lose_next = 2;
    end_send(client, 100000);
    network_run(TCP_MIN_RTO / 2);
    CHECK_EQ(network.server.accepted->received, 100000);
    CHECK_EQ(network.client.counters->retransmissions, 2);
}

TEST(a_lost_tail_is_found_by_a_probe)
{
    network_start((struct network_settings){0});
    struct end *client = network_open((struct tcpip_options){0});
    network.lose_next = 4;
    end_send(client, 5000);
    network_run(TCP_MIN_RTO / 2);
    CHECK_EQ(network.server.accepted->received, 5000);
    CHECK_EQ(network.client.counters->loss_probes, 1);
}

TEST(a_shut_window_is_probed_for_as_long_as_the_peer_answers)
{
    network_start((struct network_settings){.offload = true});
    network.server.accept_as.deaf = true;
    struct end *client = network_open((struct tcpip_options){0}), *server = network.server.accepted;
    end_send(client, 5 * MIB);
    network_run(7200 * SECOND);
    CHECK(!(client->events & TCPIP_CLOSED));
    CHECK(client->sent <= 2 * TCPIP_DEFAULT_BUFFER);
    CHECK(!(tcpip_status(client->connection).conditions & TCPIP_WRITABLE));

    /* The update that opens the window is lost, so only a probe can find out. */
    network.server.muted = true;
    server->deaf = false;
    end_pump(server);
    network.server.muted = false;
    network_run(TCP_LONGEST_RTO + SECOND);
    CHECK_EQ(server->received, 5 * MIB);
}

/* What a router says of the client's newest frame. */
static void report_too_big(uint32_t mtu)
{
    bool v6 = network.settings.v6;
    struct icmp_header header = {.type = v6 ? 2 : 3, .code = v6 ? 0 : 4, .word = htobe32(mtu)};
    struct tcpip_datagram datagram = {
        .remote.address = network.client.address, .data = network.client.frame + 14, .size = 100};
    CHECK_EQ(ip_send_datagram(network.server.stack, &datagram, v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
                              (struct iovec){&header, sizeof(header)},
                              offsetof(struct icmp_header, checksum)),
             0);
    network_run(20 * LINK_DELAY);
}

TEST(segments_shrink_to_the_mtu_that_a_router_reports)
{
    for (unsigned kind = 0; kind < 4; kind++) {
        network_start((struct network_settings){.v6 = kind & 1, .offload = kind & 2, .narrow_mtu = 1300});
        struct end *client = network_open((struct tcpip_options){0});
        end_send(client, (size_t)client->connection->send.mss * 4);
        report_too_big(1300);
        CHECK_EQ(network.server.accepted->received, client->sent);
        CHECK_EQ(tcpip_path_mtu(network.client.stack, &network.server.address), 1300);
        report_too_big(1280); /* it quotes nothing that is in flight */
        CHECK_EQ(tcpip_path_mtu(network.client.stack, &network.server.address), 1300);
        network_run(601 * SECOND);
        CHECK_EQ(tcpip_path_mtu(network.client.stack, &network.server.address), LINK_MTU);
        network_stop();
    }
}
