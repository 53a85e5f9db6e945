/* stat, statx, statfs, timestamps and extended attributes. */
#include "tests/abi/support.h"

#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <utime.h>

#define LONG_AGO 1000000

static void make_old(const char *path)
{
    CHECK_OK(utimensat(AT_FDCWD, path, (struct timespec[]){{LONG_AGO, 0}, {LONG_AGO, 0}}, 0));
}

/* Also makes the file old again. */
static bool was_modified(const char *path)
{
    bool recent = labs(path_status(path).st_mtime - time(NULL)) < 3600;
    make_old(path);
    return recent;
}

static int64_t change_time(int fd)
{
    return time_from_timespec(fd_status(fd).st_ctim);
}

/* Returns "file", whose attribute user.key is "value". */
static int make_file_with_attribute(void)
{
    int fd = make_file("file", "");
    int result = fsetxattr(fd, "user.key", "value", 5, 0);
    if (result < 0 && errno == EOPNOTSUPP)
        SKIP("the file system has no user attributes");
    CHECK_OK(result);
    return fd;
}

TEST(every_stat_call_describes_the_same_file)
{
    int fd = make_file("file", "hello");
    CHECK_OK(symlink("file", "link"));
    struct stat status = fd_status(fd), other;
    CHECK_EQ(status.st_mode, S_IFREG | 0644);
    CHECK_EQ(status.st_size, 5);
    CHECK_EQ(status.st_nlink, 1);
    CHECK_EQ(status.st_uid, geteuid());
    CHECK(status.st_blksize >= 512);
    CHECK(!syscall(SYS_stat, "link", &other) && same_file(status, other));
    CHECK(!syscall(SYS_fstat, fd, &other) && same_file(status, other));
    CHECK(!syscall(SYS_lstat, "link", &other) && !same_file(status, other));
    CHECK_EQ(other.st_mode, S_IFLNK | 0777);
    CHECK_EQ(other.st_size, 4);
    CHECK(!fstatat(AT_FDCWD, "", &other, AT_EMPTY_PATH) && same_file(path_status("."), other));
    CHECK_ERRNO(fstatat(fd, "", &other, 0), ENOENT);
    CHECK_ERRNO(fstatat(AT_FDCWD, "file", &other, 1), EINVAL);
}

