/* Anonymous pipes. */
#include "tests/abi/support.h"

TEST(a_pipe_is_a_one_way_stream_of_bytes)
{
    struct pipe data = make_pipe(0);
    write_text(data.writer, "ab");
    CHECK_EQ(writev(data.writer, (struct iovec[]){{"c", 1}, {"de", 2}}, 2), 3);
    CHECK_EQ(bytes_waiting(data.reader), 5);
    CHECK_EQ(bytes_waiting(data.writer), 5);
    CHECK_STR(read_text(data.reader, 3), "abc");
    CHECK_STR(read_text(data.reader, 9), "de");
    CHECK_EQ(read(data.reader, scratch, 0), 0);
    CHECK_EQ(fd_status(data.reader).st_mode, S_IFIFO | 0600);
    CHECK(same_file(fd_status(data.reader), fd_status(data.writer)));
    CHECK_ERRNO(write(data.reader, "x", 1), EBADF);
    CHECK_ERRNO(pread(data.reader, scratch, 1, 0), ESPIPE);
    CHECK_ERRNO(lseek(data.writer, 0, SEEK_CUR), ESPIPE);
}

TEST(pipe2_sets_its_flags_on_both_ends)
{
    struct pipe data = make_pipe(O_NONBLOCK | O_CLOEXEC);
    CHECK_EQ(fcntl(data.reader, F_GETFL), O_RDONLY | O_NONBLOCK);
    CHECK_EQ(fcntl(data.writer, F_GETFL), O_WRONLY | O_NONBLOCK);
    CHECK_EQ(fcntl(data.writer, F_GETFD), FD_CLOEXEC);
    CHECK_ERRNO(read(data.reader, scratch, 1), EAGAIN);
    CHECK_ERRNO(pipe2((int[2]){0}, O_APPEND), EINVAL);
}

TEST(a_reader_sees_the_end_when_the_last_writer_is_gone)
{
    struct pipe data = make_pipe(0);
    pid_t child = SPAWN(linger(), write_text(data.writer, "last"), linger());
    CHECK_OK(close(data.writer));
    CHECK_STR(read_text(data.reader, 9), "last");
    CHECK_STR(read_text(data.reader, 9), "");
    CHECK_EQ(outcome(child), 0);
}

TEST(writing_without_a_reader_raises_sigpipe)
{
    struct pipe data = make_pipe(0);
    CHECK_OK(close(data.reader));
    CHECK_EQ(outcome(SPAWN(write_text(data.writer, "x"))), KILLED_BY(SIGPIPE));
    catch_signal(SIGPIPE, 0);
    CHECK_EQ(write(data.writer, "", 0), 0);
    CHECK_ERRNO(write(data.writer, "x", 1), EPIPE);
    CHECK_EQ(caught[SIGPIPE], 1);
}

TEST(a_blocked_writer_returns_its_progress_when_the_reader_leaves)
{
    struct pipe data = make_pipe(0);
    pid_t child = SPAWN(await_events(data.reader, POLLIN));
    CHECK_OK(close(data.reader));
    catch_signal(SIGPIPE, 0);
    long written = write(data.writer, scratch, MIB);
    CHECK(written > 0 && written < (long)MIB);
    CHECK_EQ(caught[SIGPIPE], 1);
    CHECK_EQ(outcome(child), 0);
}

TEST(the_capacity_is_rounded_and_holds_what_it_says)
{
    struct pipe data = make_pipe(0);
    CHECK_EQ(fcntl(data.reader, F_GETPIPE_SZ), 64 * KIB);
    CHECK_EQ(fill_pipe(data.writer), 64 * KIB);
    CHECK_ERRNO(fcntl(data.writer, F_SETPIPE_SZ, 4096), EBUSY);
    CHECK_EQ(fcntl(data.writer, F_SETPIPE_SZ, 70000), 128 * KIB);
    CHECK_EQ(fill_pipe(data.writer), 64 * KIB);
    CHECK_EQ(read(data.reader, scratch, MIB), 128 * KIB);
    CHECK_EQ(fcntl(data.writer, F_SETPIPE_SZ, 1), PAGE_BYTES);
    CHECK_ERRNO(fcntl(make_file("file", ""), F_GETPIPE_SZ), EBADF);
}

TEST(a_nonblocking_write_is_partial_only_above_pipe_buf)
{
    struct pipe data = make_pipe(O_NONBLOCK);
    CHECK_EQ(write(data.writer, scratch, 64 * KIB - 10), 64 * KIB - 10);
    CHECK_ERRNO(write(data.writer, scratch, 11), EAGAIN);
    CHECK_OK(read(data.reader, scratch, MIB));
    CHECK_EQ(write(data.writer, scratch, MIB), 64 * KIB);
}

static void write_records(int fd, char letter)
{
    const char *record = repeated(letter, PIPE_BUF - 1);
    for (int i = 0; i < 100; i++)
        write_text(fd, record);
}

TEST(writes_up_to_pipe_buf_never_interleave)
{
    struct pipe data = make_pipe(0);
    pid_t first = SPAWN(write_records(data.writer, 'a')), second = SPAWN(write_records(data.writer, 'b'));
    size_t record = PIPE_BUF - 1, total = 200 * record;
    for (size_t used = 0; used < total;)
        used += CHECK_OK(read(data.reader, scratch + used, 1500));
    for (size_t start = 0; start < total; start += record)
        CHECK(!memcmp(scratch + start, scratch + start + 1, record - 1));
    CHECK(!outcome(first) && !outcome(second));
}

TEST(a_blocking_write_larger_than_the_pipe_arrives_whole)
{
    struct pipe data = make_pipe(0);
    for (size_t i = 0; i < MIB; i++)
        scratch[i] = (char)(i % 251);
    struct iovec parts[] = {{scratch, 100001}, {scratch + 100001, MIB - 100001}};
    pid_t child = SPAWN(CHECK_EQ(writev(data.writer, parts, 2), MIB));
    char *received = shared_memory(MIB);
    for (size_t used = 0; used < MIB;)
        used += CHECK_OK(read(data.reader, received + used, MIB - used));
    CHECK(!memcmp(received, scratch, MIB));
    CHECK_EQ(outcome(child), 0);
}

TEST(an_asynchronous_pipe_signals_its_owner)
{
    struct pipe data = make_pipe(0);
    block_signal(SIGIO);
    block_signal(SIGRTMIN);
    CHECK_OK(fcntl(data.reader, F_SETOWN, getpid()));
    CHECK_EQ(fcntl(data.reader, F_GETOWN), getpid());
    CHECK_OK(fcntl(data.reader, F_SETFL, O_ASYNC));
    post(data);
    take_signal(SIGIO);
    await(data);
    CHECK_OK(fcntl(data.reader, F_SETSIG, SIGRTMIN));
    post(data);
    siginfo_t info = take_signal(SIGRTMIN);
    CHECK(info.si_code == POLL_IN && info.si_fd == data.reader);
}
