/* Changes to files, which csbx lets a busy thread queue, have Linux's results for everyone. */
#include <sys/inotify.h>

#include "tests/abi/repeated_calls.h"

#define ROUNDS 20

static void rewrite_often(int fd)
{
    OFTEN(CHECK_EQ(pwrite(fd, "x", 1, 0), 1));
}

/* In a new file, since a fork shares those that are open. */
static void write_and_change(void)
{
    int fd = open_path("file", O_RDWR);
    rewrite_often(fd);
    write_text(fd, "abc");
    CHECK_OK(fchmod(fd, 0600));
    CHECK_OK(futimens(fd, (struct timespec[]){{1, 2}, {3, 0}}));
}

TEST(another_process_sees_changes_that_no_call_follows)
{
    for (int round = 0; round < ROUNDS; round++) {
        put_file("file", "", 0644);
        THEN_ANOTHER(write_and_change(), CHECK_EQ(path_status("file").st_mtime, 3),
                     CHECK_EQ(permissions("file"), 0600), CHECK_STR(contents("file"), "abc"));
    }
}

TEST(a_process_that_keeps_asking_sees_each_write)
{
    int *turn = shared_memory(sizeof(*turn));
    put_file("file", "", 0644);
    pid_t child = (pid_t)CHECK_OK(fork());
    int fd = open_path("file", O_RDWR);
    for (int size = 2; size <= 2 * REPEATS; size += 2) {
        await_turn(turn, child ? size - 2 : size - 1);
        for (int i = 0; i < 2; i++)
            child ? write_text(fd, "x") : CHECK_EQ(path_status("file").st_size, size);
        __atomic_store_n(turn, child ? size - 1 : size, __ATOMIC_RELEASE);
    }
    if (!child)
        _exit(0);
    CHECK_EQ(outcome(child), 0);
}

TEST(the_writer_sees_its_own_changes)
{
    put_file("file", "", 0644);
    for (int round = 0; round < REPEATS; round++) {
        int fd = open_path("file", O_RDWR | O_TRUNC);
        write_text(fd, "abc");
        CHECK_EQ(fd_status(fd).st_size, 3);
        CHECK_EQ(pwrite(fd, "BCD", 3, 1), 3);
        CHECK_EQ(pwrite(fd, "E", 1, 4), 1);
        CHECK_EQ(path_status("file").st_size, 5);
        CHECK_STR(read_text(fd, 1), "D");
        write_text(fd, "e");
        CHECK_OK(close(fd));
        CHECK_STR(contents("file"), "aBCDe");
    }
}

TEST(a_change_has_the_time_of_its_call_though_the_next_call_is_late)
{
    int fd = make_file("file", "");
    for (int round = 0; round < 3; round++) {
        rewrite_often(fd);
        usleep(round * 50000);
        int64_t before = clock_read(CLOCK_REALTIME);
        write_text(fd, "x");
        int64_t after = clock_read(CLOCK_REALTIME);
        usleep(50000);
        int64_t modified = time_from_timespec(fd_status(fd).st_mtim);
        CHECK(modified > before - 40 * MILLISECOND && modified <= after);
    }
}

TEST(a_killed_process_loses_no_write)
{
    for (int round = 0; round < ROUNDS; round++) {
        int *turn = shared_memory(sizeof(*turn));
        put_file("file", "", 0644);
        pid_t child = SPAWN(write_and_change(), __atomic_store_n(turn, 1, __ATOMIC_RELEASE), idle());
        await_turn(turn, 1);
        kill_and_reap(child);
        CHECK_STR(contents("file"), "abc");
    }
}

TEST(a_watcher_and_a_mapping_see_a_write_at_once)
{
    int fd = make_file("file", ""), watcher = inotify_init1(0), *turn = shared_memory(sizeof(*turn));
    rewrite_often(fd);
    const volatile char *mapped = map_file(fd, 1, PROT_READ, MAP_SHARED);
    OFTEN(CHECK_EQ(pwrite(fd, &(char){repeat % 100}, 1, 0), 1), CHECK_EQ(*mapped, repeat % 100));

    put_file("watched", "", 0644);
    CHECK_OK(inotify_add_watch(watcher, ".", IN_ATTRIB));
    SPAWN(await_events(watcher, POLLIN), __atomic_store_n(turn, 1, __ATOMIC_RELEASE));
    fd = open_path("watched", O_RDWR);
    linger();
    rewrite_often(fd);
    CHECK_OK(fchmod(fd, 0600));
    await_turn(turn, 1);
}

TEST(refusals_come_among_good_changes)
{
    int fd = make_file("file", "");
    rewrite_often(fd);
    CHECK_ERRNO(pwrite(fd, "x", 1, -1), EINVAL);
    rewrite_often(fd);
    CHECK_ERRNO(write(fd, bad_address, 1), EFAULT);
    rewrite_often(fd);
    CHECK_ERRNO(syscall(SYS_utimensat, fd, NULL, (struct timespec[]){{0, -1}, {0, 0}}, 0), EINVAL);

    signal(SIGXFSZ, SIG_IGN);
    set_limit(RLIMIT_FSIZE, 2);
    rewrite_often(fd);
    CHECK_EQ(write(fd, "abc", 3), 2);

    become(USER);
    OFTEN(CHECK_EQ(pwrite(fd, "x", 1, 0), 1), CHECK_ERRNO(fchmod(fd, 0777), EPERM),
          CHECK_ERRNO(fchown(fd, USER, -1), EPERM));
}
