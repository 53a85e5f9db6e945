/* Owners and permission bits, as root and as other users. */
#include "tests/abi/support.h"

#include <grp.h>

static void put_owned(const char *path, uid_t owner, gid_t group, mode_t mode)
{
    need_root();
    put_file(path, "text", mode);
    CHECK_OK(chown(path, owner, group));
}

TEST(only_the_first_matching_class_of_bits_counts)
{
    put_owned("owner", USER, USER, 0477);
    put_owned("group", 0, USER, 0627);
    put_owned("other", 0, 0, 0661);
    become(USER);
    CHECK_OK(open("owner", O_RDONLY));
    CHECK_ERRNO(open("owner", O_WRONLY), EACCES);
    CHECK_ERRNO(open("owner", O_RDONLY | O_TRUNC), EACCES);
    CHECK_ERRNO(truncate("owner", 0), EACCES);
    CHECK_OK(open("group", O_WRONLY));
    CHECK_ERRNO(open("group", O_RDONLY), EACCES);
    CHECK_OK(access("other", X_OK));
    CHECK_ERRNO(access("other", R_OK), EACCES);
    CHECK_OK(open("other", O_PATH));
}

TEST(supplementary_groups_grant_access_and_chgrp)
{
    put_owned("theirs", 0, OTHER_USER, 0640);
    put_owned("mine", USER, USER, 0600);
    CHECK_OK(setgroups(1, (gid_t[]){OTHER_USER}));
    CHECK_OK(setuid(USER));
    CHECK_STR(contents("theirs"), "text");
    CHECK_OK(chown("mine", -1, OTHER_USER));
    CHECK_EQ(path_status("mine").st_gid, OTHER_USER);
}

TEST(root_ignores_all_bits_but_execute)
{
    put_owned("file", USER, USER, 0);
    make_directory("folder", 0);
    CHECK_OK(open("file", O_RDWR));
    CHECK_OK(mkdir("folder/child", 0755));
    CHECK_ERRNO(access("file", X_OK), EACCES);
    CHECK_OK(chmod("file", 0001));
    CHECK_OK(access("file", X_OK));
    CHECK_ERRNO(access("file", 8), EINVAL);
}

TEST(searching_listing_and_changing_a_directory_are_separate_rights)
{
    make_directory("search", 0711);
    make_directory("list", 0744);
    put_owned("search/file", USER, USER, 0644);
    put_owned("list/file", USER, USER, 0644);
    become(USER);
    CHECK_STR(contents("search/file"), "text");
    CHECK_ERRNO(open("search", O_RDONLY), EACCES);
    CHECK_STR(listing("list"), "file");
    CHECK_ERRNO(access("list/file", F_OK), EACCES);
    CHECK_ERRNO(access("list/missing", F_OK), EACCES);
    CHECK_ERRNO(chdir("list"), EACCES);
    CHECK_ERRNO(unlink("search/file"), EACCES);
    CHECK_ERRNO(rename("search/file", "search/new"), EACCES);
    CHECK_ERRNO(creat("search/new", 0644), EACCES);
    CHECK_ERRNO(mkdir("search/file", 0755), EEXIST);
    CHECK_OK(creat("search/file", 0644));
}

TEST(new_files_belong_to_their_creator)
{
    CHECK_OK(chmod(".", 0777));
    become(USER);
    write_text(open("file", O_CREAT | O_WRONLY, 0), "writable while open");
    make_directory("folder", 0755);
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(mkfifo("fifo", 0600));
    for (char **path = WORDS("file", "folder", "link", "fifo"); *path; path++)
        CHECK(path_status(*path).st_uid == USER && path_status(*path).st_gid == USER);
    CHECK_ERRNO(open("file", O_WRONLY), EACCES);
    CHECK_ERRNO(mknod("device", S_IFCHR | 0600, 0x103), EPERM);
}

TEST(only_the_owner_changes_metadata)
{
    put_owned("theirs", OTHER_USER, USER, 0666);
    put_owned("mine", USER, USER, 0);
    put_owned("readable", 0, 0, 0644);
    become(USER);
    CHECK_ERRNO(chmod("theirs", 0777), EPERM);
    CHECK_ERRNO(chown("theirs", USER, -1), EPERM);
    CHECK_ERRNO(open("theirs", O_NOATIME), EPERM);
    CHECK_ERRNO(utimes("theirs", (struct timeval[]){{1, 0}, {1, 0}}), EPERM);
    CHECK_OK(utimes("theirs", NULL));
    CHECK_ERRNO(utimes("readable", NULL), EACCES);
    CHECK_ERRNO(chown("mine", OTHER_USER, -1), EPERM);
    CHECK_ERRNO(chown("mine", -1, OTHER_USER), EPERM);
    CHECK_OK(chown("mine", USER, USER));
    CHECK_OK(chmod("mine", 0600));
}

TEST(chown_follows_a_symlink_and_lchown_does_not)
{
    put_owned("file", 1, 2, 0644);
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(chown("link", 3, -1));
    CHECK_OK(lchown("link", 4, 5));
    CHECK(path_status("file").st_uid == 3 && path_status("file").st_gid == 2);
    CHECK_OK(fchownat(open_path("link", O_PATH | O_NOFOLLOW), "", -1, 6, AT_EMPTY_PATH));
    CHECK(path_status("link").st_uid == 4 && path_status("link").st_gid == 6);
}

TEST(access_asks_for_the_real_user_unless_told_otherwise)
{
    put_owned("file", 0, 0, 0600);
    CHECK_OK(setresuid(USER, 0, 0));
    CHECK_ERRNO(access("file", R_OK), EACCES);
    CHECK_OK(syscall(SYS_faccessat2, AT_FDCWD, "file", R_OK, AT_EACCESS));
    CHECK_OK(setresuid(0, USER, 0));
    CHECK_OK(access("file", R_OK));
    CHECK_ERRNO(open("file", O_RDONLY), EACCES);
}

TEST(an_open_descriptor_outlives_the_right_to_open)
{
    int fd = make_file("file", "text");
    CHECK_OK(fchmod(fd, 0));
    become(USER);
    CHECK_STR(read_text(fd, 9), "text");
    write_text(fd, "more");
    CHECK_OK(ftruncate(fd, 1));
    map_file(fd, 1, PROT_WRITE, MAP_SHARED);
}

TEST(a_sticky_directory_protects_the_names_of_others)
{
    put_owned("theirs", OTHER_USER, 0, 0666);
    put_owned("mine", USER, 0, 0);
    make_directory("own", 01777);
    put_owned("own/theirs", OTHER_USER, 0, 0);
    CHECK_OK(chown("own", USER, 0));
    CHECK_OK(chmod(".", 01777));
    become(USER);
    CHECK_ERRNO(unlink("theirs"), EPERM);
    CHECK_ERRNO(rename("theirs", "new"), EPERM);
    CHECK_ERRNO(rename("mine", "theirs"), EPERM);
    CHECK_OK(unlink("mine"));
    CHECK_OK(unlink("own/theirs"));
}

TEST(moving_a_directory_elsewhere_needs_the_right_to_write_it)
{
    CHECK_OK(chmod(".", 0777));
    make_directory("fixed", 0755);
    make_directory("target", 0777);
    become(USER);
    CHECK_ERRNO(rename("fixed", "target/fixed"), EACCES);
    CHECK_OK(rename("fixed", "renamed"));
}
