/* Making and listing directories. */
#include "tests/abi/support.h"

#include <dirent.h>

#define MANY 300

static void make_many(void)
{
    char name[16];
    for (int i = 0; i < MANY; i++) {
        snprintf(name, sizeof(name), "%d", i);
        CHECK_OK(close(open_path(name, O_CREAT)));
    }
}

/* Reads one entry a call, since the buffer has room for no more. Returns NULL at the end. */
static const struct dirent64 *next_entry(int directory)
{
    static struct dirent64 entry;
    return CHECK_OK(getdents64(directory, &entry, 40)) ? &entry : NULL;
}

TEST(mkdir_applies_the_umask_and_refuses_taken_names)
{
    CHECK_OK(mkdir("folder", 07777));
    CHECK_EQ(path_status("folder").st_mode, S_IFDIR | 01755);
    CHECK_OK(symlink("missing", "dangling"));
    for (char **path = WORDS("folder", "dangling", "dangling/", ".", "folder/..", "/"); *path; path++)
        CHECK_ERRNO(mkdir(*path, 0755), EEXIST);
    CHECK_ERRNO(mkdir("missing/child", 0755), ENOENT);
}

TEST(entries_give_the_type_and_inode_that_stat_gives)
{
    make_directory("top", 0755);
    CHECK_OK(chdir("top"));
    make_file("file", "");
    make_directory("sub", 0755);
    CHECK_OK(symlink("file", "link"));
    CHECK_OK(mkfifo("fifo", 0644));
    int directory = open_path(".", O_RDONLY), count = 0;
    for (const struct dirent64 *entry; (entry = next_entry(directory)); count++) {
        CHECK_EQ(entry->d_type, IFTODT(path_status(entry->d_name).st_mode));
        CHECK_EQ(entry->d_ino, path_status(entry->d_name).st_ino);
        CHECK_EQ(entry->d_reclen, 24);
    }
    CHECK_EQ(count, 6);
}

TEST(getdents_needs_a_live_directory_and_room_for_an_entry)
{
    make_directory("folder", 0755);
    int directory = open_path("folder", O_RDONLY);
    CHECK_ERRNO(getdents64(directory, scratch, 8), EINVAL);
    CHECK_ERRNO(getdents64(make_file("file", ""), scratch, 999), ENOTDIR);
    CHECK_EQ(syscall(SYS_getdents, directory, scratch, 999), 48);
    CHECK_EQ(scratch[23], DT_DIR);
    CHECK_OK(rmdir("folder"));
    CHECK_ERRNO(getdents64(directory, scratch, 999), ENOENT);
}

TEST(deleting_while_listing_gives_each_name_once)
{
    make_many();
    int directory = open_path(".", O_RDONLY), count = 0;
    for (const struct dirent64 *entry; (entry = next_entry(directory));)
        if (entry->d_name[0] != '.') {
            CHECK_OK(unlink(entry->d_name));
            count++;
        }
    CHECK_EQ(count, MANY);
    CHECK_STR(listing("."), "");
}

TEST(creating_while_listing_repeats_and_loses_no_old_name)
{
    make_many();
    int directory = open_path(".", O_RDONLY), seen[MANY] = {0};
    for (const struct dirent64 *entry; (entry = next_entry(directory));)
        if (!strchr(".n", entry->d_name[0])) {
            seen[strtoul(entry->d_name, NULL, 10) % MANY]++;
            snprintf(scratch, PATH_MAX, "n%s", entry->d_name);
            CHECK_OK(close(open_path(scratch, O_CREAT)));
        }
    for (int i = 0; i < MANY; i++)
        CHECK_EQ(seen[i], 1);
}

TEST(a_listing_resumes_at_a_saved_offset)
{
    make_many();
    int directory = open_path(".", O_RDONLY);
    off_t saved = 0;
    for (int i = 0; i < MANY / 2; i++)
        saved = next_entry(directory)->d_off;
    CHECK_EQ(position(directory), saved);
    struct dirent64 following = *next_entry(directory);
    WAIT_UNTIL(!getdents64(directory, scratch, sizeof(scratch)));
    CHECK_EQ(lseek(directory, saved, SEEK_SET), saved);
    CHECK_STR(next_entry(directory)->d_name, following.d_name);
}

TEST(rewinding_shows_new_names)
{
    int directory = open_path(".", O_RDONLY);
    CHECK_EQ(getdents64(directory, scratch, 999), 2 * 24);
    CHECK_EQ(getdents64(directory, scratch, 999), 0);
    make_file("new", "");
    CHECK_EQ(lseek(directory, 0, SEEK_SET), 0);
    CHECK_EQ(getdents64(directory, scratch, 999), 3 * 24);
}

TEST(getdents_gives_the_entries_that_fit_before_a_fault)
{
    const size_t page = 4096, record = 24;
    put_file("a", "", 0644);
    char *end = (char *)shared_memory(2 * page) + page;
    CHECK_OK(mprotect(end, page, PROT_NONE));
    int fd = open_path(".", O_RDONLY);
    CHECK_ERRNO(syscall(SYS_getdents64, fd, end - 8, page), EFAULT);
    CHECK_ERRNO(syscall(SYS_getdents64, fd, scratch, 1U << 31), EINVAL);
    CHECK_EQ(syscall(SYS_getdents64, fd, end - record - 8, page), record);
    CHECK_EQ(syscall(SYS_getdents64, fd, scratch, page), 2 * record);
}
