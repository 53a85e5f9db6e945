/* The set-uid and set-gid bits of files and directories. */
#include "tests/abi/support.h"

TEST(a_set_gid_directory_passes_on_its_group)
{
    need_root();
    CHECK_OK(chown(".", 0, OTHER_USER));
    CHECK_OK(chmod(".", 02777));
    become(USER);
    CHECK_OK(creat("file", 02755));
    CHECK_OK(mkdir("folder", 0755));
    CHECK_EQ(path_status("file").st_gid, OTHER_USER);
    CHECK_EQ(permissions("file"), 0755);
    CHECK_EQ(path_status("folder").st_gid, OTHER_USER);
    CHECK_EQ(permissions("folder"), 02755);
    CHECK_OK(chmod("file", 06755));
    CHECK_EQ(permissions("file"), 04755);
}

TEST(a_write_without_privilege_clears_set_id_bits)
{
    need_root();
    put_file("written", "text", 06777);
    put_file("truncated", "text", 06777);
    int fd = open_path("written", O_WRONLY);
    write_text(fd, "root");
    CHECK_EQ(permissions("written"), 06777);
    become(USER);
    write_text(fd, "user");
    CHECK_OK(truncate("truncated", 1));
    CHECK_EQ(permissions("written"), 0777);
    CHECK_EQ(permissions("truncated"), 0777);
}

TEST(chown_clears_the_set_id_bits_of_programs_only)
{
    need_root();
    put_file("program", "", 06755);
    put_file("data", "", 02644);
    make_directory("folder", 06755);
    for (char **path = WORDS("program", "data", "folder"); *path; path++)
        CHECK_OK(chown(*path, USER, USER));
    CHECK_EQ(permissions("program"), 0755);
    CHECK_EQ(permissions("data"), 02644);
    CHECK_EQ(permissions("folder"), 06755);
}
