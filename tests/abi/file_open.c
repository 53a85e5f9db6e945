/* The flags of open and openat2. */
#include "tests/abi/support.h"

#include <linux/openat2.h>

static long open_how(int directory, const char *path, struct open_how how)
{
    return syscall(SYS_openat2, directory, path, &how, sizeof(how));
}

static long resolve(int directory, const char *path, uint64_t flags)
{
    return open_how(directory, path, (struct open_how){.resolve = flags});
}

/* Returns "top", which holds a file and links that stay inside it or leave it. */
static int make_tree(void)
{
    make_directory("top", 0755);
    make_directory("top/sub", 0755);
    make_file("top/file", "inside");
    make_file("file", "outside");
    CHECK_OK(symlink("sub/../file", "top/relative"));
    CHECK_OK(symlink("/file", "top/absolute"));
    CHECK_OK(symlink("../file", "top/up"));
    return open_path("top", O_PATH);
}

TEST(creation_applies_the_umask_and_keeps_an_existing_mode)
{
    CHECK_EQ(umask(027), 022);
    CHECK_OK(open("file", O_CREAT | O_WRONLY, 0777));
    CHECK_EQ(path_status("file").st_mode, S_IFREG | 0750);
    CHECK_OK(creat("file", 0600));
    CHECK_EQ(permissions("file"), 0750);
    CHECK_EQ(umask(07777), 027);
    CHECK_EQ(umask(0), 0777);
}

TEST(exclusive_creation_fails_on_any_existing_name)
{
    make_file("file", "");
    CHECK_OK(symlink("missing", "dangling"));
    CHECK_ERRNO(open("file", O_CREAT | O_EXCL, 0644), EEXIST);
    CHECK_ERRNO(open("dangling", O_CREAT | O_EXCL, 0644), EEXIST);
    CHECK_ERRNO(open(".", O_CREAT | O_EXCL, 0644), EEXIST);
    CHECK_STR(listing("."), "dangling file");
}

TEST(creation_follows_a_dangling_symlink)
{
    CHECK_OK(symlink("target", "link"));
    CHECK_ERRNO(open("link", O_CREAT | O_NOFOLLOW, 0644), ELOOP);
    write_text(open_path("link", O_CREAT | O_WRONLY), "made");
    CHECK_STR(contents("target"), "made");
}

TEST(the_access_mode_limits_a_descriptor)
{
    make_file("file", "text");
    int reader = open_path("file", O_RDONLY), writer = open_path("file", O_WRONLY);
    CHECK_ERRNO(write(reader, "x", 1), EBADF);
    CHECK_ERRNO(write(reader, "x", 0), EBADF);
    CHECK_ERRNO(ftruncate(reader, 0), EINVAL);
    CHECK_ERRNO(read(writer, scratch, 1), EBADF);
    int neither = open_path("file", O_ACCMODE);
    CHECK_ERRNO(read(neither, scratch, 1), EBADF);
    CHECK_ERRNO(write(neither, "x", 1), EBADF);
}

TEST(truncation_on_open_is_seen_by_other_descriptors)
{
    int fd = make_file("file", "text");
    open_path("file", O_WRONLY);
    CHECK_EQ(fd_status(fd).st_size, 4);
    open_path("file", O_WRONLY | O_TRUNC);
    CHECK_EQ(fd_status(fd).st_size, 0);
}

TEST(a_directory_opens_only_for_reading)
{
    make_directory("folder", 0755);
    make_file("file", "");
    CHECK_ERRNO(open("folder", O_WRONLY), EISDIR);
    CHECK_ERRNO(open("folder", O_RDWR), EISDIR);
    CHECK_ERRNO(open("folder", O_CREAT, 0644), EISDIR);
    CHECK_ERRNO(open("folder", O_TRUNC), EISDIR);
    CHECK_ERRNO(open("file", O_DIRECTORY), ENOTDIR);
    CHECK_ERRNO(read(open_path("folder", O_DIRECTORY), scratch, 1), EISDIR);
    CHECK_OK(fsync(open_path("folder", O_RDONLY)));
}

