/* The nodes in /dev. */
#include "tests/abi/support.h"

#include <sys/sysmacros.h>

TEST(the_usual_nodes_have_their_numbers)
{
    const char *const paths[] = {
        [3] = "/dev/null", [5] = "/dev/zero", [7] = "/dev/full", [8] = "/dev/random", [9] = "/dev/urandom"};
    for (size_t minor = 0; minor < ARRAY_SIZE(paths); minor++)
        if (paths[minor]) {
            CHECK_EQ(path_status(paths[minor]).st_mode, S_IFCHR | 0666);
            CHECK_EQ(path_status(paths[minor]).st_rdev, makedev(1, minor));
        }
}

TEST(null_takes_everything_and_gives_nothing)
{
    int fd = open_path("/dev/null", O_RDWR | O_CREAT | O_TRUNC);
    CHECK_EQ(write(fd, scratch, MIB), MIB);
    CHECK_EQ(read(fd, scratch, 1), 0);
    CHECK_EQ(lseek(fd, 100, SEEK_SET), 0);
    CHECK_EQ(events_now(fd, POLLIN | POLLOUT), POLLIN | POLLOUT);
    CHECK_ERRNO(ioctl(fd, TCGETS, scratch), ENOTTY);
    CHECK_ERRNO(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
}

TEST(zero_and_full_read_as_zeros)
{
    for (char **path = WORDS("/dev/zero", "/dev/full"); *path; path++) {
        char *bytes = repeated('x', MIB);
        CHECK_EQ(read(open_path(*path, O_RDONLY), bytes, MIB), MIB);
        CHECK(!memcmp(bytes, scratch, MIB));
    }
    write_text(open_path("/dev/zero", O_WRONLY), "gone");
    CHECK_ERRNO(write(open_path("/dev/full", O_WRONLY), "x", 1), ENOSPC);
}

TEST(each_mapping_of_zero_is_fresh_memory)
{
    int fd = open_path("/dev/zero", O_RDWR);
    char *shared = map_file(fd, MIB, PROT_READ | PROT_WRITE, MAP_SHARED);
    char *private = map_file(fd, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE);
    IN_CHILD(shared[MIB - 1] = private[MIB - 1] = 1);
    CHECK(shared[MIB - 1] == 1 && private[MIB - 1] == 0);
    CHECK_EQ(map_file(fd, MIB, PROT_READ, MAP_SHARED)[MIB - 1], 0);
}

TEST(the_random_devices_never_repeat)
{
    for (char **path = WORDS("/dev/random", "/dev/urandom"); *path; path++) {
        int fd = open_path(*path, O_RDONLY);
        CHECK_EQ(read(fd, scratch, 32), 32);
        CHECK_EQ(read(fd, scratch + 32, 32), 32);
        CHECK(memcmp(scratch, scratch + 32, 32) != 0);
    }
}

TEST(dev_fd_opens_the_file_of_a_descriptor_afresh)
{
    CHECK_OK(dup2(make_file("file", "text"), STDIN_FILENO));
    CHECK_OK(unlink("file"));
    CHECK_STR(read_text(STDIN_FILENO, 2), "te");
    CHECK_STR(contents("/dev/stdin"), "text");
    struct pipe data = make_pipe(0);
    CHECK_OK(dup2(data.writer, 50));
    write_text(open_path("/dev/fd/50", O_WRONLY), "piped");
    CHECK_STR(read_text(data.reader, 9), "piped");
}

TEST(shared_zeroes_from_a_read_only_descriptor_stay_read_only)
{
    char *zeroes = map_file(open_path("/dev/zero", O_RDONLY), PAGE_BYTES, PROT_READ, MAP_SHARED);
    CHECK_EQ(zeroes[9], 0);
    CHECK_ERRNO(mprotect(zeroes, PAGE_BYTES, PROT_READ | PROT_WRITE), EACCES);
}

TEST(a_huge_read_of_zero_is_whole)
{
    struct iovec parts[300];
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        parts[i] = (struct iovec){scratch, MIB};
    char last = 'x';
    parts[ARRAY_SIZE(parts) - 1] = (struct iovec){&last, 1};
    CHECK_EQ(readv(open_path("/dev/zero", O_RDONLY), parts, ARRAY_SIZE(parts)),
             (ARRAY_SIZE(parts) - 1) * MIB + 1);
    CHECK_EQ(last, 0);
}
