/* Copies that never pass through the caller's memory. */
#include "tests/abi/socket_support.h"

#include <sys/sendfile.h>

TEST(sendfile_moves_either_the_given_offset_or_the_files)
{
    int from = make_file("from", "abcdef"), to = make_file("to", "");
    off_t offset = 4;
    CHECK_EQ(sendfile(to, from, &offset, 99), 2);
    CHECK(offset == 6 && position(from) == 0);
    CHECK_EQ(sendfile(to, from, &offset, 99), 0);
    CHECK_EQ(sendfile(to, from, NULL, 3), 3);
    CHECK(position(from) == 3 && position(to) == 5);
    CHECK_STR(contents("to"), "efabc");
    CHECK_ERRNO(sendfile(open_path("to", O_WRONLY | O_APPEND), from, NULL, 1), EINVAL);
    CHECK_ERRNO(sendfile(open_path("to", O_RDONLY), from, NULL, 1), EBADF);
    CHECK_ERRNO(sendfile(to, from, &(off_t){-1}, 1), EINVAL);
}

TEST(sendfile_to_a_small_pipe_consumes_only_what_fits)
{
    int from = make_file("from", repeated('x', 200000));
    struct pipe data = make_pipe(O_NONBLOCK);
    long sent = CHECK_OK(sendfile(data.writer, from, NULL, 200000));
    CHECK(sent > 0 && sent < 200000);
    CHECK_ERRNO(sendfile(data.writer, from, NULL, 200000), EAGAIN);
    CHECK_EQ(position(from), sent);
    CHECK_EQ(bytes_waiting(data.reader), sent);
}

TEST(splice_goes_from_a_file_through_pipes_to_a_file)
{
    int from = make_file("from", "abcdef"), to = make_file("to", "..");
    struct pipe first = make_pipe(0), second = make_pipe(0);
    off_t in = 1, out = 1;
    CHECK_EQ(splice(from, &in, first.writer, NULL, 4, 0), 4);
    CHECK_EQ(splice(first.reader, NULL, second.writer, NULL, 3, 0), 3);
    CHECK_EQ(splice(second.reader, NULL, to, &out, 99, 0), 3);
    CHECK(in == 5 && out == 4 && position(from) == 0 && position(to) == 0);
    CHECK_STR(contents("to"), ".bcd");
    CHECK_STR(read_text(first.reader, 9), "e");
}

TEST(splice_needs_a_pipe_and_waits_for_it)
{
    int fd = make_file("file", "text");
    struct pipe data = make_pipe(0);
    CHECK_ERRNO(splice(fd, NULL, make_file("other", ""), NULL, 1, 0), EINVAL);
    CHECK_ERRNO(splice(data.reader, &(off_t){0}, fd, NULL, 1, 0), ESPIPE);
    CHECK_ERRNO(splice(data.reader, NULL, data.writer, NULL, 1, 0), EINVAL);
    CHECK_ERRNO(splice(data.reader, NULL, fd, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
    pid_t child = SPAWN(linger(), write_text(data.writer, "ne"));
    CHECK_OK(close(data.writer));
    CHECK_EQ(splice(data.reader, NULL, fd, NULL, 99, 0), 2);
    CHECK_EQ(splice(data.reader, NULL, fd, NULL, 99, 0), 0);
    CHECK_STR(contents("file"), "next");
    CHECK_EQ(outcome(child), 0);
}

TEST(tee_copies_without_consuming)
{
    struct pipe from = make_pipe(0), to = make_pipe(0);
    CHECK_ERRNO(tee(from.reader, to.writer, 9, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_EQ(vmsplice(from.writer, &(struct iovec){"abcd", 4}, 1, 0), 4);
    CHECK_EQ(tee(from.reader, to.writer, 3, 0), 3);
    CHECK_ERRNO(tee(from.reader, make_file("file", ""), 3, 0), EINVAL);
    CHECK_STR(read_text(to.reader, 9), "abc");
    CHECK_STR(read_text(from.reader, 9), "abcd");
}

TEST(copy_file_range_copies_between_regular_files)
{
    int from = make_file("from", "abcdef"), to = make_file("to", "");
    off_t in = 3, out = 2;
    CHECK_EQ(copy_file_range(from, NULL, to, NULL, 2, 0), 2);
    CHECK_EQ(copy_file_range(from, &in, to, &out, 99, 0), 3);
    CHECK_EQ(copy_file_range(from, &in, to, &out, 99, 0), 0);
    CHECK(in == 6 && out == 5 && position(from) == 2 && position(to) == 2);
    CHECK_STR(contents("to"), "abdef");
    CHECK_ERRNO(copy_file_range(from, NULL, to, NULL, 1, 1 << 30), EINVAL);
    CHECK_ERRNO(copy_file_range(from, &(off_t){0}, from, &(off_t){1}, 3, 0), EINVAL);
    CHECK_ERRNO(copy_file_range(from, NULL, make_pipe(0).writer, NULL, 1, 0), EINVAL);
    CHECK_ERRNO(copy_file_range(open_path(".", O_RDONLY), NULL, to, NULL, 1, 0), EISDIR);
    CHECK_ERRNO(copy_file_range(from, NULL, open_path("to", O_WRONLY | O_APPEND), NULL, 1, 0), EBADF);
}

TEST(a_long_copy_is_not_cut_short)
{
    const off_t size = 40 * MIB + 5;
    int from = make_file("from", ""), to = make_file("to", "");
    CHECK_EQ(pwrite(from, "end", 3, size - 3), 3);
    CHECK_EQ(sendfile(open_path("/dev/null", O_WRONLY), from, &(off_t){0}, 2 * size), size);
    CHECK_EQ(copy_file_range(from, NULL, to, NULL, 2 * size, 0), size);
    CHECK_OK(lseek(to, -3, SEEK_END));
    CHECK_STR(read_text(to, 9), "end");
}

TEST(a_datagram_waits_for_room_in_the_pipe_and_is_cut_to_it)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    struct pipe pipe = make_pipe(O_NONBLOCK);
    CHECK_EQ(fcntl(pipe.writer, F_SETPIPE_SZ, PAGE_BYTES), PAGE_BYTES);
    fill_pipe(pipe.writer);
    CHECK_EQ(write(pair.client, scratch, 2 * PAGE_BYTES), 2 * PAGE_BYTES);
    CHECK_ERRNO(splice(pair.server, NULL, pipe.writer, NULL, MIB, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK_EQ(bytes_waiting(pair.server), 2 * PAGE_BYTES);
    CHECK_EQ(read(pipe.reader, scratch, MIB), PAGE_BYTES);
    CHECK_EQ(splice(pair.server, NULL, pipe.writer, NULL, MIB, SPLICE_F_NONBLOCK), PAGE_BYTES);
    CHECK_EQ(bytes_waiting(pair.server), 0);
}
