/* Hard links, symlinks, unlink and rename. */
#include "tests/abi/socket_support.h"

static int rename_with(const char *from, const char *to, unsigned flags)
{
    return renameat2(AT_FDCWD, from, AT_FDCWD, to, flags);
}

static void make_names(void)
{
    put_file("file", "text", 0644);
    make_directory("empty", 0755);
    make_directory("full", 0755);
    put_file("full/child", "child", 0644);
}

TEST(hard_links_share_one_file)
{
    int fd = make_file("a", "");
    CHECK_OK(link("a", "b"));
    CHECK(same_file(path_status("a"), path_status("b")));
    CHECK_EQ(fd_status(fd).st_nlink, 2);
    write_text(fd, "shared");
    CHECK_OK(chmod("a", 0600));
    CHECK_OK(unlink("a"));
    CHECK_STR(contents("b"), "shared");
    CHECK_EQ(permissions("b"), 0600);
    CHECK_EQ(path_status("b").st_nlink, 1);
}

TEST(link_refuses_directories_taken_names_and_other_mounts)
{
    make_names();
    CHECK_ERRNO(link("empty", "new"), EPERM);
    CHECK_ERRNO(link("file", "empty"), EEXIST);
    CHECK_ERRNO(link("missing", "new"), ENOENT);
    CHECK_ERRNO(link("/dev/null", "new"), EXDEV);
    CHECK_ERRNO(linkat(AT_FDCWD, "file", AT_FDCWD, "new", 1), EINVAL);
}

