/* Reading, writing, seeking and the size of regular files. */
#include "tests/abi/support.h"

static bool reads_as(int fd, off_t offset, const char *want, size_t size)
{
    return pread(fd, scratch, size, offset) == (ssize_t)size && !memcmp(scratch, want, size);
}

TEST(reads_and_writes_move_the_offset)
{
    int fd = make_file("file", "abcdef");
    CHECK_STR(read_text(fd, 2), "ab");
    write_text(fd, "CD");
    CHECK_EQ(bytes_waiting(fd), 2);
    CHECK_STR(read_text(fd, 99), "ef");
    CHECK_STR(read_text(fd, 99), "");
    CHECK_EQ(position(fd), 6);
    CHECK_STR(contents("file"), "abCDef");
    CHECK_EQ(events_now(fd, POLLIN | POLLOUT), POLLIN | POLLOUT);
}

TEST(positioned_calls_leave_the_offset)
{
    int fd = make_file("file", "abcdef");
    CHECK_EQ(pwrite(fd, "XY", 2, 5), 2);
    CHECK(reads_as(fd, 4, "eXY", 3));
    CHECK_EQ(pread(fd, scratch, 1, 100), 0);
    CHECK_EQ(pwrite(fd, "", 0, 100), 0);
    CHECK_EQ(fd_status(fd).st_size, 7);
    CHECK_EQ(position(fd), 0);
    CHECK_ERRNO(pread(fd, scratch, 1, -1), EINVAL);
    CHECK_ERRNO(pwrite(fd, "x", 1, -1), EINVAL);
    CHECK_ERRNO(pread(fd, scratch, 2, INT64_MAX), EINVAL);
}

TEST(vectors_are_filled_in_order)
{
    int fd = make_file("file", "");
    char first[3] = "", second[8] = "";
    struct iovec out[] = {{"abc", 3}, {NULL, 0}, {"de", 2}}, in[] = {{first, 2}, {second, 7}};
    CHECK_EQ(writev(fd, out, 3), 5);
    CHECK_EQ(pwritev(fd, out, 1, 5), 3);
    CHECK_EQ(preadv(fd, in, 2, 1), 7);
    CHECK_STR(first, "bc");
    CHECK_STR(second, "deabc");
    CHECK_EQ(readv(fd, in, 2), 3);
    CHECK_STR(first, "ab");
    CHECK_EQ(readv(fd, in, 0), 0);
}

TEST(vector_flags_append_and_use_the_current_offset)
{
    int fd = make_file("file", "abc");
    struct iovec one = {"X", 1};
    CHECK_EQ(pwritev2(fd, &one, 1, 0, RWF_APPEND), 1);
    CHECK_EQ(pwritev2(fd, &one, 1, -1, RWF_DSYNC), 1);
    CHECK_EQ(preadv2(fd, &(struct iovec){scratch, 1}, 1, -1, 0), 1);
    CHECK_EQ(position(fd), 2);
    CHECK_STR(contents("file"), "XbcX");
    CHECK_ERRNO(syscall(SYS_pwritev2, fd, &one, 1, 0L, 0L, 1 << 30), EOPNOTSUPP);
}

TEST(a_large_transfer_is_whole)
{
    size_t size = 5 * MIB + 3;
    char *out = shared_memory(size), *in = shared_memory(size + 1);
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(i % 251);
    int fd = make_file("file", "");
    CHECK_EQ(write(fd, out, size), size);
    CHECK_EQ(pread(fd, in, size + 1, 0), size);
    CHECK(!memcmp(in, out, size));
}

TEST(seeking_may_pass_the_end_but_not_the_start)
{
    int fd = make_file("file", "abcdef");
    CHECK_EQ(lseek(fd, -2, SEEK_END), 4);
    CHECK_EQ(lseek(fd, 4, SEEK_CUR), 8);
    CHECK_ERRNO(lseek(fd, -9, SEEK_CUR), EINVAL);
    CHECK_ERRNO(lseek(fd, -1, SEEK_SET), EINVAL);
    CHECK_ERRNO(lseek(fd, 0, 99), EINVAL);
    CHECK_EQ(fd_status(fd).st_size, 6);
    write_text(fd, "z");
    CHECK(reads_as(fd, 5, "f\0\0z", 4));
}

