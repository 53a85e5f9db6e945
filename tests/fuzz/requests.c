/*
 * A broken sentry's network requests, and what it does with the descriptors that it gets. The first byte of
 * an input chooses the terms. All happens in an empty network namespace with two servers on its loopback, of
 * which the rules allow one. Addresses come from a short list: loopback, or reserved for documentation.
 */
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/net/endpoint.h"
#include "base/net/host_datagram.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/net/requests.h"
#include "tests/fuzz/support/target.h"

#define ALLOWED_PORT 7
#define FORBIDDEN_PORT 9
#define PICK(array) (array)[reader_u8(&input) % ARRAY_SIZE(array)]

struct server {
    int listener, datagrams;
};

static struct reader input;
static struct network_settings settings;
static struct server allowed, forbidden;
static int sentry_end, broker_end;
/* From the broker, or accepted by the allowed server. */
static struct held {
    int fd;
    uint32_t handle;
} held[4];

static struct server serve(uint16_t port)
{
    struct socket_address address =
        endpoint_encode(AF_INET, &(struct ip_endpoint){IP_ADDRESS_V4(127, 0, 0, 1), port}, 0);
    struct server server = {socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0),
                            socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0)};
    REQUIRE(!bind(server.listener, (struct sockaddr *)address.bytes, address.size));
    REQUIRE(!bind(server.datagrams, (struct sockaddr *)address.bytes, address.size));
    REQUIRE(!listen(server.listener, SOMAXCONN));
    return server;
}

/* Returns whether anything had reached it. */
static bool clear(const struct server *server)
{
    bool reached = false;
    for (int fd; (fd = accept(server->listener, NULL, NULL)) >= 0; reached = true) {
        host_socket_abort(fd);
        close(fd);
    }
    while (recv(server->datagrams, NULL, 0, 0) >= 0)
        reached = true;
    return reached;
}

static struct ip_endpoint take_endpoint(void)
{
    const struct ip_address addresses[] = {
        IP_ADDRESS_V4(127, 0, 0, 1),
        IP_ADDRESS_V4(0, 0, 0, 0),
        {{0}},
        {{[15] = 1}},
        IP_ADDRESS_V4(127, 0, 0, 2),
        IP_ADDRESS_V4(192, 0, 2, 1),
        {{0x20, 0x01, 0x0d, 0xb8, [15] = 1}},
    };
    const uint16_t ports[] = {0, ALLOWED_PORT, FORBIDDEN_PORT, DNS_PORT, 8000};
    struct ip_address address = PICK(addresses);
    return (struct ip_endpoint){address, PICK(ports)};
}

static struct network_request take_request(const struct held *about)
{
    static const int kinds[][3] = {
        {AF_INET, SOCK_STREAM, IPPROTO_TCP}, {AF_INET6, SOCK_STREAM, IPPROTO_TCP},
        {AF_INET, SOCK_DGRAM, IPPROTO_UDP},  {AF_INET6, SOCK_DGRAM, IPPROTO_UDP},
        {AF_INET, SOCK_DGRAM, IPPROTO_ICMP}, {AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6},
    };
    struct network_request request = {reader_u8(&input), .backlog = 4, .handle = about->handle};
    const int *kind = PICK(kinds);
    request.family = kind[0];
    request.type = kind[1];
    request.protocol = kind[2];
    struct ip_endpoint local = take_endpoint(), remote = take_endpoint();
    for (int left = reader_u8(&input) % 8; left--;) {
        size_t at = reader_u8(&input) % sizeof(request);
        ((uint8_t *)&request)[at] = reader_u8(&input);
    }
    request.local = local;
    request.remote = remote;
    return request;
}

