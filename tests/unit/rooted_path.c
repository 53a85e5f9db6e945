#include "base/rooted_path.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/check.h"

static int make_root(void)
{
    CHECK_OK(mkdir("root", 0755));
    return (int)CHECK_OK(open("root", O_PATH));
}

static mode_t type_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) ? 0 : status.st_mode & S_IFMT;
}

TEST(missing_directories_and_the_last_file_are_made)
{
    CHECK(rooted_path_make(make_root(), "/a//b/file", false) >= 0);
    CHECK_EQ(type_of("root/a/b/file"), S_IFREG);
}

TEST(dots_and_dangling_symlinks_stay_inside_the_root)
{
    int root = make_root();
    CHECK_OK(symlink("../../up/there", "root/relative"));
    CHECK_OK(symlink("/proc/made", "root/absolute"));
    CHECK(rooted_path_make(root, "/../dots", true) >= 0);
    CHECK(rooted_path_make(root, "/relative/folder", true) >= 0);
    CHECK(rooted_path_make(root, "/absolute", false) >= 0);
    CHECK_EQ(type_of("root/dots"), S_IFDIR);
    CHECK_EQ(type_of("root/up/there/folder"), S_IFDIR);
    CHECK_EQ(type_of("root/proc/made"), S_IFREG);
    CHECK(!type_of("dots") && !type_of("up"));
}

TEST(a_loop_or_a_file_in_the_way_is_an_error)
{
    int root = make_root();
    CHECK_OK(symlink("loop", "root/loop"));
    CHECK_OK(mknod("root/file", S_IFREG, 0));
    CHECK_EQ(rooted_path_make(root, "/loop/a", true), -ELOOP);
    CHECK_EQ(rooted_path_make(root, "/file/a", true), -ENOTDIR);
}