TEST(nofollow_refuses_only_a_final_symlink)
{
    make_file("file", "");
    CHECK_OK(symlink(".", "here"));
    CHECK_ERRNO(open("here", O_NOFOLLOW), ELOOP);
    CHECK_ERRNO(open("here", O_NOFOLLOW | O_DIRECTORY), ENOTDIR);
    CHECK_OK(open("here/", O_NOFOLLOW));
    CHECK_OK(open("here/file", O_NOFOLLOW));
}

TEST(append_writes_at_the_end_whatever_the_offset)
{
    int plain = make_file("file", "ab"), fd = open_path("file", O_RDWR | O_APPEND);
    CHECK_EQ(position(fd), 0);
    write_text(fd, "c");
    CHECK_EQ(pwrite(plain, "d", 1, 3), 1);
    write_text(fd, "e");
    CHECK_EQ(pwrite(fd, "f", 1, 0), 1);
    CHECK_EQ(position(fd), 5);
    CHECK_OK(fcntl(fd, F_SETFL, 0));
    CHECK_EQ(pwrite(fd, "A", 1, 0), 1);
    CHECK_STR(contents("file"), "Abcdef");
}

static void append_records(void)
{
    int fd = open_path("log", O_CREAT | O_WRONLY | O_APPEND);
    for (int i = 0; i < 200; i++)
        write_text(fd, "0123456789");
}

TEST(concurrent_appends_lose_nothing)
{
    pid_t child = SPAWN(append_records());
    append_records();
    CHECK_EQ(outcome(child), 0);
    CHECK_EQ(strlen(contents("log")), 4000);
}

TEST(a_path_descriptor_names_a_file_without_opening_it)
{
    make_file("file", "text");
    int fd = open_path("file", O_PATH | O_RDWR | O_TRUNC);
    CHECK_EQ(fd_status(fd).st_size, 4);
    CHECK_EQ(fcntl(dup(fd), F_GETFL), O_PATH);
    CHECK_ERRNO(read(fd, scratch, 1), EBADF);
    CHECK_ERRNO(write(fd, "x", 1), EBADF);
    CHECK_ERRNO(lseek(fd, 0, SEEK_SET), EBADF);
    CHECK_ERRNO(fchmod(fd, 0600), EBADF);
    CHECK_ERRNO(fsync(fd), EBADF);
    CHECK_ERRNO(fcntl(fd, F_SETFL, 0), EBADF);
    CHECK_ERRNO(ioctl(fd, FIONREAD, scratch), EBADF);
    CHECK_ERRNO(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), EBADF);
    CHECK_EQ(events_now(fd, POLLIN), POLLNVAL);
    CHECK_ERRNO(open("missing", O_PATH | O_CREAT, 0644), ENOENT);
}

TEST(a_path_descriptor_holds_a_symlink_or_a_directory)
{
    int top = make_tree(), link = open_path("top/up", O_PATH | O_NOFOLLOW);
    CHECK(S_ISLNK(fd_status(link).st_mode));
    CHECK_EQ(readlinkat(link, "", scratch, 100), 7);
    CHECK_ERRNO(syscall(SYS_getdents64, top, scratch, 1000), EBADF);
    CHECK_OK(fchdir(top));
    CHECK_STR(contents("file"), "inside");
}