static void hold(struct held *place, int fd, uint32_t handle)
{
    if (fd < 0)
        return;
    fd_close(&place->fd);
    *place = (struct held){fd, handle};
}

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static void ask(struct network_request request, int attached, struct held *place)
{
    static struct network_description answer;
    int fd;
    REQUIRE(!fd_send(sentry_end, &request, sizeof(request), attached) && network_requests_serve(broker_end));
    REQUIRE(fd_receive(sentry_end, &answer, sizeof(answer), &fd) >= (ssize_t)sizeof(answer.reply));
    REQUIRE(answer.reply.sequence == request.sequence && answer.reply.error <= 0);
    if (fd < 0)
        return;
    REQUIRE(!answer.reply.error && socket_option(fd, SO_TYPE) != SOCK_RAW);
    REQUIRE(settings.guarded ? socket_option(fd, SO_DOMAIN) == AF_UNIX : settings.link == LINK_RELAY);
    hold(place, fd, answer.reply.handle);
}

static void send_bytes(int fd)
{
    struct host_datagram header = {.remote = take_endpoint(), .ttl = reader_u8(&input)};
    header.local = take_endpoint().address;
    header.scope = header.dont_fragment = reader_u8(&input) % 2;
    size_t size = reader_u8(&input);
    struct reader payload = reader_split(&input, MIN(size, input.size));
    if (socket_option(fd, SO_TYPE) == SOCK_SEQPACKET)
        host_datagram_put(fd, &header, payload);
    else
        send(fd, payload.data, payload.size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void echo(int fd)
{
    char bytes[256];
    struct sockaddr_storage sender;
    socklen_t length = sizeof(sender);
    ssize_t size = recvfrom(fd, bytes, sizeof(bytes), 0, (struct sockaddr *)&sender, &length);
    if (size >= 0)
        sendto(fd, bytes, (size_t)size, 0, (struct sockaddr *)&sender, length);
}

static void take_step(void)
{
    uint8_t step = reader_u8(&input);
    struct held *one = &held[step / 8 % ARRAY_SIZE(held)], *other = &held[step / 32 % ARRAY_SIZE(held)];
    if (step % 8 < 2)
        ask(take_request(one), step % 8 ? one->fd : -1, other);
    else if (step % 8 == 2)
        send_bytes(one->fd);
    else if (step % 8 == 3)
        recv(one->fd, (char[256]){0}, 256, MSG_DONTWAIT);
    else if (step % 8 == 4)
        shutdown(one->fd, step / 32 % 3);
    else if (step % 8 == 5)
        fd_close(&one->fd);
    else if (step % 8 == 6)
        hold(one, accept(allowed.listener, NULL, NULL), 0);
    else
        echo(allowed.datagrams);
    loop_turn();
}

static void run(struct reader given)
{
    input = given;
    uint8_t how = reader_u8(&input);
    settings = (struct network_settings){.link = how & 1 ? LINK_RELAY : LINK_NONE,
                                         .guarded = how & 2,
                                         .outward = (how & 6) == 6,
                                         .host_sockets = how & 8,
                                         .fd_directory = -1};
    network_requests_init(&settings);
    flows_init(settings.outward);
    gate_seal(true);
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        held[i] = (struct held){-1, 0};
    for (int left = TARGET_MAX_STEPS; left && input.size; left--)
        take_step();

    flows_release_all();
    loop_turn();
    flows_destroy_all();
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        fd_close(&held[i].fd);
    clear(&allowed);
    REQUIRE(!clear(&forbidden) || (!settings.guarded && settings.link == LINK_RELAY));
}

static bool is_busy(void)
{
    return true;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    static char *rules[] = {"127.0.0.1:7", "127.0.0.1:8000", "[::1]:8000", "192.0.2.1:7", "example.test"};
    static const struct policy policy = {.network = {{{rules, ARRAY_SIZE(rules)}}, 1}};
    int ends[2];
    target_isolate();
    log_redirect(-1);
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
    sentry_end = ends[0];
    broker_end = ends[1];
    allowed = serve(ALLOWED_PORT);
    forbidden = serve(FORBIDDEN_PORT);
    /* Otherwise an input would find its port taken by the last one's connections. */
    REQUIRE(!fd_write_text(AT_FDCWD, "/proc/sys/net/ipv4/tcp_max_tw_buckets", "0"));
    REQUIRE(!loop_init() && !gate_init(&policy, &(struct error){0}));
    loop_set_idler(is_busy);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
