/* AF_UNIX. */
#include "tests/abi/socket_support.h"

TEST(a_path_name_is_a_file_that_outlives_its_socket)
{
    umask(027);
    int listener = listening_socket(unix_name("s"), 1);
    CHECK_EQ(path_status("s").st_mode, S_IFSOCK | 0750);
    CHECK_EQ(own_address(listener).size, unix_name("s").size);
    CHECK_ERRNO(bind_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("s")), EADDRINUSE);
    CHECK_ERRNO(bind_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("no/s")), ENOENT);
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_DGRAM), unix_name("s")), EPROTOTYPE);
    CHECK_ERRNO(open("s", O_RDONLY), ENXIO);

    struct connection pair = connect_through(listener);
    CHECK_STR(text_of(peer_address(pair.client)), "s");
    CHECK_EQ(peer_address(pair.server).size, sizeof(sa_family_t));
    close(listener);
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("s")), ECONNREFUSED);
    CHECK_OK(unlink("s"));
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("s")), ENOENT);
}

TEST(a_listener_follows_its_file_through_a_rename)
{
    int listener = listening_socket(unix_name("old"), 1);
    CHECK_OK(rename("old", "new"));
    CHECK_OK(symlink("new", "link"));
    CHECK_OK(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("link")));
    CHECK_OK(accept(listener, NULL, NULL));
}

TEST(connecting_takes_write_permission)
{
    need_root();
    CHECK_OK(chmod(".", 0755));
    listening_socket(unix_name("s"), 1);
    CHECK_OK(chmod("s", 0755));
    become(USER);
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("s")), EACCES);
}

