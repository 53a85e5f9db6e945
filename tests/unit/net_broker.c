/* The broker's answers to the sentry, well-formed or not. Every test has a network namespace of its own. */
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/net/endpoint.h"
#include "base/net/host_datagram.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/name_files.h"
#include "broker/net/requests.h"
#include "broker/net/unix_sockets.h"
#include "tests/check.h"

static int sentry_end, broker_end;

static void start(struct network_settings settings)
{
    if (unshare(CLONE_NEWNET))
        SKIP("making a network namespace takes root");
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK_OK(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
    sentry_end = ends[0];
    broker_end = ends[1];
    settings.fd_directory = (int)CHECK_OK(open("/proc/self/fd", O_PATH));
    network_requests_init(&settings);
}

static const struct network_description *describe(void)
{
    static struct network_description description;
    CHECK_EQ(fd_send(sentry_end, &(struct network_request){.kind = NETWORK_DESCRIBE},
                     sizeof(struct network_request), -1),
             0);
    CHECK(network_requests_serve(broker_end));
    CHECK_EQ(fd_receive(sentry_end, &description, sizeof(description), NULL), sizeof(description));
    CHECK_EQ(description.reply.error, 0);
    return &description;
}

/* Returns the descriptor or -errno. */
static int ask(struct network_request request, int attached)
{
    struct network_status status;
    int fd;
    request.sequence = 7;
    CHECK_EQ(fd_send(sentry_end, &request, sizeof(request), attached), 0);
    CHECK(network_requests_serve(broker_end));
    CHECK_EQ(fd_receive(sentry_end, &status, sizeof(status), &fd), sizeof(status));
    struct network_reply reply = status.reply;
    CHECK_EQ(reply.sequence, 7);
    CHECK_EQ(fd < 0, reply.error != 0);
    return reply.error ? reply.error : fd;
}

static struct network_request tcp_request(enum network_request_kind kind)
{
    struct ip_endpoint loopback = {IP_ADDRESS_V4(127, 0, 0, 1), 0};
    return (struct network_request){kind,
                                    .family = AF_INET,
                                    .type = SOCK_STREAM,
                                    .protocol = IPPROTO_TCP,
                                    .local = loopback,
                                    .remote = {loopback.address, 53}};
}

TEST(a_new_empty_namespace_has_no_link_and_gives_no_socket)
{
    start((struct network_settings){.automatic = true, .new_namespace = true});
    CHECK_EQ(describe()->link, LINK_NONE);
    CHECK_EQ(ask(tcp_request(NETWORK_LISTEN), -1), -ECONNREFUSED);
    CHECK_EQ(ask(tcp_request(NETWORK_CONNECT), -1), -ECONNREFUSED);
    CHECK_EQ(ask((struct network_request){.kind = NETWORK_TAKE_VETH}, -1), -EPERM);
}

TEST(a_joined_namespace_without_a_veth_is_relayed)
{
    start((struct network_settings){.automatic = true});
    CHECK_EQ(describe()->link, LINK_RELAY);
    CHECK_STR(describe()->layout.interfaces[0].name, "lo");
    int listening = 0, fd = ask(tcp_request(NETWORK_LISTEN), -1);
    CHECK_OK(getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)}));
    CHECK(listening);
    for (uint32_t kind = NETWORK_RESERVE_PORT; kind <= NETWORK_RESTORE_PORT; kind++)
        CHECK_EQ(ask((struct network_request){kind, .local.port = 80}, -1), -EPERM);
    CHECK_EQ(ask((struct network_request){.kind = NETWORK_TAKE_VETH}, -1), -EPERM);
}

TEST(only_tcp_udp_and_ping_sockets_are_opened)
{
    start((struct network_settings){.link = LINK_RELAY});
    describe();
    struct network_request bad[6];
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        bad[i] = tcp_request(NETWORK_BIND);
    bad[0].family = AF_PACKET;
    bad[1].type = SOCK_RAW;
    bad[2].protocol = IPPROTO_SCTP;
    bad[3].type |= SOCK_NONBLOCK;
    bad[4].local.address = ip_address_any(AF_INET6);
    bad[5].kind = NETWORK_REQUEST_KINDS;
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        CHECK_EQ(ask(bad[i], -1), -EINVAL);
}

TEST(a_message_of_the_wrong_size_is_dropped_with_its_descriptor)
{
    start((struct network_settings){.link = LINK_RELAY});
    char bytes[2 * sizeof(struct network_request)] = "";
    int ends[2];
    CHECK_OK(pipe2(ends, O_NONBLOCK));
    for (size_t size = 1; size <= sizeof(bytes); size += sizeof(bytes) - 1) {
        CHECK_EQ(fd_send(sentry_end, bytes, size, ends[1]), 0);
        CHECK(network_requests_serve(broker_end));
        CHECK_EQ(fd_receive(sentry_end, bytes, sizeof(bytes), NULL), -EAGAIN);
    }
    close(ends[1]);
    CHECK_EQ(read(ends[0], bytes, 1), 0);
    close(sentry_end);
    CHECK(!network_requests_serve(broker_end));
}

