/* TCP on the loopback. */
#include <linux/sockios.h>
#include <sys/epoll.h>

#include "tests/abi/socket_support.h"

#define ALL_EVENTS (POLLIN | POLLOUT | POLLRDHUP | POLLPRI)

static int reusing_socket(int option)
{
    int fd = make_socket(AF_INET, SOCK_STREAM);
    set_option(fd, SOL_SOCKET, option, 1);
    return fd;
}

static int state_of(int fd)
{
    struct tcp_info info;
    CHECK_OK(getsockopt(fd, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}));
    return info.tcpi_state;
}

TEST(both_ends_know_each_others_address)
{
    for (const char *const *host = (const char *const[]){"127.0.0.1", "::1", NULL}; *host; host++) {
        struct connection pair = connect_through(listening_socket(ip(*host, 0), 1));
        CHECK_STR(text_of(own_address(pair.client)), *host);
        CHECK_EQ(port_of(peer_address(pair.server)), port_of(own_address(pair.client)));
        CHECK_EQ(port_of(peer_address(pair.client)), port_of(own_address(pair.server)));
        write_text(pair.client, "ping");
        CHECK_STR(read_text(pair.server, 9), "ping");
    }
}

TEST(an_unconnected_socket_can_neither_send_nor_receive)
{
    int fd = make_socket(AF_INET, SOCK_STREAM);
    CHECK_EQ(events_now(fd, ALL_EVENTS), POLLOUT | POLLHUP);
    CHECK_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_ERRNO(recv(fd, scratch, 1, 0), ENOTCONN);
    CHECK_ERRNO(getpeername(fd, (struct sockaddr *)scratch, &(socklen_t){16}), ENOTCONN);
    CHECK_ERRNO(accept(fd, NULL, NULL), EINVAL);
    CHECK_ERRNO(shutdown(fd, SHUT_WR), ENOTCONN);
}

TEST(a_refused_socket_can_connect_again)
{
    int fd = make_socket(AF_INET, SOCK_STREAM), listener = listening_socket(ip("127.0.0.1", 0), 1);
    CHECK_ERRNO(connect_to(fd, refusing_address()), ECONNREFUSED);
    CHECK_OK(connect_to(fd, own_address(listener)));
    CHECK_ERRNO(connect_to(fd, own_address(listener)), EISCONN);
    CHECK_ERRNO(listen(fd, 1), EINVAL);
}

TEST(a_nonblocking_connect_reports_its_outcome_later)
{
    struct address open = own_address(listening_socket(ip("127.0.0.1", 0), 1));
    int fd = make_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
    CHECK_ERRNO(connect_to(fd, open), EINPROGRESS);
    await_events(fd, POLLOUT);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
    CHECK_OK(connect_to(fd, open));
    CHECK_ERRNO(connect_to(fd, open), EISCONN);

    fd = make_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
    CHECK_ERRNO(connect_to(fd, refusing_address()), EINPROGRESS);
    await_events(fd, POLLOUT);
    CHECK_EQ(events_now(fd, ALL_EVENTS), POLLIN | POLLOUT | POLLRDHUP | POLLERR | POLLHUP);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
}

TEST(a_connect_waits_while_the_queue_is_full)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 0), second = make_socket(AF_INET, SOCK_STREAM);
    CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), own_address(listener)));
    await_events(listener, POLLIN);
    set_timeout(second, SO_SNDTIMEO, 20 * MILLISECOND);
    CHECK_ERRNO(connect_to(second, own_address(listener)), EINPROGRESS);
    CHECK_EQ(state_of(second), TCP_SYN_SENT);
    CHECK_EQ(events_now(second, ALL_EVENTS), 0);
    CHECK_OK(accept(listener, NULL, NULL));
    await_events(second, POLLOUT);
    CHECK_EQ(state_of(second), TCP_ESTABLISHED);
}