TEST(a_temporary_file_has_no_name_until_linked)
{
    int fd = open_path(".", O_TMPFILE | O_RDWR);
    write_text(fd, "text");
    CHECK_EQ(fd_status(fd).st_nlink, 0);
    CHECK_STR(listing("."), "");
    CHECK_OK(dup2(fd, 50));
    CHECK_OK(linkat(AT_FDCWD, "/proc/self/fd/50", AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
    CHECK_STR(contents("named"), "text");
    CHECK_EQ(fd_status(fd).st_nlink, 1);
    CHECK_EQ(permissions("named"), 0644);
}

TEST(a_temporary_file_needs_a_directory_and_may_forbid_linking)
{
    make_file("file", "");
    CHECK_ERRNO(open(".", O_TMPFILE | O_RDONLY, 0600), EINVAL);
    CHECK_ERRNO(open("file", O_TMPFILE | O_RDWR, 0600), ENOTDIR);
    CHECK_OK(dup2(open_path(".", O_TMPFILE | O_RDWR | O_EXCL), 50));
    CHECK_ERRNO(linkat(AT_FDCWD, "/proc/self/fd/50", AT_FDCWD, "named", AT_SYMLINK_FOLLOW), ENOENT);
}

TEST(openat2_checks_its_arguments_strictly)
{
    uint64_t larger[4] = {0};
    CHECK_ERRNO(open_how(AT_FDCWD, ".", (struct open_how){.flags = 1ULL << 60}), EINVAL);
    CHECK_ERRNO(open_how(AT_FDCWD, ".", (struct open_how){.mode = 0644}), EINVAL);
    CHECK_ERRNO(open_how(AT_FDCWD, "new", (struct open_how){.flags = O_CREAT, .mode = 010000}), EINVAL);
    CHECK_ERRNO(open_how(AT_FDCWD, ".", (struct open_how){.flags = O_PATH | O_RDWR}), EINVAL);
    CHECK_ERRNO(resolve(AT_FDCWD, ".", 1ULL << 60), EINVAL);
    CHECK_ERRNO(resolve(AT_FDCWD, ".", RESOLVE_BENEATH | RESOLVE_IN_ROOT), EINVAL);
    CHECK_ERRNO(open_how(AT_FDCWD, "new", (struct open_how){O_CREAT, 0644, RESOLVE_CACHED}), EAGAIN);
    CHECK_ERRNO(syscall(SYS_openat2, AT_FDCWD, ".", larger, 8), EINVAL);
    CHECK_OK(syscall(SYS_openat2, AT_FDCWD, ".", larger, sizeof(larger)));
    larger[3] = 1ULL << 60;
    CHECK_ERRNO(syscall(SYS_openat2, AT_FDCWD, ".", larger, sizeof(larger)), E2BIG);
}

/* A rename or mount anywhere on the machine makes a confined walk over ".." give EAGAIN. */
static long resolve_confined(int directory, const char *path, uint64_t flags)
{
    long fd;
    WAIT_UNTIL((fd = resolve(directory, path, flags)) >= 0 || errno != EAGAIN);
    return fd;
}

TEST(resolve_beneath_refuses_to_leave_the_directory)
{
    int top = make_tree();
    CHECK_STR(read_text(resolve_confined(top, "relative", RESOLVE_BENEATH), 99), "inside");
    for (char **path = WORDS("..", "../top/file", "/", "absolute", "up"); *path; path++)
        CHECK_ERRNO(resolve_confined(top, *path, RESOLVE_BENEATH), EXDEV);
}

TEST(resolve_in_root_treats_the_directory_as_the_root)
{
    int top = make_tree();
    for (char **path = WORDS("/file", "../../file", "absolute", "up", "/sub/../../file"); *path; path++)
        CHECK_STR(read_text(resolve_confined(top, *path, RESOLVE_IN_ROOT), 99), "inside");
    CHECK_ERRNO(resolve(open_path("top/file", O_PATH), "/", RESOLVE_IN_ROOT), ENOTDIR);
}

TEST(resolve_no_symlinks_refuses_every_link)
{
    int top = make_tree();
    CHECK_OK(symlink("top", "alias"));
    CHECK_ERRNO(resolve(top, "relative", RESOLVE_NO_SYMLINKS), ELOOP);
    CHECK_ERRNO(resolve(AT_FDCWD, "alias/file", RESOLVE_NO_SYMLINKS), ELOOP);
    CHECK_OK(open_how(top, "relative", (struct open_how){O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS}));
}

TEST(resolve_refuses_magic_links_and_mount_crossings_on_request)
{
    CHECK_OK(resolve(make_tree(), "relative", RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV));
    CHECK_ERRNO(resolve(AT_FDCWD, SELF, RESOLVE_NO_MAGICLINKS), ELOOP);
    CHECK_ERRNO(resolve(open_path("/", O_PATH), "proc/self", RESOLVE_NO_XDEV), EXDEV);
    CHECK_ERRNO(resolve(open_path("/proc", O_PATH), "..", RESOLVE_NO_XDEV), EXDEV);
}

TEST(o_direct_is_for_regular_files)
{
    CHECK_ERRNO(open(".", O_RDONLY | O_DIRECT), EINVAL);
    CHECK_ERRNO(open("/dev/null", O_RDONLY | O_DIRECT), EINVAL);
}