TEST(a_sentry_that_never_reads_does_not_hold_the_broker_up)
{
    start((struct network_settings){.link = LINK_NONE});
    struct network_request request = {.kind = NETWORK_DESCRIBE};
    for (int i = 0; i < 200; i++) {
        CHECK_EQ(fd_send(sentry_end, &request, sizeof(request), -1), 0);
        CHECK(network_requests_serve(broker_end));
    }
}

static int listen_at_file(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_OK(
        bind(listener, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "s"}, sizeof(struct sockaddr_un)));
    CHECK_OK(listen(listener, 1));
    return (int)CHECK_OK(open("s", O_PATH));
}

static void mark_as_guests(const char *path)
{
    const struct timespec mark = {1, GUEST_SOCKET_MARK_NANOSECONDS};
    CHECK_OK(utimensat(AT_FDCWD, path, (struct timespec[]){mark, mark}, 0));
}

static const struct network_request unix_request = {.kind = NETWORK_CONNECT_UNIX, .type = SOCK_STREAM};

TEST(a_host_socket_is_refused_without_the_flag)
{
    start((struct network_settings){.link = LINK_RELAY});
    CHECK_EQ(ask(unix_request, listen_at_file()), -ECONNREFUSED);
}

TEST(with_the_flag_only_the_handle_of_a_socket_file_is_connected_to)
{
    start((struct network_settings){.host_sockets = true});
    CHECK_OK(symlink("s", "link"));
    int file = listen_at_file(), link = open("link", O_PATH | O_NOFOLLOW);
    CHECK_EQ(ask(unix_request, -1), -EINVAL);
    CHECK_EQ(ask(unix_request, link), -EINVAL);
    CHECK(ask(unix_request, file) >= 0);
}

TEST(a_host_socket_is_refused_even_if_its_file_has_the_mark_of_a_guests)
{
    start((struct network_settings){.has_writable_bind = true, .in_pod = true});
    int file = listen_at_file();
    CHECK_EQ(ask(unix_request, file), -ECONNREFUSED);
    mark_as_guests("s");
    CHECK_EQ(ask(unix_request, file), -ECONNREFUSED);
}

TEST(a_guests_socket_is_bound_to_a_plain_name_and_only_such_a_one_listens)
{
    start((struct network_settings){.has_writable_bind = true});
    int directory = (int)CHECK_OK(open(".", O_PATH));
    struct network_request binding = {.kind = NETWORK_BIND_UNIX, .type = SOCK_STREAM, .name = "./s"};
    CHECK_EQ(ask(binding, directory), -EINVAL);
    memset(binding.name, 'x', sizeof(binding.name));
    CHECK_EQ(ask(binding, directory), -EINVAL);
    strcpy(binding.name, "s");
    int bound = ask(binding, directory);
    CHECK(bound >= 0);
    binding.type = SOCK_DGRAM;
    CHECK_EQ(ask(binding, directory), -EINVAL);

    CHECK_EQ(unix_sockets_listen(socket(AF_INET, SOCK_STREAM, 0), 1), -EINVAL);
    CHECK_EQ(unix_sockets_listen(bound, 1), 0);
    CHECK_OK(fchdir(directory));
    mark_as_guests("s");
    CHECK(ask(unix_request, open("s", O_PATH)) >= 0);
}

TEST(no_socket_is_bound_without_a_writable_bind)
{
    start((struct network_settings){.host_sockets = true});
    const struct network_request binding = {.kind = NETWORK_BIND_UNIX, .type = SOCK_STREAM, .name = "s"};
    CHECK_EQ(ask(binding, open(".", O_PATH)), -EOPNOTSUPP);
}

