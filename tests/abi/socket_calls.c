/* What the calls do whatever the protocol. */
#include <sys/epoll.h>

#include "tests/abi/socket_support.h"

TEST(bad_arguments_to_socket_have_their_own_errnos)
{
    CHECK_ERRNO(socket(AF_MAX + 7, SOCK_STREAM, 0), EAFNOSUPPORT);
    CHECK_ERRNO(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
    CHECK_ERRNO(socket(AF_INET, SOCK_STREAM | 0x40, 0), EINVAL);
    CHECK_ERRNO(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    CHECK_ERRNO(socket(AF_UNIX, SOCK_RDM, 0), ESOCKTNOSUPPORT);
    CHECK_ERRNO(socket(AF_UNIX, SOCK_STREAM, 9), EPROTONOSUPPORT);
    CHECK_ERRNO(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){0}), EOPNOTSUPP);
    CHECK_ERRNO(socketpair(AF_UNIX, SOCK_STREAM, 0, bad_address), EFAULT);
}

TEST(calls_refuse_what_is_not_a_socket)
{
    int reader = make_pipe(0).reader;
    CHECK_ERRNO(listen(reader, 1), ENOTSOCK);
    CHECK_ERRNO(recv(reader, scratch, 1, 0), ENOTSOCK);
    CHECK_ERRNO(shutdown(CLOSED_FD, SHUT_RD), EBADF);
}

TEST(a_socket_is_a_file_with_the_flags_that_it_was_made_with)
{
    int fd = make_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
    CHECK_EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fd_status(fd).st_mode, S_IFSOCK | 0777);
    CHECK_ERRNO(lseek(fd, 0, SEEK_SET), ESPIPE);
    CHECK_ERRNO(ioctl(fd, TIOCGWINSZ, scratch), ENOTTY);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_DOMAIN), AF_INET);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_TYPE), SOCK_STREAM);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
}

TEST(an_accepted_socket_takes_its_flags_from_accept4_alone)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 4);
    CHECK_OK(fcntl(listener, F_SETFL, O_NONBLOCK));
    CHECK_ERRNO(accept(listener, NULL, NULL), EAGAIN);
    CHECK_ERRNO(accept4(listener, NULL, NULL, 1), EINVAL);
    for (int flags = 0; flags <= SOCK_NONBLOCK; flags += SOCK_NONBLOCK) {
        CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), own_address(listener)));
        await_events(listener, POLLIN);
        CHECK_EQ(fcntl((int)CHECK_OK(accept4(listener, NULL, NULL, flags)), F_GETFL), O_RDWR | flags);
    }
}

TEST(a_name_is_cut_to_its_room_and_its_whole_size_reported)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    struct sockaddr_in name = {0};
    socklen_t size = 4;
    CHECK_OK(getsockname(fd, (struct sockaddr *)&name, &size));
    CHECK_EQ(size, sizeof(name));
    CHECK_EQ(name.sin_addr.s_addr, 0);
    CHECK_EQ(ntohs(name.sin_port), port_of(own_address(fd)));
    CHECK_ERRNO(getsockname(fd, (struct sockaddr *)&name, &(socklen_t){(socklen_t)-1}), EINVAL);
    CHECK_ERRNO(getsockname(fd, bad_address, &size), EFAULT);
}

TEST(bad_addresses_are_refused)
{
    int fd = make_socket(AF_INET, SOCK_STREAM);
    struct address address = ip("127.0.0.1", 0);
    CHECK_ERRNO(bind(fd, &address.any, 8), EINVAL);
    CHECK_ERRNO(bind(fd, (struct sockaddr *)scratch, 129), EINVAL);
    CHECK_ERRNO(bind(fd, bad_address, address.size), EFAULT);
    address.any.sa_family = AF_UNIX;
    CHECK_ERRNO(bind_to(fd, address), EAFNOSUPPORT);
    CHECK_ERRNO(connect_to(fd, address), EAFNOSUPPORT);
}

TEST(options_keep_what_they_are_given_and_refuse_what_they_cannot_be)
{
    int fd = make_socket(AF_INET, SOCK_STREAM), one = 1;
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 7);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
    set_option(fd, SOL_SOCKET, SO_RCVBUF, 20000);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_RCVBUF), 40000);
    set_option(fd, SOL_SOCKET, SO_SNDBUF, 1);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_SNDBUF), 4608);
    set_option(fd, SOL_TCP, TCP_KEEPIDLE, 33);
    CHECK_EQ(get_option(fd, SOL_TCP, TCP_KEEPIDLE), 33);
    CHECK_ERRNO(setsockopt(fd, SOL_TCP, TCP_KEEPCNT, &(int){0}, sizeof(int)), EINVAL);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &one, 2), EINVAL);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, bad_address, sizeof(int)), EFAULT);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_TYPE, &one, sizeof(one)), ENOPROTOOPT);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, 9999, &one, sizeof(one)), ENOPROTOOPT);
    CHECK_ERRNO(setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &one, sizeof(one)), ENOPROTOOPT);
    CHECK_ERRNO(setsockopt(make_socket(AF_UNIX, SOCK_STREAM), SOL_TCP, TCP_NODELAY, &one, sizeof(one)),
                EOPNOTSUPP);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, -1}, sizeof(struct timeval)),
                EDOM);
}