TEST(link_follows_a_symlink_only_on_request)
{
    make_file("file", "");
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(link("link", "plain"));
    CHECK_OK(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
    CHECK_STR(link_target("plain"), "file");
    CHECK(same_file(path_status("followed"), path_status("file")));
}

TEST(a_symlink_keeps_its_text_exactly)
{
    CHECK_OK(symlink("a//b/../", "link"));
    CHECK_STR(link_target("link"), "a//b/../");
    CHECK_EQ(readlink("link", scratch, 2), 2);
    CHECK_STR(scratch, "a/");
    CHECK_OK(symlink(repeated('t', 1000), "long"));
    CHECK_STR(link_target("long"), repeated('t', 1000));
    CHECK_ERRNO(readlink("link", scratch, 0), EINVAL);
    CHECK_ERRNO(readlink(".", scratch, 9), EINVAL);
    CHECK_ERRNO(symlink("x", "link"), EEXIST);
    CHECK_ERRNO(symlink("", "new"), ENOENT);
    CHECK_ERRNO(symlink(repeated('t', PATH_MAX), "new"), ENAMETOOLONG);
}

TEST(an_unlinked_file_lives_while_it_is_open)
{
    int fd = make_file("file", "old");
    CHECK_OK(unlink("file"));
    CHECK(!same_file(fd_status(fd), fd_status(make_file("file", "new"))));
    CHECK_EQ(pwrite(fd, "er", 2, 3), 2);
    CHECK_OK(fchmod(fd, 0600));
    CHECK_EQ(fd_status(fd).st_mode, S_IFREG | 0600);
    CHECK_EQ(fd_status(fd).st_nlink, 0);
    CHECK_STR(read_text(fd, 9), "older");
    CHECK_STR(contents("file"), "new");
}

TEST(unlink_and_rmdir_each_take_their_own_kind)
{
    make_names();
    CHECK_ERRNO(unlink("empty"), EISDIR);
    CHECK_ERRNO(unlink("."), EISDIR);
    CHECK_ERRNO(unlink("missing"), ENOENT);
    CHECK_ERRNO(rmdir("file"), ENOTDIR);
    CHECK_ERRNO(rmdir("full"), ENOTEMPTY);
    CHECK_ERRNO(rmdir("empty/."), EINVAL);
    CHECK_ERRNO(rmdir("empty/.."), ENOTEMPTY);
    CHECK_ERRNO(unlinkat(AT_FDCWD, "file", 1), EINVAL);
    CHECK_OK(unlinkat(AT_FDCWD, "empty", AT_REMOVEDIR));
    CHECK_STR(listing("."), "file full");
}

TEST(rename_replaces_a_file_that_stays_open)
{
    int source = make_file("a", "first"), victim = make_file("b", "second");
    CHECK_OK(rename("a", "b"));
    CHECK_STR(listing("."), "b");
    CHECK(same_file(path_status("b"), fd_status(source)));
    CHECK_EQ(fd_status(victim).st_nlink, 0);
    CHECK_STR(read_text(victim, 9), "second");
}

TEST(rename_between_links_of_one_file_does_nothing)
{
    make_file("a", "");
    CHECK_OK(link("a", "b"));
    CHECK_OK(rename("a", "b"));
    CHECK_OK(rename("a", "a"));
    CHECK_STR(listing("."), "a b");
}

TEST(rename_refuses_mismatched_kinds_and_cycles)
{
    make_names();
    CHECK_ERRNO(rename("file", "empty"), EISDIR);
    CHECK_ERRNO(rename("empty", "file"), ENOTDIR);
    CHECK_ERRNO(rename("empty", "full"), ENOTEMPTY);
    CHECK_ERRNO(rename("full", "full/inside"), EINVAL);
    CHECK_ERRNO(rename("full/child", "full"), ENOTEMPTY);
    CHECK_ERRNO(rename("empty/.", "new"), EBUSY);
    CHECK_ERRNO(rename("missing", "new"), ENOENT);
    CHECK_ERRNO(rename("file", "/proc/file"), EXDEV);
}

TEST(a_renamed_directory_keeps_its_content_and_gets_a_new_parent)
{
    make_names();
    int directory = open_path("full", O_RDONLY);
    make_directory("empty/target", 0755);
    CHECK_OK(rename("full", "empty/target"));
    CHECK_STR(contents("empty/target/child"), "child");
    CHECK(same_file(fd_status(openat(directory, "..", O_PATH)), path_status("empty")));
    make_directory("full", 0755);
    CHECK_STR(listing("full"), "");
}

TEST(rename_noreplace_keeps_the_target)
{
    make_names();
    CHECK_ERRNO(rename_with("file", "full/child", RENAME_NOREPLACE), EEXIST);
    CHECK_ERRNO(rename_with("file", "file", RENAME_NOREPLACE), EEXIST);
    CHECK_ERRNO(rename_with("file", "new", RENAME_NOREPLACE | RENAME_EXCHANGE), EINVAL);
    CHECK_ERRNO(rename_with("file", "new", 1 << 20), EINVAL);
    CHECK_OK(rename_with("file", "new", RENAME_NOREPLACE));
    CHECK_STR(contents("new"), "text");
}

TEST(rename_exchange_swaps_any_two_kinds)
{
    make_names();
    CHECK_ERRNO(rename_with("file", "missing", RENAME_EXCHANGE), ENOENT);
    CHECK_ERRNO(rename_with("full/child", "full", RENAME_EXCHANGE), EINVAL);
    CHECK_OK(rename_with("file", "full", RENAME_EXCHANGE));
    CHECK_STR(contents("full"), "text");
    CHECK_STR(contents("file/child"), "child");
}

TEST(mknod_makes_files_and_sockets_but_no_directories)
{
    CHECK_OK(mknod("plain", 0666, 0));
    CHECK_EQ(path_status("plain").st_mode, S_IFREG | 0644);
    CHECK_OK(mknod("socket", S_IFSOCK | 0600, 0));
    CHECK_ERRNO(open("socket", O_RDONLY), ENXIO);
    CHECK_ERRNO(mknod("plain", S_IFIFO | 0600, 0), EEXIST);
    CHECK_ERRNO(mknod("new", S_IFDIR | 0700, 0), EPERM);
    CHECK_ERRNO(mknod("new", S_IFLNK | 0700, 0), EINVAL);
}

TEST(a_later_file_does_not_lead_to_a_socket_whose_name_was_removed)
{
    listening_socket(unix_name("socket"), 1);
    CHECK_OK(unlink("socket"));
    CHECK_OK(mknod("later", S_IFSOCK | 0600, 0));
    CHECK_ERRNO(connect_to(make_socket(AF_UNIX, SOCK_STREAM), unix_name("later")), ECONNREFUSED);
}