TEST(name_servers_are_those_that_a_regular_resolv_conf_names)
{
    static const char text[] =
        "# nameserver 127.0.0.12\nnameserver 127.0.0.110\nnameserver\t127.0.0.11\nnameserver ::1";
    int fd_directory = (int)CHECK_OK(open("/proc/self/fd", O_PATH));
    int root = (int)CHECK_OK(open("/", O_PATH));
    CHECK_OK(mkdir("etc", 0755));
    if (chroot("."))
        SKIP("chroot takes root");
    CHECK_OK(mkfifo("/etc/resolv.conf", 0644));
    struct name_settings settings;
    name_files_read_settings(fd_directory, &settings);
    CHECK_EQ(settings.server_count, 0);
    CHECK_OK(unlink("/etc/resolv.conf"));
    CHECK_EQ(fd_write_all(creat("/etc/resolv.conf", 0644), text, strlen(text)), 0);
    name_files_read_settings(fd_directory, &settings);
    CHECK_EQ(settings.server_count, 3);
    CHECK(ip_address_equal(&settings.servers[0].address, &IP_ADDRESS_V4(127, 0, 0, 110)));
    CHECK(ip_address_equal(&settings.servers[1].address, &IP_ADDRESS_V4(127, 0, 0, 11)));
    CHECK(ip_address_equal(&settings.servers[2].address, &(struct ip_address){{[15] = 1}}));
    /* The leak checker reads /proc at exit. */
    CHECK_OK(fchdir(root));
    CHECK_OK(chroot("."));
}

static void start_guarded(struct network_settings settings, const char *rule)
{
    static struct policy policy;
    struct error error;
    policy.network = (struct policy_allowance){.layers = {{(char **)&rule, 1}}, .layer_count = rule ? 1 : 0};
    settings.guarded = true;
    start(settings);
    CHECK_EQ(loop_init(), 0);
    flows_init(settings.outward);
    CHECK_EQ(gate_init(&policy, &error), 0);
}

static int family_of(int fd)
{
    int family;
    CHECK_OK(getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)}));
    return family;
}

TEST(a_guarded_link_gives_only_unix_sockets_and_judges_each_request)
{
    start_guarded((struct network_settings){.link = LINK_RELAY}, "127.0.0.1:7");
    describe();
    struct network_request request = tcp_request(NETWORK_LISTEN);
    request.local.port = 7;
    CHECK_EQ(family_of(ask(request, -1)), AF_UNIX);
    request = tcp_request(NETWORK_CONNECT);
    request.remote.port = 7;
    CHECK_EQ(family_of(ask(request, -1)), AF_UNIX);
    request.remote.port = 8;
    CHECK_EQ(ask(request, -1), -ECONNREFUSED);
    request.type = SOCK_DGRAM;
    request.protocol = IPPROTO_UDP;
    int datagrams = ask(request, -1);
    CHECK_EQ(family_of(datagrams), AF_UNIX);

    /* Handles count from 1. */
    CHECK_EQ(
        host_datagram_put(datagrams, &(struct host_datagram){.remote = request.remote}, READER_INIT("", 0)),
        0);
    CHECK_EQ(ask((struct network_request){NETWORK_SEND, .handle = 3}, -1), -ECONNREFUSED);
    CHECK_OK(write(datagrams, "short", 5));
    CHECK_EQ(ask((struct network_request){NETWORK_SEND, .handle = 3}, -1), -EINVAL);
    CHECK_EQ(ask((struct network_request){NETWORK_SEND, .handle = 2}, -1), -EINVAL);
    CHECK_EQ(ask((struct network_request){NETWORK_ACCEPT, .handle = 2}, -1), -EINVAL);
    CHECK_EQ(ask((struct network_request){NETWORK_RELEASE, .handle = 4}, -1), -EBADF);
    CHECK_EQ(ask((struct network_request){NETWORK_JOIN_GROUP, .handle = 3}, -1), -EPERM);
    struct host_option linger = {SOL_SOCKET, SO_LINGER, 1};
    CHECK_EQ(ask((struct network_request){NETWORK_SET_OPTION, .handle = 2, .option = linger}, -1),
             -ENOPROTOOPT);
    CHECK_EQ(ask((struct network_request){.kind = NETWORK_TAKE_VETH}, -1), -EPERM);
    flows_destroy_all();
}

TEST(a_guarded_sentry_gains_nothing_by_not_asking_for_its_link)
{
    start_guarded((struct network_settings){.link = LINK_NONE}, NULL);
    struct network_request request = tcp_request(NETWORK_CONNECT);
    request.remote.port = 7;
    CHECK_EQ(ask(request, -1), -ECONNREFUSED);
    CHECK_EQ(ask(tcp_request(NETWORK_LISTEN), -1), -EADDRNOTAVAIL);
}

TEST(an_outward_link_takes_no_port_of_the_hosts)
{
    start_guarded((struct network_settings){.link = LINK_OUTWARD, .outward = true}, "127.0.0.1");
    CHECK_EQ(describe()->link, LINK_OUTWARD);
    CHECK_EQ(ask(tcp_request(NETWORK_BIND), -1), -EADDRNOTAVAIL);
    CHECK_EQ(ask(tcp_request(NETWORK_LISTEN), -1), -EADDRNOTAVAIL);
}
