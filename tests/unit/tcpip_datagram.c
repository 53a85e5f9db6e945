/* UDP, echoes, errors, neighbours and routes. */
#include "tests/check.h"
#include "tests/unit/tcpip_network.h"

static uint8_t payload[IP_MAX_PACKET_BYTES];

static struct tcpip_datagram to_server(size_t size)
{
    for (size_t i = 0; i < size; i++)
        payload[i] = (uint8_t)network_random();
    return (struct tcpip_datagram){
        .local.port = 5353, .remote = {network.server.address, SERVER_PORT}, .data = payload, .size = size};
}

static int send_and_wait(struct tcpip_datagram datagram)
{
    int result = tcpip_send_udp(network.client.stack, &datagram);
    network_run(4 * SECOND);
    return result;
}

TEST(datagrams_of_every_size_arrive_whole_from_fragments_in_any_order)
{
    for (int v6 = 0; v6 < 2; v6++) {
        network_start((struct network_settings){.v6 = v6, .delaying = 50});
        const size_t largest = v6 ? 65527 : 65507, sizes[] = {0, 1, 1452, 1453, 1472, 1473, 9001, largest};
        for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
            struct tcpip_datagram datagram = to_server(sizes[i]);
            datagram.ttl = 7;
            datagram.tos = 0x28;
            CHECK_EQ(send_and_wait(datagram), 0);
            const struct tcpip_datagram *got = &network.server.datagram;
            CHECK_EQ(network.server.datagram_count, i + 1);
            CHECK(got->size == sizes[i] && !memcmp(got->data, payload, sizes[i]));
            CHECK(got->ttl == 7 && got->tos == 0x28);
            CHECK(ip_endpoint_equal(&got->remote, &(struct ip_endpoint){network.client.address, 5353}));
        }
        CHECK_EQ(send_and_wait(to_server(largest + 1)), -EMSGSIZE);
        struct tcpip_datagram unsplittable = to_server(LINK_MTU);
        unsplittable.dont_fragment = true;
        CHECK_EQ(send_and_wait(unsplittable), -EMSGSIZE);
        network_stop();
    }
}

TEST(a_frame_of_several_udp_segments_is_delivered_as_several_datagrams)
{
    network_start((struct network_settings){0});
    send_and_wait(to_server(1050));
    struct virtio_net_hdr offload = {.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM, .gso_type = 5, .gso_size = 500};
    host_inject(&network.server, offload, network.client.frame, network.client.frame_size);
    CHECK_EQ(network.server.datagram_count, 1 + 3);
    CHECK(network.server.datagram.size == 50 && !memcmp(network.server.datagram.data, payload + 1000, 50));
}

TEST(a_closed_port_and_a_missing_host_come_back_as_errors)
{
    for (int v6 = 0; v6 < 2; v6++) {
        network_start((struct network_settings){.v6 = v6});
        const struct tcpip_error *error = &network.client.error;
        struct tcpip_datagram datagram = to_server(4000);
        datagram.remote.port = 81;
        send_and_wait(datagram);
        CHECK(error->error == ECONNREFUSED && error->hard && error->protocol == IPPROTO_UDP);
        CHECK(error->local.port == 5353 && ip_endpoint_equal(&error->remote, &datagram.remote));
        datagram.remote.address = network_address(9);
        send_and_wait(datagram);
        CHECK(error->error == EHOSTUNREACH && !error->hard);
        CHECK_EQ(network.client.error_count, 2);
        network_stop();
    }
}

TEST(errors_are_rate_limited_and_never_answer_a_broadcast)
{
    network_start((struct network_settings){0});
    struct tcpip_datagram datagram = to_server(1);
    datagram.remote = (struct ip_endpoint){IP_ADDRESS_V4(10, 0, 255, 255), 81};
    send_and_wait(datagram);
    CHECK_EQ(network.server.counters->drop_no_port, 1);
    datagram.remote.address = network.server.address;
    for (int i = 0; i < 199; i++)
        tcpip_send_udp(network.client.stack, &datagram);
    send_and_wait(datagram);
    CHECK_EQ(network.client.error_count, 50);
    CHECK_EQ(network.server.counters->drop_rate_limit, 150);
}

