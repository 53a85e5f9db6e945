/* The effects of TCP's options on the loopback. */
#include <linux/sockios.h>

#include "tests/abi/socket_support.h"

#define CORK_TIMEOUT (200 * MILLISECOND)

/* Nothing has arrived, unless this test was so slow since `start` that the cork has timed out. */
static void check_held(int fd, int64_t start)
{
    CHECK(!bytes_waiting(fd) || clock_now() - start > CORK_TIMEOUT / 2);
}

TEST(a_cork_holds_data_until_it_is_pulled)
{
    struct connection pair = tcp_connection();
    set_option(pair.client, SOL_TCP, TCP_CORK, 1);
    int64_t start = clock_now();
    write_text(pair.client, "head");
    write_text(pair.client, "body");
    check_held(pair.server, start);
    set_option(pair.client, SOL_TCP, TCP_CORK, 0);
    CHECK_STR(receive_text(pair.server, 8, MSG_WAITALL), "headbody");
}

TEST(held_data_goes_with_the_next_write_after_a_time_or_at_close)
{
    struct connection pair = tcp_connection();
    int64_t start = clock_now();
    CHECK_OK(send(pair.client, "a", 1, MSG_MORE));
    check_held(pair.server, start);
    write_text(pair.client, "b");
    CHECK_STR(receive_text(pair.server, 2, MSG_WAITALL), "ab");
    CHECK_OK(send(pair.client, "c", 1, MSG_MORE));
    CHECK_STR(receive_text(pair.server, 9, 0), "c");
    CHECK_OK(send(pair.client, "d", 1, MSG_MORE));
    CHECK_OK(close(pair.client));
    CHECK_STR(receive_text(pair.server, 9, MSG_WAITALL), "d");
}

TEST(a_corked_socket_moves_bulk_data)
{
    struct connection pair = tcp_connection();
    set_option(pair.client, SOL_TCP, TCP_CORK, 1);
    set_option(pair.client, SOL_SOCKET, SO_SNDBUF, 64 * KIB);
    pid_t writer = SPAWN(CHECK_EQ(write(pair.client, scratch, MIB), MIB), shutdown(pair.client, SHUT_WR));
    CHECK_EQ(recv(pair.server, scratch, MIB, MSG_WAITALL), MIB);
    CHECK_EQ(outcome(writer), 0);
}

TEST(the_segment_size_is_settled_by_the_handshake)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    set_option(listener, SOL_TCP, TCP_MAXSEG, 2000);
    struct connection pair = connect_through(listener);
    set_option(pair.client, SOL_TCP, TCP_MAXSEG, 500);
    int size = get_option(pair.client, SOL_TCP, TCP_MAXSEG);
    CHECK(size > 1900 && size <= 2000);
}

static int unread_after_reading(int fd, size_t size)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header = {NULL, 0, &(struct iovec){scratch, size}, 1, control, sizeof(control), 0};
    CHECK_OK(recvmsg(fd, &header, 0));
    CHECK_EQ(header.msg_controllen, sizeof(control));
    const struct cmsghdr *first = CMSG_FIRSTHDR(&header);
    CHECK(first && first->cmsg_type == TCP_CM_INQ);
    int unread;
    memcpy(&unread, control + CMSG_LEN(0), sizeof(unread));
    return unread;
}

TEST(tcp_inq_tells_what_is_left_and_counts_the_end_as_one)
{
    struct connection pair = tcp_connection();
    set_option(pair.server, SOL_TCP, TCP_INQ, 1);
    write_text(pair.client, "abcdef");
    CHECK_EQ(unread_after_reading(pair.server, 2), 4);
    CHECK_OK(shutdown(pair.client, SHUT_WR));
    await_events(pair.server, POLLRDHUP);
    CHECK_EQ(unread_after_reading(pair.server, 4), 1);
}

TEST(a_tcp_read_can_have_a_timestamp)
{
    struct connection pair = tcp_connection();
    struct received received;
    set_option(pair.server, SOL_SOCKET, SO_TIMESTAMPNS, 1);
    /* Linux turns its stamping on in the background. */
    WAIT_UNTIL((write_text(pair.client, "x"),
                receive_message(pair.server, sizeof(received.control), 0, &received),
                find_control(&received, SOL_SOCKET, SCM_TIMESTAMPNS)));
}

TEST(a_deferred_connection_is_accepted_when_data_comes)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1), fd = make_socket(AF_INET, SOCK_STREAM);
    set_option(listener, SOL_TCP, TCP_DEFER_ACCEPT, 100);
    CHECK_EQ(get_option(listener, SOL_TCP, TCP_DEFER_ACCEPT), 127);
    CHECK_OK(connect_to(fd, own_address(listener)));
    CHECK_EQ(events_now(listener, POLLIN), 0);
    write_text(fd, "request");
    CHECK_STR(receive_text(CHECK_OK(accept(listener, NULL, NULL)), 9, 0), "request");
}