TEST(timeouts_end_blocking_calls)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    set_timeout(listener, SO_RCVTIMEO, 20 * MILLISECOND);
    set_timeout(pair.client, SO_RCVTIMEO, 20 * MILLISECOND);
    set_timeout(pair.client, SO_SNDTIMEO, 20 * MILLISECOND);
    CHECK_ERRNO(accept(listener, NULL, NULL), EAGAIN);
    CHECK_ERRNO(recv(pair.client, scratch, 1, 0), EAGAIN);
    CHECK_ERRNO(read(pair.client, scratch, 1), EAGAIN);
    long sent = CHECK_OK(write(pair.client, scratch, sizeof(scratch)));
    CHECK(sent > 0 && sent < (long)sizeof(scratch));
    CHECK_ERRNO(send(pair.client, scratch, sizeof(scratch), 0), EAGAIN);
}

TEST(a_call_with_a_timeout_is_never_restarted)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    set_timeout(pair.client, SO_RCVTIMEO, TIMEOUT_SECONDS * SECOND);
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(5 * MILLISECOND);
    CHECK_ERRNO(recv(pair.client, scratch, 1, 0), EINTR);
    CHECK_ERRNO(read(pair.client, scratch, 1), EINTR);
}

TEST(a_call_without_a_timeout_follows_sa_restart)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    pid_t child = SPAWN(linger(); write_text(pair.server, "late"));
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(2 * MILLISECOND);
    CHECK_STR(receive_text(pair.client, 9, 0), "late");
    CHECK_EQ(outcome(child), 0);
    catch_signal(SIGALRM, 0);
    CHECK_ERRNO(recv(pair.client, scratch, 1, 0), EINTR);
}

TEST(an_interrupted_send_returns_what_it_has_sent)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    catch_signal(SIGALRM, SA_RESTART);
    tick_every(10 * MILLISECOND);
    long sent = CHECK_OK(send(pair.client, scratch, sizeof(scratch), 0));
    CHECK_EQ(bytes_waiting(pair.server), sent);
}

TEST(an_interrupted_receive_of_a_whole_buffer_fills_in_its_header)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    struct cmsghdr control[8];
    catch_signal(SIGALRM, 0);
    tick_every(10 * MILLISECOND);
    for (int credentials = 0; credentials < 2; credentials++) {
        set_option(pair.server, SOL_SOCKET, SO_PASSCRED, credentials);
        write_text(pair.client, "part");
        struct msghdr header = {.msg_iov = &(struct iovec){scratch, 9},
                                .msg_iovlen = 1,
                                .msg_control = control,
                                .msg_controllen = sizeof(control),
                                .msg_flags = MSG_TRUNC};
        CHECK_EQ(recvmsg(pair.server, &header, MSG_WAITALL), 4);
        CHECK_EQ(header.msg_controllen, 0);
        CHECK_EQ(header.msg_flags, 0);
    }
}

TEST(a_buffer_that_is_filled_in_parts_keeps_its_room_for_control_messages)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    struct cmsghdr control[8];
    struct msghdr header = {.msg_iov = &(struct iovec){scratch, 5},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    write_text(pair.client, "part");
    pid_t child =
        SPAWN(linger();
              CHECK_OK(send_control(pair.client, "x", SOL_SOCKET, SCM_RIGHTS, &pair.client, sizeof(int))));
    CHECK_EQ(recvmsg(pair.server, &header, MSG_WAITALL), 5);
    CHECK_EQ(header.msg_controllen, CMSG_SPACE(sizeof(int)));
    CHECK_EQ(header.msg_flags, 0);
    CHECK_EQ(outcome(child), 0);
}

static void check_large_transfer(struct connection pair)
{
    enum {
        WORDS_SENT = 2 * MIB
    };
    uint32_t *words = shared_memory(WORDS_SENT * sizeof(*words)),
             *copy = shared_memory(WORDS_SENT * sizeof(*words));
    for (uint32_t i = 0; i < WORDS_SENT; i++)
        words[i] = i;
    pid_t child = SPAWN(
        CHECK_EQ(send(pair.client, words, WORDS_SENT * sizeof(*words), 0), WORDS_SENT * sizeof(*words)));
    CHECK_EQ(recv(pair.server, copy, WORDS_SENT * sizeof(*words), MSG_WAITALL), WORDS_SENT * sizeof(*words));
    CHECK(!memcmp(words, copy, WORDS_SENT * sizeof(*words)));
    CHECK_EQ(outcome(child), 0);
}

TEST(one_blocking_call_moves_more_than_any_buffer_holds)
{
    check_large_transfer(tcp_connection());
    check_large_transfer(unix_connection(SOCK_STREAM));
}

