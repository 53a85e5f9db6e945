/* How connections open, wait and end. */
#include "base/memory.h"
#include "tests/check.h"
#include "tests/unit/tcpip_network.h"

static const struct tcpip_options defaults;
static struct end *client, *server;

static void start_connected(struct tcpip_options options)
{
    network_start((struct network_settings){0});
    client = network_open(options);
    server = network.server.accepted;
}

static void keep_error(void *owner, unsigned events, int error)
{
    *(int *)owner = error;
}

static int connect_error(struct ip_endpoint remote)
{
    struct tcpip_connection *connection;
    int error = -tcpip_connect(network.client.stack, &(struct ip_endpoint){.port = 999}, &remote, &defaults,
                               &connection);
    if (error)
        return error;
    tcpip_set_handler(connection, keep_error, &error);
    network_run(200 * SECOND);
    tcpip_close(connection);
    return error;
}

TEST(a_failed_connect_gives_the_errno_of_linux)
{
    for (int v6 = 0; v6 < 2; v6++) {
        network_start((struct network_settings){.v6 = v6});
        CHECK_EQ(connect_error((struct ip_endpoint){network.server.address, 81}), ECONNREFUSED);
        CHECK_EQ(connect_error((struct ip_endpoint){network_address(9), 80}), EHOSTUNREACH);
        CHECK_EQ(connect_error((struct ip_endpoint){IP_ADDRESS_V4(192, 0, 2, 1), 80}), ENETUNREACH);
        network.server.listener.queued = 17;
        CHECK_EQ(connect_error((struct ip_endpoint){network.server.address, 80}), ETIMEDOUT);
        CHECK_EQ(network.server.counters->drop_backlog, 7);
        network_stop();
    }
}

TEST(a_handshake_waits_for_room_in_the_backlog)
{
    network_start((struct network_settings){0});
    client = network_connect(40000, (struct end){.to_send = 10}, defaults);
    network_await(client, TCPIP_CONNECTED);
    network.server.listener.queued = 17;
    network_run(2 * SECOND);
    CHECK_EQ(network.server.accepted_count, 0);
    network.server.listener.queued = 16;
    network_run(10 * SECOND);
    CHECK_EQ(network.server.accepted_count, 1);
    CHECK_EQ(network.server.accepted->received, 10);
}

TEST(two_ends_that_open_at_once_make_one_connection)
{
    start_connected(defaults);
    struct tcpip_connection *other;
    struct ip_endpoint first = {network.client.address, 5000}, second = {network.server.address, SERVER_PORT};
    CHECK_EQ(tcpip_connect(network.server.stack, &second, &first, &defaults, &other), 0);
    client = network_connect(5000, (struct end){.to_send = 3000}, defaults);
    network_run(10 * LINK_DELAY);
    CHECK_EQ(tcpip_status(other).unread, 3000);
    CHECK_EQ(network.server.accepted_count, 1);
}

TEST(a_half_closed_connection_still_carries_the_other_direction)
{
    start_connected(defaults);
    tcpip_shutdown(client->connection);
    network_await(server, TCPIP_PEER_CLOSED);
    struct iovec spans[2];
    CHECK_EQ(tcpip_send_reserve(client->connection, 1, spans), -EPIPE);
    network_run(600 * SECOND);
    end_send(server, 50000);
    network_run(SECOND);
    CHECK_EQ(client->received, 50000);
    CHECK_EQ(tcpip_status(client->connection).conditions, TCPIP_CONNECTED);
}

TEST(an_orphan_delivers_its_data_and_leaves_nothing_behind)
{
    start_connected(defaults);
    end_send(client, 300000);
    tcpip_close(client->connection);
    network_await(server, TCPIP_PEER_CLOSED);
    CHECK_EQ(server->received, 300000);
    tcpip_close(server->connection);
    network_run(59 * SECOND);
    CHECK_EQ(network.client.stack->connections.count, 1);
    CHECK_EQ(network.server.stack->connections.count, 0);
    network_run(2 * SECOND);
    CHECK_EQ(network.client.stack->connections.count, 0);
    CHECK_EQ(network.client.counters->resets_out, 0);
}

TEST(an_orphan_gives_up_on_a_peer_that_never_reads)
{
    start_connected(defaults);
    server->deaf = true;
    end_send(client, 2 * MIB);
    network_run(SECOND);
    tcpip_close(client->connection);
    CHECK(network_await(server, TCPIP_CLOSED) < 61 * SECOND);
    CHECK_EQ(server->error, ECONNRESET);
    CHECK_EQ(network.client.stack->buffer_bytes, 0);
    CHECK_EQ(network.client.counters->bytes_abandoned,
             client->sent - tcpip_status(server->connection).unread);
}

