/* inotify. */
#include "tests/abi/support.h"

#include <sys/inotify.h>

static int queue;
/* Of the event that next_event() last gave. */
static struct inotify_event last;

static int watch(const char *path, uint32_t mask)
{
    if (!queue)
        queue = CHECK_OK(inotify_init1(IN_NONBLOCK));
    return CHECK_OK(inotify_add_watch(queue, path, mask));
}

/* Reads exactly one event, whose name is shorter than the padding of 16 bytes. Returns its mask. */
static uint32_t next_event(const char *name)
{
    char bytes[sizeof(last) + 17] = "";
    size_t size = sizeof(last) + (*name ? 16 : 0);
    await_events(queue, POLLIN);
    CHECK_EQ(read(queue, bytes, size), size);
    memcpy(&last, bytes, sizeof(last));
    CHECK_STR(bytes + sizeof(last), name);
    return last.mask;
}

TEST(a_directory_reports_the_life_of_a_file)
{
    int id = watch(".", IN_ALL_EVENTS), fd = open_path("file", O_CREAT | O_RDWR);
    CHECK_EQ(pwrite(fd, "x", 1, 0), 1);
    CHECK_STR(read_text(fd, 1), "x");
    CHECK_OK(fchmod(fd, 0600));
    CHECK_OK(close(fd));
    CHECK_OK(close(open_path("file", O_RDONLY)));
    CHECK_OK(unlink("file"));
    const uint32_t story[] = {IN_CREATE,      IN_OPEN, IN_MODIFY,        IN_ACCESS, IN_ATTRIB,
                              IN_CLOSE_WRITE, IN_OPEN, IN_CLOSE_NOWRITE, IN_DELETE};
    for (size_t i = 0; i < ARRAY_SIZE(story); i++)
        CHECK_EQ(next_event("file"), story[i]);
    CHECK_EQ(last.wd, id);
    CHECK_ERRNO(read(queue, scratch, 999), EAGAIN);
}

TEST(a_cookie_joins_the_halves_of_a_rename)
{
    make_directory("target", 0755);
    make_directory("old", 0755);
    int from = watch(".", IN_MOVE), to = watch("target", IN_MOVE);
    watch("old", IN_MOVE_SELF);
    CHECK_OK(rename("old", "target/new"));
    CHECK_EQ(next_event("old"), IN_MOVED_FROM | IN_ISDIR);
    uint32_t cookie = last.cookie;
    CHECK(cookie && last.wd == from);
    CHECK_EQ(next_event("new"), IN_MOVED_TO | IN_ISDIR);
    CHECK(last.cookie == cookie && last.wd == to);
    CHECK_EQ(next_event(""), IN_MOVE_SELF);
}

TEST(a_watch_follows_its_file_and_ends_with_it)
{
    put_file("file", "text", 0644);
    int id = watch("file", IN_MODIFY | IN_DELETE_SELF);
    CHECK_OK(rename("file", "moved"));
    CHECK_OK(truncate("moved", 1));
    CHECK_OK(unlink("moved"));
    CHECK_EQ(next_event(""), IN_MODIFY);
    CHECK_EQ(next_event(""), IN_DELETE_SELF);
    CHECK_EQ(next_event(""), IN_IGNORED);
    CHECK_ERRNO(inotify_rm_watch(queue, id), EINVAL);
}

TEST(watching_again_replaces_or_extends_the_mask)
{
    int id = watch(".", IN_OPEN);
    CHECK_EQ(watch(".", IN_CREATE), id);
    CHECK_EQ(watch(".", IN_DELETE | IN_MASK_ADD), id);
    CHECK_ERRNO(inotify_add_watch(queue, ".", IN_OPEN | IN_MASK_CREATE), EEXIST);
    put_file("file", "", 0644);
    CHECK_ERRNO(inotify_add_watch(queue, "file", IN_OPEN | IN_ONLYDIR), ENOTDIR);
    CHECK_ERRNO(inotify_add_watch(queue, "missing", IN_OPEN), ENOENT);
    CHECK_ERRNO(inotify_add_watch(queue, "file", 0), EINVAL);
    CHECK_OK(unlink("file"));
    CHECK_EQ(next_event("file"), IN_CREATE);
    CHECK_EQ(next_event("file"), IN_DELETE);
    CHECK_OK(inotify_rm_watch(queue, id));
    CHECK_EQ(next_event(""), IN_IGNORED);
}

TEST(equal_unread_events_merge)
{
    int fd = make_file("file", "");
    watch(".", IN_MODIFY);
    write_text(fd, "a");
    write_text(fd, "b");
    await_events(queue, POLLIN);
    CHECK_EQ(bytes_waiting(queue), sizeof(last) + 16);
    CHECK_ERRNO(read(queue, scratch, sizeof(last)), EINVAL);
    CHECK_EQ(next_event("file"), IN_MODIFY);
}

TEST(a_oneshot_watch_wakes_its_reader_once)
{
    watch(".", IN_CREATE | IN_ONESHOT);
    pid_t child = SPAWN(linger(), make_directory("a", 0755), make_directory("b", 0755));
    CHECK_EQ(next_event("a"), IN_CREATE | IN_ISDIR);
    CHECK_EQ(next_event(""), IN_IGNORED);
    CHECK_EQ(outcome(child), 0);
    CHECK_EQ(bytes_waiting(queue), 0);
}

TEST(excl_unlink_holds_back_writes_but_not_changes_of_attributes)
{
    int fd = make_file("file", "");
    watch("file", IN_MODIFY | IN_EXCL_UNLINK);
    CHECK_OK(unlink("file"));
    write_text(fd, "unseen");
    CHECK_ERRNO(read(queue, scratch, 999), EAGAIN);
    CHECK_OK(ftruncate(fd, 1));
    CHECK_EQ(next_event(""), IN_MODIFY);
}