TEST(an_abstract_name_ends_with_its_socket)
{
    int listener = listening_socket(unix_name("@name"), 1);
    CHECK_ERRNO(bind_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@name")), EADDRINUSE);
    CHECK_OK(bind_to(make_socket(AF_UNIX, SOCK_DGRAM), unix_name("@name")));
    CHECK_EQ(peer_address(connect_through(listener).client).size, unix_name("@name").size);
    close(listener);
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@name")), ECONNREFUSED);
    CHECK_OK(bind_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@name")));
}

TEST(binding_to_no_name_makes_one_up)
{
    int fd = make_socket(AF_UNIX, SOCK_STREAM);
    CHECK_ERRNO(listen(fd, 1), EINVAL);
    CHECK_OK(bind(fd, &(struct sockaddr){AF_UNIX, ""}, sizeof(sa_family_t)));
    CHECK_EQ(own_address(fd).size, sizeof(sa_family_t) + 6);
    CHECK_ERRNO(bind_to(fd, unix_name("@again")), EINVAL);
}

TEST(a_connect_waits_while_the_listener_is_full)
{
    int listener = listening_socket(unix_name("@full"), 0);
    CHECK_OK(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@full")));
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK), unix_name("@full")), EAGAIN);
    pid_t child = SPAWN(CHECK_OK(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@full"))));
    linger();
    CHECK_OK(accept(listener, NULL, NULL));
    CHECK_EQ(outcome(child), 0);
}

TEST(a_closed_peer_ends_the_stream_at_once)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    catch_signal(SIGPIPE, 0);
    write_text(pair.server, "last");
    write_text(pair.client, "unread");
    close(pair.server);
    CHECK_EQ(events_now(pair.client, POLLIN | POLLOUT | POLLRDHUP),
             POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
    CHECK_STR(read_text(pair.client, 9), "last");
    CHECK_ERRNO(read(pair.client, scratch, 1), ECONNRESET);
    CHECK_EQ(read(pair.client, scratch, 1), 0);
    CHECK_ERRNO(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_EQ(caught[SIGPIPE], 0);
    CHECK_ERRNO(write(pair.client, "x", 1), EPIPE);
    CHECK_EQ(caught[SIGPIPE], 1);
}

TEST(shutting_down_reading_stops_the_peers_writes)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    CHECK_OK(shutdown(pair.server, SHUT_RD));
    CHECK_ERRNO(send(pair.client, "x", 1, MSG_NOSIGNAL), EPIPE);
    CHECK_EQ(read(pair.server, scratch, 1), 0);
    CHECK_ERRNO(shutdown(pair.server, 3), EINVAL);
}

TEST(a_stream_joins_writes_and_a_seqpacket_does_not)
{
    struct connection stream = unix_connection(SOCK_STREAM), records = unix_connection(SOCK_SEQPACKET);
    for (int i = 0; i < 2; i++) {
        write_text(stream.client, "abc");
        write_text(records.client, "abc");
    }
    CHECK_STR(receive_text(stream.server, 9, MSG_PEEK), "abcabc");
    CHECK_STR(receive_text(stream.server, 2, 0), "ab");
    CHECK_STR(receive_text(stream.server, 9, 0), "cabc");
    CHECK_STR(receive_text(records.server, 2, 0), "ab");
    CHECK_STR(receive_text(records.server, 9, 0), "abc");
    close(records.client);
    CHECK_EQ(recv(records.server, scratch, 1, MSG_DONTWAIT), 0);
}

TEST(datagrams_name_their_sender_if_it_has_a_name)
{
    int receiver = bound_socket(SOCK_DGRAM, unix_name("r")), anonymous = make_socket(AF_UNIX, SOCK_DGRAM);
    struct received received;
    CHECK_ERRNO(send(anonymous, "x", 1, 0), ENOTCONN);
    CHECK_EQ(send_to(bound_socket(SOCK_DGRAM, unix_name("s")), "x", unix_name("r")), 1);
    CHECK_EQ(send_to(anonymous, "y", unix_name("r")), 1);
    receive_message(receiver, 0, 0, &received);
    CHECK_STR(text_of(received.source), "s");
    receive_message(receiver, 0, 0, &received);
    CHECK_EQ(received.source.size, 0);

    CHECK_OK(connect_to(receiver, unix_name("s")));
    CHECK_ERRNO(send_to(anonymous, "y", unix_name("r")), EPERM);
}

TEST(a_datagram_socket_loses_its_peer_when_that_closes)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    CHECK_ERRNO(send(pair.client, scratch, (size_t)get_option(pair.client, SOL_SOCKET, SO_SNDBUF), 0),
                EMSGSIZE);
    close(pair.server);
    CHECK_ERRNO(send(pair.client, "x", 1, 0), ECONNREFUSED);
    CHECK_ERRNO(send(pair.client, "x", 1, 0), ENOTCONN);
}

TEST(a_sender_waits_for_a_full_receiver)
{
    int receiver = bound_socket(SOCK_DGRAM, unix_name("r")), sender = make_socket(AF_UNIX, SOCK_DGRAM);
    CHECK_OK(connect_to(sender, unix_name("r")));
    long left = fill_socket(sender);
    CHECK_EQ(events_now(sender, POLLOUT), 0);
    pid_t child = SPAWN(write_text(sender, "late"));
    linger();
    while (left)
        left -= CHECK_OK(read(receiver, scratch, sizeof(scratch)));
    CHECK_STR(read_text(receiver, 9), "late");
    CHECK_EQ(outcome(child), 0);
}

TEST(a_passed_descriptor_shares_its_offset)
{
    for (const int *type = (const int[]){SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct connection pair = unix_connection(*type);
        int file = make_file("f", "0123456789");
        CHECK_ERRNO(send_descriptor(pair.client, "x", CLOSED_FD), EBADF);
        CHECK_OK(send_descriptor(pair.client, "x", file));
        CHECK_STR(read_text(receive_descriptor(pair.server), 4), "0123");
        CHECK_EQ(position(file), 4);
    }
}

TEST(a_read_ends_with_the_bytes_that_carry_descriptors)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    struct received received;
    write_text(pair.client, "a");
    CHECK_OK(send_descriptor(pair.client, "b", make_pipe(0).reader));
    write_text(pair.client, "c");
    receive_message(pair.server, sizeof(received.control), MSG_CMSG_CLOEXEC, &received);
    CHECK_STR(received.text, "ab");
    const int *passed = find_control(&received, SOL_SOCKET, SCM_RIGHTS);
    CHECK(passed);
    CHECK_EQ(fcntl(*passed, F_GETFD), FD_CLOEXEC);
}

TEST(descriptors_without_room_are_closed)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    struct pipe kept = make_pipe(0), lost = make_pipe(0);
    struct received received;
    int writers[] = {kept.writer, lost.writer}, too_many[254] = {0};
    CHECK_ERRNO(send_control(pair.client, "x", SOL_SOCKET, SCM_RIGHTS, too_many, sizeof(too_many)), EINVAL);
    CHECK_OK(send_control(pair.client, "x", SOL_SOCKET, SCM_RIGHTS, writers, sizeof(writers)));
    close(kept.writer);
    close(lost.writer);
    CHECK_EQ(events_now(lost.reader, POLLIN), 0);
    receive_message(pair.server, CMSG_LEN(sizeof(int)), 0, &received);
    CHECK_EQ(received.header.msg_flags, MSG_CTRUNC);
    CHECK_EQ(events_now(kept.reader, POLLIN), 0);
    CHECK_EQ(events_now(lost.reader, POLLIN), POLLHUP);
}

