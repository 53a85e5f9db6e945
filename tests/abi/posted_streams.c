/* Reads and writes of pipes and connections, which csbx lets a busy thread queue, have Linux's results. */
#include "tests/abi/repeated_calls.h"
#include "tests/abi/socket_support.h"

#define ROUNDS 20

static struct pipe make_stream(int round)
{
    if (round % 2)
        return make_pipe(0);
    struct connection connection = tcp_connection();
    set_option(connection.client, SOL_TCP, TCP_NODELAY, 1);
    return (struct pipe){connection.server, connection.client};
}

/* Leaves the stream empty. */
static void use_often(struct pipe stream)
{
    OFTEN(write_text(stream.writer, "x"), CHECK_STR(read_text(stream.reader, 1), "x"));
}

static void write_often(int fd)
{
    OFTEN(write_text(fd, "x"), CHECK_ERRNO(lseek(fd, 0, SEEK_CUR), ESPIPE));
}

static void take_exactly(int fd, size_t count)
{
    while (count)
        count -= (size_t)CHECK_OK(read(fd, scratch, count));
}

TEST(a_waiting_reader_gets_a_write_that_no_call_follows)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct pipe stream = make_stream(round);
        int *turn = shared_memory(sizeof(*turn));
        pid_t reader =
            SPAWN(take_exactly(stream.reader, REPEATS + 1), __atomic_store_n(turn, 1, __ATOMIC_RELEASE));
        write_often(stream.writer);
        write_text(stream.writer, "y");
        await_turn(turn, 1);
        CHECK_EQ(outcome(reader), 0);
    }
}

TEST(the_writes_of_two_processes_keep_their_order)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct pipe stream = make_stream(round);
        THEN_ANOTHER((use_often(stream), write_text(stream.writer, "a")), write_text(stream.writer, "b"));
        write_text(stream.writer, "c");
        WAIT_UNTIL(bytes_waiting(stream.reader) == 3);
        CHECK_STR(read_text(stream.reader, 9), "abc");
    }
}

/* Both make many calls, and each turn is one number, which `step` has to write or to find. */
static void alternate(struct pipe pipe, void (*step)(struct pipe pipe, int number))
{
    int *turn = shared_memory(sizeof(*turn));
    pid_t child = (pid_t)CHECK_OK(fork());
    for (int number = !child; number < 8 * REPEATS; number += 2) {
        await_turn(turn, number);
        for (int part = 0; part < 4; part++)
            step(pipe, 4 * number + part);
        __atomic_store_n(turn, number + 1, __ATOMIC_RELEASE);
    }
    if (!child)
        _exit(0);
    CHECK_EQ(outcome(child), 0);
}

static void put_number(struct pipe pipe, int number)
{
    CHECK_EQ(write(pipe.writer, &number, sizeof(number)), sizeof(number));
}

static void expect_number(struct pipe pipe, int number)
{
    int found;
    CHECK_EQ(read(pipe.reader, &found, sizeof(found)), sizeof(found));
    CHECK_EQ(found, number);
}

TEST(busy_processes_that_share_a_pipe_lose_and_repeat_nothing)
{
    struct pipe pipe = make_pipe(0);
    alternate(pipe, put_number);
    alternate(pipe, expect_number);
    CHECK_EQ(bytes_waiting(pipe.reader), 0);
}

TEST(a_pipe_takes_no_more_through_two_descriptors_or_two_files)
{
    struct pipe pipe = make_pipe(O_NONBLOCK);
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", pipe.writer);
    for (int round = 0; round < ROUNDS; round++) {
        use_often(pipe);
        int fds[] = {pipe.writer, round % 2 ? dup(pipe.writer) : open_path(path, O_WRONLY | O_NONBLOCK)};
        int pages = 0;
        while (write(fds[pages / 2 % 2], scratch, PAGE_BYTES) == PAGE_BYTES)
            pages++;
        CHECK_EQ(errno, EAGAIN);
        CHECK_EQ(pages, 16);
        take_exactly(pipe.reader, 16 * PAGE_BYTES);
        close(fds[1]);
    }
}

static int *shared_turn;
static struct pipe shared_stream;