TEST(a_deferred_connection_is_accepted_when_the_time_is_up)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    set_option(listener, SOL_TCP, TCP_DEFER_ACCEPT, 1);
    connect_through(listener);
}

TEST(idle_deferred_connections_do_not_keep_others_out)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    set_option(listener, SOL_TCP, TCP_DEFER_ACCEPT, 100);
    for (int i = 0; i < 3; i++)
        CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), own_address(listener)));
    await_events(listener, POLLIN);
}

TEST(tcp_info_counts_time_and_bytes)
{
    struct {
        struct tcp_info start;
        uint64_t pacing_rate, max_pacing_rate, bytes_acked, bytes_received;
        uint32_t segs_out, segs_in, notsent_bytes, min_rtt, data_segs_in, data_segs_out;
    } info;
    struct connection pair = tcp_connection();
    write_text(pair.client, "hello");
    CHECK_STR(receive_text(pair.server, 2, 0), "he");
    CHECK_OK(getsockopt(pair.server, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}));
    CHECK(info.start.tcpi_rto >= 200000 && info.start.tcpi_rtt && info.start.tcpi_snd_mss);
    CHECK_EQ(info.bytes_received, 5);
    CHECK(info.data_segs_in >= 1 && !info.data_segs_out);
}

TEST(a_low_water_mark_limits_what_is_unsent)
{
    struct connection pair = tcp_connection();
    set_option(pair.client, SOL_SOCKET, SO_SNDBUF, MIB);
    set_option(pair.client, SOL_TCP, TCP_NOTSENT_LOWAT, 4 * KIB);
    fill_socket(pair.client);
    int unsent;
    CHECK_OK(ioctl(pair.client, SIOCOUTQNSD, &unsent));
    CHECK((size_t)unsent <= 68 * KIB);
}

TEST(options_are_brought_into_range)
{
    int fd = make_socket(AF_INET, SOCK_STREAM);
    set_option(fd, SOL_TCP, TCP_LINGER2, -5);
    CHECK_EQ(get_option(fd, SOL_TCP, TCP_LINGER2), -1);
    set_option(fd, SOL_TCP, TCP_LINGER2, 1000);
    CHECK_EQ(get_option(fd, SOL_TCP, TCP_LINGER2), 120);
    set_option(fd, SOL_TCP, TCP_WINDOW_CLAMP, 1);
    CHECK_EQ(get_option(fd, SOL_TCP, TCP_WINDOW_CLAMP), 1152);
    set_option(fd, SOL_IP, IP_TOS, 0x1ff);
    CHECK_EQ(get_option(fd, SOL_IP, IP_TOS), 0xfc);
    CHECK_ERRNO(setsockopt(tcp_connection().client, SOL_TCP, TCP_WINDOW_CLAMP, &(int){0}, sizeof(int)),
                EINVAL);
}

TEST(a_negative_linger2_frees_the_port_at_close)
{
    struct connection pair = tcp_connection();
    struct address own = own_address(pair.client);
    set_option(pair.client, SOL_TCP, TCP_LINGER2, -1);
    CHECK_OK(close(pair.client));
    await_events(pair.server, POLLHUP);
    int fd = make_socket(AF_INET, SOCK_STREAM);
    WAIT_UNTIL(!bind_to(fd, own));
}

TEST(a_connect_that_finds_no_room_times_out)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 0), fd = make_socket(AF_INET, SOCK_STREAM);
    CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), own_address(listener)));
    await_events(listener, POLLIN);
    set_option(fd, SOL_TCP, TCP_USER_TIMEOUT, 50);
    CHECK_ERRNO(connect_to(fd, own_address(listener)), ETIMEDOUT);
}

TEST(a_socket_can_connect_to_itself)
{
    int fd = bound_socket(SOCK_STREAM, ip("127.0.0.1", 0));
    CHECK_OK(connect_to(fd, own_address(fd)));
    write_text(fd, "echo");
    CHECK_OK(shutdown(fd, SHUT_WR));
    CHECK_STR(receive_text(fd, 9, MSG_WAITALL), "echo");
}

TEST(a_short_write_that_runs_into_a_fault_sends_nothing)
{
    struct connection pair = tcp_connection();
    size_t page = (size_t)getpagesize();
    char *pages = shared_memory(2 * page);
    CHECK_OK(munmap(pages + page, page));
    CHECK_ERRNO(send(pair.client, pages, page + 1, 0), EFAULT);
    write_text(pair.client, "next");
    CHECK_STR(receive_text(pair.server, 9, 0), "next");
}