TEST(statx_agrees_with_stat)
{
    struct stat status = fd_status(make_file("file", "hello"));
    struct statx extended;
    CHECK_OK(statx(AT_FDCWD, "file", 0, STATX_BASIC_STATS, &extended));
    CHECK_EQ(extended.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
    CHECK_EQ(extended.stx_ino, status.st_ino);
    CHECK_EQ(extended.stx_mode, status.st_mode);
    CHECK_EQ(extended.stx_size, 5);
    CHECK_EQ(extended.stx_mtime.tv_nsec, status.st_mtim.tv_nsec);
    CHECK_EQ(makedev(extended.stx_dev_major, extended.stx_dev_minor), status.st_dev);
    CHECK_ERRNO(statx(AT_FDCWD, "file", 0, STATX__RESERVED, &extended), EINVAL);
    CHECK_ERRNO(statx(AT_FDCWD, "file", AT_STATX_SYNC_TYPE, 0, &extended), EINVAL);
}

TEST(statfs_describes_a_writable_file_system)
{
    struct statfs by_path, by_fd;
    CHECK_OK(statfs(".", &by_path));
    CHECK_OK(fstatfs(open_path(".", O_PATH), &by_fd));
    CHECK_EQ(by_path.f_type, by_fd.f_type);
    CHECK_EQ(by_path.f_namelen, NAME_MAX);
    CHECK(by_path.f_bsize >= 512 && by_path.f_bavail <= by_path.f_bfree &&
          by_path.f_bfree <= by_path.f_blocks);
    CHECK(!(by_path.f_flags & ST_RDONLY));
    CHECK_ERRNO(statfs("missing", &by_path), ENOENT);
}

TEST(times_are_set_kept_or_made_current_one_by_one)
{
    int fd = make_file("file", "");
    CHECK_OK(futimens(fd, (struct timespec[]){{100, 1}, {200, 999999999}}));
    CHECK_OK(futimens(fd, (struct timespec[]){{-300, 3}, {0, UTIME_OMIT}}));
    CHECK_EQ(fd_status(fd).st_atime, -300);
    CHECK_EQ(time_from_timespec(fd_status(fd).st_mtim), 201 * SECOND - 1);
    CHECK_OK(futimens(fd, (struct timespec[]){{0, UTIME_OMIT}, {0, UTIME_NOW}}));
    CHECK_EQ(fd_status(fd).st_atim.tv_nsec, 3);
    CHECK(was_modified("file"));
    CHECK_ERRNO(futimens(fd, (struct timespec[]){{0, SECOND}, {0, 0}}), EINVAL);
}

TEST(the_older_time_calls_and_symlink_times_work)
{
    make_file("file", "");
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(syscall(SYS_utime, "link", &(struct utimbuf){1, 2}));
    CHECK_EQ(path_status("file").st_mtime, 2);
    CHECK_OK(syscall(SYS_utimes, "file", (struct timeval[]){{3, 4}, {5, 6}}));
    CHECK_OK(utimensat(AT_FDCWD, "link", (struct timespec[]){{7, 0}, {8, 0}}, AT_SYMLINK_NOFOLLOW));
    CHECK_EQ(time_from_timespec(path_status("file").st_mtim), 5 * SECOND + 6 * MICROSECOND);
    CHECK_EQ(path_status("link").st_mtime, 8);
    CHECK_OK(syscall(SYS_futimesat, AT_FDCWD, "file", NULL));
    CHECK(was_modified("file"));
}

TEST(only_a_change_of_content_sets_the_modification_time)
{
    int fd = make_file("old", "text");
    make_old("old");
    CHECK_OK(fchmod(fd, 0600));
    CHECK_OK(rename("old", "file"));
    CHECK_STR(read_text(fd, 9), "text");
    write_text(fd, "");
    CHECK(!was_modified("file"));
    write_text(fd, "more");
    CHECK(was_modified("file"));
    CHECK_OK(ftruncate(fd, 1));
    CHECK(was_modified("file"));
    open_path("file", O_WRONLY | O_TRUNC);
    CHECK(was_modified("file"));
}

TEST(a_change_of_names_modifies_the_directory)
{
    make_directory("folder", 0755);
    make_old(".");
    int fd = make_file("file", "");
    CHECK(was_modified("."));
    write_text(fd, "text");
    CHECK(!was_modified("."));
    make_old("folder");
    CHECK_OK(rename("file", "folder/file"));
    CHECK(was_modified(".") && was_modified("folder"));
    CHECK_OK(unlink("folder/file"));
    CHECK(was_modified("folder"));
}

TEST(a_change_of_metadata_advances_the_change_time)
{
    int fd = make_file("file", "");
    int64_t before = change_time(fd);
    WAIT_UNTIL(!fchmod(fd, 0600) && change_time(fd) > before);
    before = change_time(fd);
    WAIT_UNTIL(!link("file", "other") && !unlink("other") && change_time(fd) > before);
}

TEST(an_attribute_is_stored_listed_and_removed)
{
    int fd = make_file_with_attribute();
    CHECK_EQ(getxattr("file", "user.key", NULL, 0), 5);
    CHECK_ERRNO(getxattr("file", "user.key", scratch, 4), ERANGE);
    CHECK_EQ(fgetxattr(fd, "user.key", scratch, 99), 5);
    CHECK_STR(scratch, "value");
    long size = CHECK_OK(listxattr("file", scratch, 999));
    CHECK(memmem(scratch, size, "user.key", 9));
    CHECK_EQ(flistxattr(fd, NULL, 0), size);
    CHECK_ERRNO(listxattr("file", scratch, 1), ERANGE);
    CHECK_OK(removexattr("file", "user.key"));
    CHECK_ERRNO(fremovexattr(fd, "user.key"), ENODATA);
    CHECK_ERRNO(getxattr("file", "user.key", scratch, 99), ENODATA);
}

TEST(setting_an_attribute_checks_flags_names_and_sizes)
{
    make_file_with_attribute();
    CHECK_ERRNO(setxattr("file", "user.key", "x", 1, XATTR_CREATE), EEXIST);
    CHECK_ERRNO(setxattr("file", "user.new", "x", 1, XATTR_REPLACE), ENODATA);
    CHECK_ERRNO(setxattr("file", "user.key", "x", 1, 4), EINVAL);
    CHECK_ERRNO(setxattr("file", "unknown.key", "x", 1, 0), EOPNOTSUPP);
    CHECK_ERRNO(setxattr("file", "", "x", 1, 0), ERANGE);
    CHECK_ERRNO(setxattr("file", repeated('n', 256), "x", 1, 0), ERANGE);
    CHECK_ERRNO(setxattr("file", "user.key", scratch, 64 * KIB + 1, 0), E2BIG);
    CHECK_OK(setxattr("file", "user.key", "", 0, XATTR_REPLACE));
    CHECK_EQ(getxattr("file", "user.key", scratch, 99), 0);
}

TEST(attributes_belong_to_the_file_and_not_to_a_symlink)
{
    make_file_with_attribute();
    CHECK_OK(rename("file", "moved"));
    CHECK_OK(symlink("moved", "link"));
    CHECK_EQ(getxattr("link", "user.key", NULL, 0), 5);
    CHECK_ERRNO(lgetxattr("link", "user.key", NULL, 0), ENODATA);
    CHECK_ERRNO(lsetxattr("link", "user.key", "x", 1, 0), EPERM);
    CHECK_OK(setxattr(".", "user.key", "x", 1, 0));
}

TEST(attributes_obey_the_permissions_of_the_file)
{
    make_file_with_attribute();
    put_file("secret", "", 0600);
    become(USER);
    CHECK_EQ(getxattr("file", "user.key", NULL, 0), 5);
    CHECK_ERRNO(getxattr("secret", "user.key", NULL, 0), EACCES);
    CHECK_ERRNO(setxattr("file", "user.key", "x", 1, 0), EACCES);
    CHECK_ERRNO(removexattr("file", "user.key"), EACCES);
    CHECK_ERRNO(setxattr("file", "trusted.key", "x", 1, 0), EPERM);
}