/* Linux looks for cycles when a Unix socket is closed. */
static bool is_collected(int witness)
{
    close(make_socket(AF_UNIX, SOCK_DGRAM));
    return events_now(witness, POLLIN) == POLLHUP;
}

TEST(a_cycle_is_collected_once_nobody_can_reach_it)
{
    struct connection pair = unix_connection(SOCK_STREAM), anchor = unix_connection(SOCK_STREAM);
    struct pipe witness = make_pipe(0);
    CHECK_OK(send_descriptor(pair.client, "x", witness.writer));
    CHECK_OK(send_descriptor(pair.client, "x", pair.server));
    CHECK_OK(send_descriptor(anchor.client, "x", pair.server));
    close(witness.writer);
    close(pair.client);
    close(pair.server);
    linger();
    CHECK(!is_collected(witness.reader));
    close(anchor.server);
    WAIT_UNTIL(is_collected(witness.reader));
}

TEST(a_cycle_through_an_unaccepted_connection_is_collected)
{
    int listener = listening_socket(unix_name("@cycle"), 1), client = make_socket(AF_UNIX, SOCK_STREAM);
    CHECK_OK(connect_to(client, unix_name("@cycle")));
    CHECK_OK(send_descriptor(client, "x", listener));
    close(listener);
    WAIT_UNTIL(close(make_socket(AF_UNIX, SOCK_DGRAM)) || events_now(client, 0) & POLLHUP);
}

TEST(a_long_chain_of_sockets_in_flight_is_freed_by_one_close)
{
    struct pipe witness = make_pipe(0);
    int head = witness.writer;
    for (int i = 0; i < 900; i++) {
        struct connection pair = unix_connection(SOCK_DGRAM);
        CHECK_OK(send_descriptor(pair.client, "x", head));
        close(head);
        close(pair.client);
        head = pair.server;
    }
    close(head);
    WAIT_UNTIL(is_collected(witness.reader));
}

TEST(peer_credentials_are_those_at_the_time_of_connecting)
{
    need_root();
    int listener = listening_socket(unix_name("@creds"), 1);
    pid_t child =
        SPAWN(become(USER); CHECK_OK(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("@creds"))));
    CHECK_EQ(outcome(child), 0);
    struct ucred peer;
    CHECK_OK(
        getsockopt(accept(listener, NULL, NULL), SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}));
    CHECK_EQ(peer.pid, child);
    CHECK_EQ(peer.uid, USER);
    CHECK_EQ(peer.gid, USER);
}

TEST(messages_carry_credentials_that_cannot_be_forged)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    struct received received;
    become(USER);
    set_option(pair.server, SOL_SOCKET, SO_PASSCRED, 1);
    struct ucred forged = {getpid(), OTHER_USER, USER};
    CHECK_ERRNO(send_control(pair.client, "x", SOL_SOCKET, SCM_CREDENTIALS, &forged, sizeof(forged)), EPERM);
    write_text(pair.client, "x");
    receive_message(pair.server, sizeof(received.control), 0, &received);
    const struct ucred *sender = find_control(&received, SOL_SOCKET, SCM_CREDENTIALS);
    CHECK(sender);
    CHECK_EQ(sender->pid, getpid());
    CHECK_EQ(sender->uid, USER);
}