TEST(a_stack_is_silent_on_ports_that_it_does_not_own)
{
    network_start((struct network_settings){0});
    network.server.disowns_ports = true;
    client = network_connect(1, (struct end){0}, defaults);
    network_run(SECOND);
    uint64_t frames = network.server.counters->frames_out;
    struct tcpip_datagram datagram = {.local.address = network.client.address,
                                      .remote = {network.server.address, 1},
                                      .data = "\10\0\0\0\0\0\0",
                                      .size = 8};
    CHECK_EQ(tcpip_send_udp(network.client.stack, &datagram), 0);
    CHECK_EQ(tcpip_send_echo(network.client.stack, &datagram), 0);
    network_run(5 * SECOND);
    CHECK_EQ(client->events, 0);
    CHECK_EQ(network.server.counters->frames_out, frames);
    CHECK(network.server.counters->drop_not_for_us >= 3);
}

TEST(a_syn_that_meets_the_peers_old_connection_is_soon_sent_again)
{
    start_connected(defaults);
    network.client.muted = true;
    tcpip_abort(client->connection);
    network_run(SECOND);
    network.client.muted = false;
    client = network_connect(tcpip_status(server->connection).remote.port, (struct end){0}, defaults);
    CHECK(network_await(client, TCPIP_CONNECTED) < 100 * MILLISECOND);
}

TEST(a_closed_connection_holds_its_port_until_time_wait)
{
    start_connected(defaults);
    tcpip_close(client->connection);
    network_await(server, TCPIP_PEER_CLOSED);
    CHECK_EQ(network.client.ports_held, 1);
    tcpip_close(server->connection);
    network_run(SECOND);
    CHECK_EQ(network.client.stack->connections.count, 1);
    CHECK_EQ(network.client.ports_held + network.server.ports_held, 0);
}

TEST(closing_with_unread_data_resets_and_the_peer_keeps_what_it_had)
{
    start_connected(defaults);
    client->deaf = server->deaf = true;
    end_send(client, 10);
    end_send(server, 20);
    network_run(SECOND);
    tcpip_close(server->connection);
    network_await(client, TCPIP_CLOSED);
    CHECK_EQ(client->error, ECONNRESET);
    CHECK_EQ(tcpip_status(client->connection).unread, 20);
}

TEST(data_for_a_closed_end_is_answered_with_a_reset)
{
    start_connected(defaults);
    tcpip_close(server->connection);
    network_await(client, TCPIP_PEER_CLOSED);
    end_send(client, 1);
    network_await(client, TCPIP_CLOSED);
    CHECK_EQ(client->error, EPIPE);
}

TEST(time_wait_holds_the_endpoints_for_a_second_against_connect_and_not_against_a_new_syn)
{
    for (int client_first = 0; client_first < 2; client_first++) {
        start_connected(defaults);
        struct tcpip_status status = tcpip_status(client->connection);
        tcpip_close((client_first ? client : server)->connection);
        network_run(MILLISECOND);
        tcpip_close((client_first ? server : client)->connection);
        network_run(MILLISECOND);
        if (client_first) {
            struct tcpip_connection *unused;
            CHECK_EQ(tcpip_connect(network.client.stack, &status.local, &status.remote, &defaults, &unused),
                     -EADDRNOTAVAIL);
            network_run(SECOND);
        }
        CHECK(network_await(network_connect(status.local.port, (struct end){0}, defaults), TCPIP_CONNECTED) <
              MILLISECOND);
        network_stop();
    }
}

static uint64_t segments_for_three_small_writes(struct tcpip_options options)
{
    start_connected(options);
    uint64_t before = network.client.counters->segments_out;
    for (int i = 0; i < 3; i++)
        end_send(client, 10);
    uint64_t count = network.client.counters->segments_out - before;
    network_run(201 * MILLISECOND);
    CHECK_EQ(server->received, 30);
    network_stop();
    return count;
}

TEST(nagle_and_cork_hold_small_writes_back_for_a_while)
{
    CHECK_EQ(segments_for_three_small_writes((struct tcpip_options){.no_delay = true}), 3);
    CHECK_EQ(segments_for_three_small_writes(defaults), 1);
    CHECK_EQ(segments_for_three_small_writes((struct tcpip_options){.cork = true}), 0);
}

TEST(an_end_that_answers_delays_its_acknowledgement)
{
    start_connected(defaults);
    end_send(client, 10);
    network_run(MILLISECOND);
    end_send(server, 10);
    network_run(MILLISECOND);
    end_send(client, 10);
    network_run(TCP_ACK_DELAY / 2);
    CHECK_EQ(tcpip_status(client->connection).unacknowledged, 10);
    network_run(TCP_ACK_DELAY);
    CHECK_EQ(tcpip_status(client->connection).unacknowledged, 0);
    CHECK_EQ(network.client.counters->retransmissions, 0);
}

