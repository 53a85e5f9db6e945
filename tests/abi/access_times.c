/* Access times of files, directories, symlinks and FIFOs, under relatime. */
#include "tests/abi/support.h"

#include <sys/statvfs.h>

#define LONG_AGO 1000

static void backdate(const char *path)
{
    struct statvfs mount;
    CHECK_OK(statvfs(".", &mount));
    if (!(mount.f_flag & ST_RELATIME) || mount.f_flag & ST_NODIRATIME)
        SKIP("the working folder is not mounted relatime");
    CHECK_OK(
        utimensat(AT_FDCWD, path, (struct timespec[]){{LONG_AGO, 0}, {LONG_AGO, 0}}, AT_SYMLINK_NOFOLLOW));
}

static bool was_accessed(const char *path)
{
    struct stat status = path_status(path);
    CHECK_EQ(status.st_mtime, LONG_AGO);
    return status.st_atime > LONG_AGO;
}

TEST(listing_a_directory_moves_its_access_time_and_a_lookup_does_not)
{
    make_directory("dir", 0755);
    backdate("dir");
    CHECK_ERRNO(access("dir/missing", F_OK), ENOENT);
    CHECK(!was_accessed("dir"));
    CHECK_STR(listing("dir"), "");
    CHECK(was_accessed("dir"));
}

TEST(reading_or_following_a_symlink_moves_its_access_time)
{
    put_file("file", "", 0644);
    CHECK_OK(symlink("file", "link"));
    backdate("link");
    CHECK(!was_accessed("link"));
    CHECK_STR(link_target("link"), "file");
    CHECK(was_accessed("link"));
    backdate("link");
    CHECK_OK(access("link", F_OK));
    CHECK(was_accessed("link"));
}

TEST(mapping_a_file_moves_its_access_time)
{
    int fd = make_file("file", "text");
    for (int i = 0; i < 3; i++) {
        backdate("file");
        map_file(fd, 4, PROT_READ, MAP_PRIVATE);
        CHECK(was_accessed("file"));
    }
}

TEST(using_a_fifo_moves_its_times)
{
    CHECK_OK(mkfifo("fifo", 0644));
    int fd = open_path("fifo", O_RDWR);
    backdate("fifo");
    write_text(fd, "x");
    CHECK(path_status("fifo").st_mtime > LONG_AGO);
    backdate("fifo");
    CHECK_STR(read_text(fd, 1), "x");
    CHECK(was_accessed("fifo"));
}

TEST(o_noatime_keeps_the_access_time_until_it_is_cleared)
{
    put_file("file", "text", 0644);
    make_directory("dir", 0755);
    backdate("file");
    backdate("dir");
    int file = open_path("file", O_RDONLY), dir = open_path("dir", O_RDONLY | O_NOATIME);
    CHECK_OK(fcntl(file, F_SETFL, O_NOATIME));
    CHECK_STR(read_text(file, 2), "te");
    CHECK_OK(syscall(SYS_getdents64, dir, scratch, 999));
    CHECK(!was_accessed("file") && !was_accessed("dir"));
    CHECK_OK(fcntl(file, F_SETFL, 0));
    CHECK_STR(read_text(file, 2), "xt");
    CHECK(was_accessed("file"));
}
