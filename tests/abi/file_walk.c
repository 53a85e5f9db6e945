/* The path walk, the working directory and the root. */
#include "tests/abi/support.h"

static const char *working_directory(void)
{
    static char path[PATH_MAX];
    return getcwd(path, sizeof(path));
}

TEST(each_bad_component_has_its_errno)
{
    make_file("file", "");
    CHECK_ERRNO(access("", F_OK), ENOENT);
    CHECK_ERRNO(access("missing/..", F_OK), ENOENT);
    CHECK_ERRNO(open("missing/file", O_CREAT, 0644), ENOENT);
    for (char **path = WORDS("file/", "file/.", "file/..", "file/child"); *path; path++)
        CHECK_ERRNO(access(*path, F_OK), ENOTDIR);
}

TEST(dots_and_repeated_slashes_change_nothing)
{
    make_directory("folder", 0755);
    make_file("folder/...", "text");
    CHECK_STR(contents(".//folder/./..//folder///..."), "text");
    CHECK(same_file(path_status("/../.."), path_status("/")));
}

TEST(a_relative_path_starts_at_the_descriptor)
{
    make_directory("folder", 0755);
    int directory = open_path("folder", O_RDONLY), file = make_file("folder/file", "");
    CHECK_OK(rename("folder", "moved"));
    CHECK_OK(openat(directory, "file", O_RDONLY));
    CHECK_OK(openat(directory, "../moved/file", O_RDONLY));
    CHECK_ERRNO(openat(file, "x", O_RDONLY), ENOTDIR);
    CHECK_ERRNO(openat(CLOSED_FD, "x", O_RDONLY), EBADF);
    CHECK_OK(openat(CLOSED_FD, "/", O_RDONLY));
}

TEST(a_symlink_resolves_from_its_own_directory)
{
    make_directory("a", 0755);
    make_directory("a/b", 0755);
    make_file("a/file", "in a");
    CHECK_OK(symlink("../file", "a/b/link"));
    CHECK_OK(symlink("a/b", "short"));
    CHECK_OK(symlink(working_directory(), "a/absolute"));
    CHECK_STR(contents("short/link"), "in a");
    CHECK_STR(contents("short/../file"), "in a");
    CHECK_STR(contents("a/absolute/a/file"), "in a");
}

TEST(a_walk_follows_at_most_forty_symlinks)
{
    char name[16], target[16];
    make_file("0", "end");
    for (int i = 1; i <= 41; i++) {
        snprintf(name, sizeof(name), "%d", i);
        snprintf(target, sizeof(target), "%d", i - 1);
        CHECK_OK(symlink(target, name));
    }
    /* A walk that a mount elsewhere restarts counts its links twice. */
    WAIT_UNTIL(access("40", F_OK) == 0);
    CHECK_ERRNO(access("41", F_OK), ELOOP);
    CHECK_OK(symlink("loop", "loop"));
    CHECK_ERRNO(open("loop", O_CREAT, 0644), ELOOP);
    CHECK_ERRNO(mkdir("loop/child", 0755), ELOOP);
    CHECK_OK(unlink("loop"));
}

TEST(a_trailing_slash_demands_a_directory)
{
    make_file("file", "");
    CHECK_OK(mkdir("folder//", 0755));
    CHECK_OK(symlink("folder", "link"));
    CHECK_OK(symlink("file/", "slashed"));
    CHECK(S_ISDIR(path_status("link/").st_mode));
    CHECK_ERRNO(open("slashed", O_RDONLY), ENOTDIR);
    CHECK_ERRNO(open("new/", O_CREAT | O_WRONLY, 0644), EISDIR);
    CHECK_ERRNO(symlink("file", "new/"), ENOENT);
    CHECK_ERRNO(link("file", "new/"), ENOENT);
    CHECK_ERRNO(unlink("file/"), ENOTDIR);
    CHECK_ERRNO(unlink("link/"), ENOTDIR);
    CHECK_ERRNO(rmdir("link/"), ENOTDIR);
    CHECK_ERRNO(rename("file", "new/"), ENOTDIR);
    CHECK_OK(rename("folder/", "new/"));
    CHECK_OK(rmdir("new/"));
}

TEST(names_and_paths_have_length_limits)
{
    make_file(repeated('n', NAME_MAX), "");
    CHECK_STR(listing("."), repeated('n', NAME_MAX));
    CHECK_ERRNO(mkdir(repeated('n', NAME_MAX + 1), 0755), ENAMETOOLONG);
    CHECK_ERRNO(access(repeated('n', NAME_MAX + 1), F_OK), ENAMETOOLONG);
    CHECK_OK(access(repeated('/', PATH_MAX - 1), F_OK));
    CHECK_ERRNO(access(repeated('/', PATH_MAX), F_OK), ENAMETOOLONG);
}

TEST(a_name_holds_any_byte_but_slash_and_zero)
{
    for (char **name = WORDS("\xff\xfe\n \\", ".wh.name", "-"); *name; name++) {
        make_file(*name, "");
        CHECK_STR(listing("."), *name);
        CHECK_OK(unlink(*name));
    }
}

TEST(a_tree_may_be_deeper_than_the_longest_path)
{
    const char *name = repeated('d', 200);
    for (int depth = 0; depth < 25; depth++) {
        make_directory(name, 0755);
        CHECK_OK(chdir(name));
    }
    CHECK_ERRNO(syscall(SYS_getcwd, scratch, sizeof(scratch)), ENAMETOOLONG);
    for (int depth = 0; depth < 25; depth++) {
        CHECK_OK(chdir(".."));
        CHECK_OK(rmdir(name));
    }
}

TEST(the_working_directory_follows_a_rename)
{
    make_directory("old", 0755);
    CHECK_ERRNO(fchdir(make_file("file", "")), ENOTDIR);
    CHECK_ERRNO(chdir("file"), ENOTDIR);
    CHECK_OK(chdir("old"));
    CHECK_OK(rename("../old", "../new"));
    CHECK_STR(basename(working_directory()), "new");
    size_t size = strlen(working_directory()) + 1;
    CHECK_EQ(syscall(SYS_getcwd, scratch, size), size);
    CHECK_ERRNO(syscall(SYS_getcwd, scratch, size - 1), ERANGE);
}

TEST(a_removed_working_directory_takes_no_new_names)
{
    make_directory("gone", 0755);
    CHECK_OK(chdir("gone"));
    CHECK_OK(rmdir("../gone"));
    CHECK_ERRNO(syscall(SYS_getcwd, scratch, PATH_MAX), ENOENT);
    CHECK_ERRNO(open("file", O_CREAT, 0644), ENOENT);
    CHECK_ERRNO(mkdir("folder", 0755), ENOENT);
    CHECK_OK(chdir(".."));
}

TEST(chroot_confines_absolute_paths_and_dots)
{
    need_root();
    make_directory("root", 0755);
    make_file("root/file", "inside");
    make_file("file", "outside");
    CHECK_OK(symlink("/../file", "root/link"));
    CHECK_ERRNO(chroot("file"), ENOTDIR);
    CHECK_OK(chroot("root"));
    CHECK_STR(contents("file"), "outside");
    CHECK_OK(syscall(SYS_getcwd, scratch, PATH_MAX));
    CHECK(!strncmp(scratch, "(unreachable)", 13));
    CHECK_OK(chdir("/.."));
    CHECK_STR(working_directory(), "/");
    IN_CHILD(CHECK_STR(contents("../link"), "inside"));
    become(USER);
    CHECK_ERRNO(chroot("/"), EPERM);
}