TEST(an_echo_comes_back_with_the_port_as_its_identifier)
{
    for (int v6 = 0; v6 < 2; v6++) {
        network_start((struct network_settings){.v6 = v6});
        struct tcpip_datagram datagram = to_server(3000);
        payload[0] = 13;
        payload[1] = 0;
        CHECK_EQ(tcpip_send_echo(network.client.stack, &datagram), -EINVAL);
        payload[0] = v6 ? 128 : 8;
        CHECK_EQ(tcpip_send_echo(network.client.stack, &datagram), 0);
        network_run(SECOND);
        CHECK(network.client.datagram.local.port == 5353 && network.client.datagram.size == 3000);
        CHECK_EQ(network.client.datagram_data[0], v6 ? 129 : 0);
        CHECK(!memcmp(network.client.datagram_data + 6, payload + 6, 3000 - 6));
        network_stop();
    }
}

TEST(a_neighbour_that_changes_its_link_address_is_found_again)
{
    for (int v6 = 0; v6 < 2; v6++) {
        network_start((struct network_settings){.v6 = v6});
        send_and_wait(to_server(1));
        network.server.stack->config.mac[1] = 0x77;
        network_run(30 * SECOND);
        send_and_wait(to_server(2));
        send_and_wait(to_server(3));
        CHECK_EQ(network.server.datagram.size, 3);
        network_stop();
    }
}

static bool goes(struct tcpip *stack, struct ip_address to, struct ip_address from, struct ip_address via)
{
    struct ip_address source, next_hop;
    return !tcpip_select_source(stack, &to, &source) && !ip_next_hop(stack, &to, &next_hop) &&
           ip_address_equal(&source, &from) && ip_address_equal(&next_hop, &via);
}

TEST(the_longest_prefix_then_the_lowest_metric_gives_the_next_hop_and_the_source)
{
    const struct ip_address first = IP_ADDRESS_V4(10, 0, 0, 2), second = IP_ADDRESS_V4(10, 1, 0, 2);
    const struct ip_address near = IP_ADDRESS_V4(10, 0, 0, 15), gateway = IP_ADDRESS_V4(10, 1, 0, 1);
    const struct ip_address link = {{0xfe, 0x80, [15] = 2}}, router = {{0xfe, 0x80, [15] = 1}};
    const struct ip_address global = {{0xfd, [15] = 2}}, far = {{0x20, 0x01, 0x0d, 0xb8, [15] = 1}};
    struct ip_prefix addresses[] = {{first, 28}, {second, 24}, {link, 64}, {global, 64}};
    const struct ip_route routes[] = {
        {{IP_ADDRESS_V4(0, 0, 0, 0), 0}, near, 200},
        {{IP_ADDRESS_V4(0, 0, 0, 0), 0}, gateway, 100},
        {.destination = {first, 28}, .metric = 300},
        {.gateway = router},
    };
    struct tcpip_config config = {.timers = &network.timers,
                                  .mtu = LINK_MTU,
                                  .addresses = addresses,
                                  .address_count = ARRAY_SIZE(addresses),
                                  .routes = routes,
                                  .route_count = ARRAY_SIZE(routes)};
    struct tcpip *stack;
    CHECK_EQ(tcpip_create(&config, &stack), 0);
    CHECK(goes(stack, IP_ADDRESS_V4(10, 0, 0, 14), first, IP_ADDRESS_V4(10, 0, 0, 14)));
    CHECK(goes(stack, IP_ADDRESS_V4(10, 0, 0, 16), second, gateway));
    CHECK(goes(stack, far, global, router));
    CHECK(goes(stack, router, link, router));
    CHECK(tcpip_is_broadcast(stack, &near));
    tcpip_destroy(stack);
    addresses[0].length = 33;
    CHECK_EQ(tcpip_create(&config, &stack), -EINVAL);
}