TEST(closing_a_listener_resets_what_it_has_not_accepted)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1), client = make_socket(AF_INET, SOCK_STREAM);
    CHECK_OK(connect_to(client, own_address(listener)));
    await_events(listener, POLLIN);
    close(listener);
    CHECK_ERRNO(read(client, scratch, 1), ECONNRESET);
}

TEST(shutting_a_listener_down_wakes_its_accept)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    pid_t child = SPAWN(CHECK_ERRNO(accept(listener, NULL, NULL), EINVAL));
    linger();
    CHECK_OK(shutdown(listener, SHUT_RDWR));
    CHECK_EQ(outcome(child), 0);
    CHECK_EQ(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

TEST(each_direction_ends_by_itself)
{
    struct connection pair = tcp_connection();
    write_text(pair.client, "last");
    CHECK_OK(shutdown(pair.client, SHUT_WR));
    await_events(pair.server, POLLRDHUP);
    CHECK_EQ(events_now(pair.server, ALL_EVENTS), POLLIN | POLLOUT | POLLRDHUP);
    CHECK_EQ(state_of(pair.server), TCP_CLOSE_WAIT);
    CHECK_STR(read_text(pair.server, 9), "last");
    CHECK_STR(read_text(pair.server, 9), "");
    CHECK_ERRNO(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);

    write_text(pair.server, "answer");
    CHECK_OK(shutdown(pair.server, SHUT_WR));
    await_events(pair.client, POLLRDHUP);
    CHECK_EQ(events_now(pair.client, ALL_EVENTS), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
    CHECK_STR(read_text(pair.client, 9), "answer");
    CHECK_ERRNO(shutdown(pair.client, SHUT_RDWR), ENOTCONN);
}

TEST(the_second_write_to_a_closed_peer_raises_sigpipe)
{
    struct connection pair = tcp_connection();
    catch_signal(SIGPIPE, 0);
    close(pair.server);
    await_events(pair.client, POLLRDHUP);
    CHECK_EQ(write(pair.client, "x", 1), 1);
    WAIT_UNTIL(events_now(pair.client, 0) & POLLHUP);
    CHECK_EQ(read(pair.client, scratch, 1), 0);
    CHECK_ERRNO(write(pair.client, "x", 1), EPIPE);
    CHECK_EQ(caught[SIGPIPE], 1);
}

TEST(closing_with_unread_data_resets_the_peer)
{
    struct connection pair = tcp_connection();
    write_text(pair.client, "unread");
    await_events(pair.server, POLLIN);
    close(pair.server);
    CHECK_ERRNO(read(pair.client, scratch, 1), ECONNRESET);
    CHECK_EQ(read(pair.client, scratch, 1), 0);
    CHECK_ERRNO(getpeername(pair.client, (struct sockaddr *)scratch, &(socklen_t){16}), ENOTCONN);
}

TEST(a_linger_of_zero_resets_the_peer_after_what_it_has_received)
{
    struct connection pair = tcp_connection();
    write_text(pair.server, "sent");
    await_events(pair.client, POLLIN);
    CHECK_OK(setsockopt(pair.server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    close(pair.server);
    CHECK_STR(read_text(pair.client, 9), "sent");
    CHECK_ERRNO(read(pair.client, scratch, 1), ECONNRESET);
}

TEST(a_port_in_time_wait_needs_reuseaddr)
{
    int listener = reusing_socket(SO_REUSEADDR);
    CHECK_OK(bind_to(listener, ip("127.0.0.1", 0)));
    CHECK_OK(listen(listener, 1));
    struct address address = own_address(listener);
    CHECK_ERRNO(bind_to(reusing_socket(SO_REUSEADDR), address), EADDRINUSE);

    struct connection pair = connect_through(listener);
    close(pair.server);
    CHECK_EQ(read(pair.client, scratch, 1), 0);
    close(pair.client);
    close(listener);
    CHECK_ERRNO(bind_to(make_socket(AF_INET, SOCK_STREAM), address), EADDRINUSE);
    listener = reusing_socket(SO_REUSEADDR);
    CHECK_OK(bind_to(listener, address));
    CHECK_OK(listen(listener, 1));
}

TEST(only_one_of_two_sockets_that_reuse_an_address_can_listen)
{
    int first = reusing_socket(SO_REUSEADDR), second = reusing_socket(SO_REUSEADDR);
    CHECK_OK(bind_to(first, ip("127.0.0.1", 0)));
    CHECK_OK(bind_to(second, own_address(first)));
    CHECK_ERRNO(bind_to(first, ip("127.0.0.1", 0)), EINVAL);
    CHECK_OK(listen(first, 1));
    CHECK_ERRNO(listen(second, 1), EADDRINUSE);
}

TEST(listeners_that_reuse_a_port_share_its_connections)
{
    int listeners[] = {reusing_socket(SO_REUSEPORT), reusing_socket(SO_REUSEPORT)};
    struct address address = ip("127.0.0.1", 0);
    for (size_t i = 0; i < ARRAY_SIZE(listeners); i++) {
        CHECK_OK(bind_to(listeners[i], address));
        CHECK_OK(listen(listeners[i], 64));
        address = own_address(listeners[i]);
    }
    for (int i = 0; i < 48; i++)
        CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), address));
    await_events(listeners[0], POLLIN);
    await_events(listeners[1], POLLIN);
}

TEST(addresses_of_one_port_are_bound_apart)
{
    int port = port_of(own_address(listening_socket(ip("127.0.0.2", 0), 1)));
    int other = listening_socket(ip("127.0.0.3", port), 1);
    CHECK_STR(text_of(own_address(connect_through(other).server)), "127.0.0.3");
    CHECK_ERRNO(connect_to(make_socket(AF_INET, SOCK_STREAM), ip("127.0.0.4", port)), ECONNREFUSED);
    CHECK_ERRNO(bind_to(make_socket(AF_INET, SOCK_STREAM), ip("0.0.0.0", port)), EADDRINUSE);
}

TEST(a_dual_stack_listener_sees_ipv4_peers_as_mapped)
{
    struct address address = ip("::ffff:127.0.0.1", 0);
    int listener = make_socket(AF_INET6, SOCK_STREAM), client = make_socket(AF_INET, SOCK_STREAM);
    set_option(listener, SOL_IPV6, IPV6_V6ONLY, 0);
    CHECK_OK(bind_to(listener, address));
    CHECK_OK(listen(listener, 1));
    CHECK_ERRNO(setsockopt(listener, SOL_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int)), EINVAL);
    CHECK_OK(connect_to(client, ip("127.0.0.1", port_of(own_address(listener)))));
    CHECK_STR(text_of(peer_address((int)CHECK_OK(accept(listener, NULL, NULL)))), "::ffff:127.0.0.1");

    int only = make_socket(AF_INET6, SOCK_STREAM);
    set_option(only, SOL_IPV6, IPV6_V6ONLY, 1);
    CHECK_ERRNO(connect_to(only, own_address(listener)), ENETUNREACH);
    CHECK_ERRNO(bind_to(only, address), EINVAL);
}