TEST(a_fault_on_a_stream_loses_no_data)
{
    struct connection pairs[] = {tcp_connection(), unix_connection(SOCK_STREAM)};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        CHECK_ERRNO(send(pairs[i].client, bad_address, 4, 0), EFAULT);
        write_text(pairs[i].client, "kept");
        CHECK_ERRNO(recv(pairs[i].server, bad_address, 4, 0), EFAULT);
        CHECK_STR(receive_text(pairs[i].server, 9, 0), "kept");
    }
}

TEST(malformed_message_headers_are_refused)
{
    int fd = unix_connection(SOCK_DGRAM).client;
    struct cmsghdr overlong[2] = {{.cmsg_len = 100, .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    CHECK_ERRNO(sendmsg(fd, bad_address, 0), EFAULT);
    CHECK_ERRNO(sendmsg(fd, &(struct msghdr){.msg_iov = (void *)scratch, .msg_iovlen = IOV_MAX + 1}, 0),
                EMSGSIZE);
    CHECK_ERRNO(sendmsg(fd, &(struct msghdr){.msg_control = overlong, .msg_controllen = sizeof(overlong)}, 0),
                EINVAL);
    CHECK_ERRNO(sendmsg(fd, &(struct msghdr){.msg_control = scratch, .msg_controllen = sizeof(scratch)}, 0),
                ENOBUFS);
    CHECK_ERRNO(send_control(fd, "x", SOL_SOCKET, 99, "", 0), EINVAL);
}

TEST(batches_move_as_many_messages_as_they_can)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    char text[3][4] = {"a", "bb"};
    struct iovec spans[] = {{text[0], 1}, {text[1], 2}, {bad_address, 3}};
    struct mmsghdr batch[3] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(batch); i++)
        batch[i].msg_hdr = (struct msghdr){.msg_iov = &spans[i], .msg_iovlen = 1};
    CHECK_EQ(sendmmsg(pair.client, batch, 3, 0), 2);
    CHECK_EQ(batch[1].msg_len, 2);

    memset(text, 0, sizeof(text));
    CHECK_EQ(recvmmsg(pair.server, batch, 3, MSG_WAITFORONE, NULL), 2);
    CHECK_STR(text[1], "bb");
    CHECK_ERRNO(recvmmsg(pair.server, batch, 3, MSG_DONTWAIT, NULL), EAGAIN);
    CHECK_ERRNO(recvmmsg(pair.server, batch, 3, 0, &(struct timespec){0, -1}), EINVAL);

    pid_t child = SPAWN(write_text(pair.client, "1"); linger(); write_text(pair.client, "22"));
    CHECK_EQ(recvmmsg(pair.server, batch, 2, 0, NULL), 2);
    CHECK_STR(text[1], "22");
    CHECK_EQ(outcome(child), 0);
}

TEST(an_interrupted_batch_counts_the_message_that_it_has_partly_moved)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    set_option(pair.client, SOL_SOCKET, SO_SNDBUF, 64 * KIB);
    struct mmsghdr sent = {.msg_hdr = {.msg_iov = &(struct iovec){scratch, MIB}, .msg_iovlen = 1}};
    struct mmsghdr received = sent;
    catch_signal(SIGALRM, 0);
    tick_every(5 * MILLISECOND);
    CHECK_EQ(sendmmsg(pair.client, &sent, 1, 0), 1);
    CHECK_EQ(sent.msg_len, bytes_waiting(pair.server));
    CHECK_EQ(recvmmsg(pair.server, &received, 1, MSG_WAITALL, NULL), 1);
    CHECK_EQ(received.msg_len, sent.msg_len);
}

static uint32_t next_edge(int epoll, int timeout)
{
    struct epoll_event event = {0};
    CHECK_OK(epoll_wait(epoll, &event, 1, timeout));
    return event.events;
}

TEST(each_arrival_and_the_end_are_edges_for_epoll)
{
    struct connection pairs[] = {tcp_connection(), unix_connection(SOCK_STREAM)};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        int epoll = (int)CHECK_OK(epoll_create1(0));
        struct epoll_event interest = {.events = EPOLLIN | EPOLLRDHUP | EPOLLET};
        CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, pairs[i].server, &interest));
        for (int arrival = 0; arrival < 2; arrival++) {
            write_text(pairs[i].client, "x");
            CHECK_EQ(next_edge(epoll, TIMEOUT_MS), EPOLLIN);
            CHECK_EQ(next_edge(epoll, 0), 0);
        }
        CHECK_OK(shutdown(pairs[i].client, SHUT_WR));
        CHECK_EQ(next_edge(epoll, TIMEOUT_MS), EPOLLIN | EPOLLRDHUP);
    }
}

TEST(a_full_stream_becomes_writable_when_it_is_read)
{
    struct connection pairs[] = {tcp_connection(), unix_connection(SOCK_STREAM)};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        int epoll = (int)CHECK_OK(epoll_create1(0));
        long left = fill_socket(pairs[i].client);
        CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, pairs[i].client,
                           &(struct epoll_event){.events = EPOLLOUT | EPOLLET}));
        while (left)
            left -= CHECK_OK(read(pairs[i].server, scratch, sizeof(scratch)));
        CHECK_EQ(next_edge(epoll, TIMEOUT_MS), EPOLLOUT);
    }
}