TEST(a_hole_takes_no_room_and_can_be_sought)
{
    int fd = make_file("file", "start");
    off_t far = 5 * GIB;
    CHECK_EQ(pwrite(fd, "end", 3, far), 3);
    CHECK(reads_as(fd, far - 2, "\0\0end", 5));
    CHECK(fd_status(fd).st_blocks * 512 <= (long)(16 * MIB));
    CHECK_EQ(lseek(fd, 1, SEEK_DATA), 1);
    off_t hole = lseek(fd, 0, SEEK_HOLE);
    CHECK(hole >= 5 && hole < far);
    CHECK_EQ(lseek(fd, hole, SEEK_DATA), far);
    CHECK_EQ(lseek(fd, far, SEEK_HOLE), far + 3);
    CHECK_ERRNO(lseek(fd, far + 3, SEEK_DATA), ENXIO);
    CHECK_ERRNO(lseek(fd, far + 3, SEEK_HOLE), ENXIO);
}

TEST(truncation_discards_bytes_and_extends_with_zeros)
{
    int fd = make_file("file", "abcdef");
    CHECK_EQ(lseek(fd, 5, SEEK_SET), 5);
    CHECK_OK(ftruncate(fd, 2));
    CHECK_OK(truncate("file", 4));
    CHECK(reads_as(fd, 0, "ab\0\0", 4));
    CHECK_EQ(position(fd), 5);
    CHECK_ERRNO(ftruncate(fd, -1), EINVAL);
    CHECK_ERRNO(truncate(".", 0), EISDIR);
    CHECK_ERRNO(ftruncate(make_pipe(0).writer, 0), EINVAL);
}

TEST(fallocate_grows_a_file_unless_told_to_keep_its_size)
{
    int fd = make_file("file", "abc");
    CHECK_OK(fallocate(fd, 0, 0, 2));
    CHECK_OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 10000));
    CHECK_EQ(fd_status(fd).st_size, 3);
    CHECK_OK(fallocate(fd, 0, 1, 100000));
    CHECK_EQ(fd_status(fd).st_size, 100001);
    CHECK(fd_status(fd).st_blocks * 512 >= 100001);
    CHECK(reads_as(fd, 0, "abc\0", 4));
    CHECK_ERRNO(fallocate(fd, 0, 0, 0), EINVAL);
    CHECK_ERRNO(fallocate(fd, 0, -1, 1), EINVAL);
    CHECK_ERRNO(fallocate(fd, 0, INT64_MAX, 10), EFBIG);
    CHECK_ERRNO(fallocate(open_path("file", O_RDONLY), 0, 0, 1), EBADF);
    CHECK_ERRNO(fallocate(make_pipe(0).writer, 0, 0, 1), ESPIPE);
}

TEST(a_punched_hole_reads_as_zeros)
{
    int fd = make_file("file", repeated('x', 20000));
    CHECK_ERRNO(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
    CHECK_OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 10, 15000));
    CHECK(reads_as(fd, 9, "x\0", 2));
    CHECK(reads_as(fd, 15009, "\0x", 2));
    CHECK_EQ(fd_status(fd).st_size, 20000);
}

TEST(syncing_and_advice_accept_files_but_not_pipes)
{
    int fd = make_file("file", "text"), pipe_end = make_pipe(0).reader;
    CHECK_OK(fsync(fd));
    CHECK_OK(fdatasync(fd));
    CHECK_OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
    CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    CHECK_EQ(posix_fadvise(fd, 0, 0, 99), EINVAL);
    CHECK_EQ(posix_fadvise(pipe_end, 0, 0, POSIX_FADV_NORMAL), ESPIPE);
    CHECK_ERRNO(fsync(pipe_end), EINVAL);
    CHECK_STR(contents("file"), "text");
}

TEST(readahead_needs_a_readable_regular_file)
{
    CHECK_OK(readahead(make_file("file", "text"), 0, 4));
    CHECK_ERRNO(readahead(CHECK_OK(open("file", O_WRONLY)), 0, 4), EBADF);
    CHECK_ERRNO(readahead(make_pipe(0).reader, 0, 4), EINVAL);
    CHECK_ERRNO(readahead(-1, 0, 4), EBADF);
}

TEST(the_size_limit_shortens_a_write_and_then_signals)
{
    int fd = make_file("file", "");
    catch_signal(SIGXFSZ, 0);
    /* The limit would also cut off a report to a redirected standard output. */
    set_limit(RLIMIT_FSIZE, GIB);
    CHECK_EQ(pwrite(fd, "abcd", 4, GIB - 2), 2);
    CHECK_EQ(caught[SIGXFSZ], 0);
    CHECK_ERRNO(pwrite(fd, "x", 1, GIB), EFBIG);
    CHECK_ERRNO(ftruncate(fd, GIB + 1), EFBIG);
    CHECK_EQ(caught[SIGXFSZ], 2);
}