/* Runs `other` in another process or thread, between many writes and the caller's next. */
static void interleave(void (*other)(void), bool in_thread)
{
    shared_turn = shared_memory(sizeof(*shared_turn));
    if (in_thread) {
        start_thread(other);
    } else {
        SPAWN(other());
        close(shared_stream.reader);
    }
    write_often(shared_stream.writer);
    __atomic_store_n(shared_turn, 1, __ATOMIC_RELEASE);
    await_turn(shared_turn, 2);
}

static void close_reader(void)
{
    await_turn(shared_turn, 1);
    close(shared_stream.reader);
    __atomic_store_n(shared_turn, 2, __ATOMIC_RELEASE);
}

TEST(a_write_fails_as_soon_as_the_reader_has_closed)
{
    catch_signal(SIGPIPE, 0);
    block_signal(SIGCHLD);
    for (int round = 0; round < ROUNDS; round++) {
        shared_stream = make_stream(round);
        interleave(close_reader, round & 2);
        CHECK_ERRNO(write(shared_stream.writer, "x", 1), round % 2 ? EPIPE : ECONNRESET);
        CHECK_EQ(caught[SIGPIPE], (round + 1) / 2);
        close(shared_stream.writer);
    }
}

static void close_writer(void)
{
    await_turn(shared_turn, 1);
    close(shared_stream.writer);
    __atomic_store_n(shared_turn, 2, __ATOMIC_RELEASE);
}

TEST(a_write_fails_as_soon_as_a_sibling_has_closed_the_descriptor)
{
    for (int round = 0; round < ROUNDS; round++) {
        shared_stream = make_stream(round);
        interleave(close_writer, true);
        CHECK_ERRNO(write(shared_stream.writer, "x", 1), EBADF);
        take_exactly(shared_stream.reader, REPEATS);
        CHECK_STR(read_text(shared_stream.reader, 1), "");
    }
}

TEST(what_a_process_wrote_outlives_it_and_what_it_read_is_gone)
{
    set_limit(RLIMIT_CORE, 0);
    for (int round = 0; round < ROUNDS; round++) {
        struct pipe stream = make_stream(round);
        pid_t child = SPAWN(use_often(stream), write_text(stream.writer, "abc"), read_text(stream.reader, 1),
                            read_text(stream.reader, 1), write_text(stream.writer, "d"), __builtin_trap());
        CHECK(outcome(child) < 0);
        WAIT_UNTIL(bytes_waiting(stream.reader) == 2);
        CHECK_STR(read_text(stream.reader, 9), "cd");
    }
}

TEST(a_waiting_writer_gets_room_from_reads_that_no_call_follows)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct pipe pipe = make_pipe(0);
        int *turn = shared_memory(sizeof(*turn));
        pid_t writer = SPAWN(CHECK_OK(write(pipe.writer, scratch, 32 * PAGE_BYTES)),
                             __atomic_store_n(turn, 1, __ATOMIC_RELEASE));
        for (int i = 0; i < 256; i++)
            take_exactly(pipe.reader, PAGE_BYTES / 16);
        await_turn(turn, 1);
        CHECK_EQ(outcome(writer), 0);
    }
}

TEST(a_signal_for_the_reader_has_come_when_the_write_returns)
{
    struct pipe pipe = make_pipe(0);
    catch_signal(SIGIO, 0);
    use_often(pipe);
    CHECK_OK(fcntl(pipe.reader, F_SETOWN, getpid()));
    CHECK_OK(fcntl(pipe.reader, F_SETFL, O_ASYNC));
    OFTEN(write_text(pipe.writer, "x"), CHECK_EQ(caught[SIGIO], repeat + 1));
}

TEST(bad_arguments_are_refused_among_good_ones)
{
    struct pipe pipe = make_pipe(0);
    use_often(pipe);
    CHECK_ERRNO(write(pipe.writer, bad_address, 1), EFAULT);
    use_often(pipe);
    CHECK_ERRNO(send(pipe.writer, "x", 1, 0), ENOTSOCK);
    CHECK_ERRNO(pwrite(pipe.writer, "x", 1, 0), ESPIPE);
    use_often(pipe);
    write_text(pipe.writer, "abc");
    CHECK_STR(read_text(pipe.reader, 1), "a");
    CHECK_ERRNO(read(pipe.reader, bad_address, 1), EFAULT);
    CHECK_STR(read_text(pipe.reader, 9), "bc");
}