TEST(an_accepted_socket_has_its_listeners_options)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    set_option(listener, SOL_TCP, TCP_NODELAY, 1);
    set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 1);
    int server = connect_through(listener).server;
    CHECK_EQ(get_option(server, SOL_TCP, TCP_NODELAY), 1);
    CHECK_EQ(get_option(server, SOL_SOCKET, SO_KEEPALIVE), 1);
    CHECK_EQ(get_option(server, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

TEST(peeking_keeps_bytes_and_truncating_discards_them)
{
    struct connection pair = tcp_connection();
    write_text(pair.client, "abcdef");
    CHECK_STR(receive_text(pair.server, 6, MSG_PEEK | MSG_WAITALL), "abcdef");
    CHECK_EQ(bytes_waiting(pair.server), 6);
    CHECK_EQ(recv(pair.server, NULL, 2, MSG_TRUNC), 2);
    CHECK_STR(receive_text(pair.server, 9, 0), "cdef");
    CHECK_ERRNO(recv(pair.server, scratch, 1, MSG_DONTWAIT), EAGAIN);
}

TEST(the_low_water_mark_holds_back_readiness)
{
    struct connection pair = tcp_connection();
    set_option(pair.server, SOL_SOCKET, SO_RCVLOWAT, 4);
    write_text(pair.client, "ab");
    WAIT_UNTIL(bytes_waiting(pair.server) == 2);
    CHECK_EQ(events_now(pair.server, POLLIN), 0);
    write_text(pair.client, "cd");
    CHECK_STR(read_text(pair.server, 9), "abcd");
}

static int is_at_mark(int fd)
{
    int at_mark;
    CHECK_OK(ioctl(fd, SIOCATMARK, &at_mark));
    return at_mark;
}

TEST(an_urgent_byte_is_read_apart_from_the_stream)
{
    struct connection pair = tcp_connection();
    CHECK_ERRNO(recv(pair.server, scratch, 1, MSG_OOB), EINVAL);
    CHECK_EQ(send(pair.client, "ab!", 3, MSG_OOB), 3);
    write_text(pair.client, "cd");
    await_events(pair.server, POLLPRI);
    CHECK_EQ(is_at_mark(pair.server), 0);
    CHECK_STR(read_text(pair.server, 9), "ab");
    CHECK_EQ(is_at_mark(pair.server), 1);
    CHECK_STR(receive_text(pair.server, 9, MSG_OOB), "!");
    CHECK_EQ(events_now(pair.server, POLLPRI), 0);
    CHECK_STR(read_text(pair.server, 9), "cd");
}

TEST(an_urgent_byte_stays_in_line_if_asked)
{
    struct connection pair = tcp_connection();
    set_option(pair.server, SOL_SOCKET, SO_OOBINLINE, 1);
    CHECK_EQ(send(pair.client, "ab!", 3, MSG_OOB), 3);
    await_events(pair.server, POLLPRI);
    CHECK_ERRNO(recv(pair.server, scratch, 1, MSG_OOB), EINVAL);
    CHECK_STR(read_text(pair.server, 9), "ab");
    CHECK_STR(read_text(pair.server, 9), "!");
}

/* Opens `count` connections, writes to the middle one, and keeps them all open. */
static void hold_connections(struct address address, int count)
{
    int middle = -1;
    for (int i = 0; i < count; i++) {
        int fd = make_socket(AF_INET, SOCK_STREAM);
        /* So that the test leaves no thousands of ports in TIME_WAIT. */
        CHECK_OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
        CHECK_OK(connect_to(fd, address));
        middle = i == count / 2 ? fd : middle;
    }
    write_text(middle, "middle");
    idle();
}

TEST(epoll_finds_the_one_active_connection_among_ten_thousand)
{
    enum {
        COUNT = 10000
    };
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < COUNT + 64)
        SKIP("RLIMIT_NOFILE is too low");
    set_limit(RLIMIT_NOFILE, COUNT + 64);
    int listener = listening_socket(ip("127.0.0.1", 0), SOMAXCONN), epoll = (int)CHECK_OK(epoll_create1(0));
    pid_t child = SPAWN(hold_connections(own_address(listener), COUNT));
    for (int i = 0; i < COUNT; i++) {
        int fd = (int)CHECK_OK(accept(listener, NULL, NULL));
        CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, .data.fd = fd}));
    }
    struct epoll_event events[2];
    CHECK_EQ(epoll_wait(epoll, events, 2, TIMEOUT_MS), 1);
    CHECK_STR(read_text(events[0].data.fd, 9), "middle");
    kill_and_reap(child);
}