TEST(quick_acknowledgements_can_be_turned_off_and_on)
{
    start_connected(defaults);
    end_send(client, 10); /* the first read opens the window, which is announced at once */
    network_run(MILLISECOND);
    tcpip_set_quick_ack(server->connection, false);
    end_send(client, 10);
    network_run(MILLISECOND);
    CHECK_EQ(tcpip_status(client->connection).unacknowledged, 10);
    tcpip_set_quick_ack(server->connection, true);
    network_run(MILLISECOND);
    CHECK_EQ(tcpip_status(client->connection).unacknowledged, 0);
}

TEST(a_low_water_mark_stops_a_writer_until_the_unsent_bytes_have_gone)
{
    start_connected((struct tcpip_options){.unsent_low_water = 1000});
    end_send(client, 3 * MIB);
    CHECK(client->sent < TCPIP_DEFAULT_BUFFER / 2);
    network_run(10 * SECOND);
    CHECK_EQ(server->received, 3 * MIB);
}

TEST(an_orphan_waits_for_the_peers_fin_only_until_its_timeout)
{
    start_connected((struct tcpip_options){.fin_timeout = 5 * SECOND});
    tcpip_close(client->connection);
    network_run(4 * SECOND);
    CHECK_EQ(network.client.stack->connections.count, 1);
    network_run(2 * SECOND);
    CHECK_EQ(network.client.stack->connections.count, 0);
}

TEST(keepalive_spares_a_live_peer_and_finds_a_dead_one)
{
    start_connected((struct tcpip_options){.keepalive = true,
                                           .keepalive_idle = 10 * SECOND,
                                           .keepalive_interval = SECOND,
                                           .keepalive_count = 3});
    network_run(101 * SECOND);
    CHECK(!(client->events & TCPIP_CLOSED));
    network.server.muted = true;
    CHECK_EQ(network_await(client, TCPIP_CLOSED) / SECOND, 12);
    CHECK_EQ(client->error, ETIMEDOUT);
}

TEST(unacknowledged_data_times_out_with_backoff_or_at_the_user_timeout)
{
    const int64_t timeouts[] = {0, 5 * SECOND}, seconds[] = {925, 5};
    for (size_t i = 0; i < ARRAY_SIZE(timeouts); i++) {
        start_connected((struct tcpip_options){.user_timeout = timeouts[i]});
        network.lose_next = SIZE_MAX;
        end_send(client, 10);
        CHECK_EQ(network_await(client, TCPIP_CLOSED) / SECOND, seconds[i]);
        CHECK_EQ(client->error, ETIMEDOUT);
        network_stop();
    }
}

TEST(tcp_info_shows_what_was_agreed_and_measured)
{
    start_connected((struct tcpip_options){.max_segment = 1000});
    struct tcp_info info;
    tcpip_get_info(server->connection, &info);
    CHECK_EQ(info.tcpi_state, TCP_ESTABLISHED);
    CHECK_EQ(info.tcpi_options, TCPI_OPT_TIMESTAMPS | TCPI_OPT_SACK | TCPI_OPT_WSCALE);
    CHECK_EQ(info.tcpi_snd_mss, 988);
    CHECK_EQ(info.tcpi_snd_cwnd, 10);
    CHECK_EQ(info.tcpi_rtt, 2 * LINK_DELAY / MICROSECOND);
}

TEST(ten_thousand_idle_connections_have_no_timer_and_under_a_kibibyte_each)
{
    start_connected(defaults);
    size_t before = memory_in_use();
    network.server.accept_as.to_send = 2000;
    for (uint16_t port = 1; port <= 10000; port++)
        network_connect(port, (struct end){.to_send = 2000}, defaults);
    network_run(10 * SECOND);
    CHECK_EQ(network.server.accepted_count, 10001);
    CHECK_EQ(network.server.accepted->received, 2000);
    CHECK_EQ(timer_queue_next(&network.timers), TIME_NEVER);
    CHECK(memory_in_use() - before < 20000 * KIB);
    network_stop();
}

TEST(running_out_of_memory_delays_a_stream_and_does_not_harm_it)
{
    start_connected(defaults);
    end_send(client, 500000);
    network_run(5 * LINK_DELAY);
    memory_set_budget(0);
    struct iovec spans[2];
    CHECK_EQ(tcpip_send_reserve(server->connection, 1, spans), -ENOMEM);
    network_run(5 * SECOND);
    CHECK(server->received < 500000);
    memory_set_budget(GIB);
    network_run(60 * SECOND);
    CHECK_EQ(server->received, 500000);
    network_stop();
}
