/* Changes to locks and epoll sets, which csbx lets a busy thread queue, have Linux's results for everyone. */
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "tests/abi/repeated_calls.h"

static int set_lock(int fd, short type, off_t start, off_t length)
{
    return fcntl(fd, F_SETLK, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

static void lock_often(int fd)
{
    OFTEN(CHECK_OK(set_lock(fd, F_WRLCK, 0, 0)), CHECK_OK(set_lock(fd, F_UNLCK, 0, 0)));
}

/* The type of another owner's lock on that byte. */
static int lock_at(int fd, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    CHECK_OK(fcntl(fd, F_OFD_GETLK, &lock));
    return lock.l_type;
}

static void lock_three_ranges(int fd)
{
    lock_often(fd);
    CHECK_OK(set_lock(fd, F_WRLCK, 10, 30));
    CHECK_OK(set_lock(fd, F_RDLCK, 20, 10));
    CHECK_OK(set_lock(fd, F_UNLCK, 30, 5));
}

TEST(another_process_meets_the_locks_of_a_busy_one)
{
    int fd = make_file("file", "");
    THEN_ANOTHER(lock_three_ranges(fd), CHECK_EQ(lock_at(fd, 9), F_UNLCK), CHECK_EQ(lock_at(fd, 19), F_WRLCK),
                 CHECK_EQ(lock_at(fd, 20), F_RDLCK), CHECK_EQ(lock_at(fd, 34), F_UNLCK),
                 CHECK_EQ(lock_at(fd, 39), F_WRLCK), CHECK_EQ(lock_at(fd, 40), F_UNLCK));
    int table = open_path("/proc/locks", O_RDONLY);
    THEN_ANOTHER(lock_three_ranges(fd), CHECK(strstr(read_text(table, 4000), " 35 39\n")));
}

TEST(a_busy_process_meets_a_new_lock_and_wakes_its_waiter)
{
    int fd = make_file("file", ""), other = open_path("file", O_RDWR);
    struct flock byte = {.l_type = F_WRLCK, .l_start = 5, .l_len = 1};
    THEN_ANOTHER(lock_often(fd), CHECK_OK(fcntl(other, F_OFD_SETLK, &byte)));
    OFTEN(CHECK_OK(set_lock(fd, F_WRLCK, 0, 5)), CHECK_ERRNO(set_lock(fd, F_WRLCK, 0, 6), EAGAIN));
    close(other);

    int *turn = shared_memory(sizeof(*turn));
    CHECK_OK(set_lock(fd, F_WRLCK, 0, 0));
    SPAWN(CHECK_OK(fcntl(fd, F_SETLKW, &byte)), __atomic_store_n(turn, 1, __ATOMIC_RELEASE));
    linger();
    OFTEN(CHECK_OK(set_lock(fd, F_WRLCK, 0, 0)));
    CHECK_OK(set_lock(fd, F_UNLCK, 0, 0));
    await_turn(turn, 1);
}

TEST(a_close_gives_up_the_locks_before_it_and_no_later_one)
{
    int fd = make_file("file", ""), observer = open_path("file", O_RDWR);
    lock_often(fd);
    for (int round = 0; round < REPEATS; round++) {
        int second = open_path("file", O_RDONLY);
        CHECK_OK(set_lock(fd, F_WRLCK, 0, 1));
        CHECK_OK(close(second));
        CHECK_OK(set_lock(fd, F_WRLCK, 1, 1));
        CHECK_EQ(lock_at(observer, 0), F_UNLCK);
        CHECK_EQ(lock_at(observer, 1), F_WRLCK);
        CHECK_OK(set_lock(fd, F_UNLCK, 0, 0));
    }
}

TEST(a_bad_lock_is_refused_among_good_ones)
{
    int fd = make_file("file", ""), reader = open_path("file", O_RDONLY);
    lock_often(fd);
    CHECK_ERRNO(set_lock(fd, 7, 0, 0), EINVAL);
    CHECK_ERRNO(set_lock(fd, F_WRLCK, -1, 0), EINVAL);
    CHECK_ERRNO(set_lock(fd, F_WRLCK, 2, INT64_MAX), EOVERFLOW);
    CHECK_ERRNO(set_lock(-1, F_WRLCK, 0, 0), EBADF);
    OFTEN(CHECK_OK(set_lock(reader, F_RDLCK, 0, 0)), CHECK_ERRNO(set_lock(reader, F_WRLCK, 0, 0), EBADF));
    lock_often(fd);
    close(fd);
    CHECK_ERRNO(set_lock(fd, F_WRLCK, 0, 0), EBADF);
}

static int control(int set, int operation, int fd, uint32_t events, uint64_t data)
{
    return epoll_ctl(set, operation, fd, &(struct epoll_event){events, {.u64 = data}});
}

static void add_and_delete_often(int set, int fd)
{
    OFTEN(CHECK_OK(control(set, EPOLL_CTL_ADD, fd, EPOLLIN, 0)),
          CHECK_OK(control(set, EPOLL_CTL_DEL, fd, 0, 0)));
}

/* The data of the one event that is ready, or -1. */
static int64_t ready_data(int set)
{
    struct epoll_event event;
    return CHECK_OK(epoll_wait(set, &event, 1, 0)) ? (int64_t)event.data.u64 : -1;
}

TEST(random_changes_to_a_set_give_the_results_of_a_model)
{
    int set = epoll_create1(0), fds[] = {eventfd(1, 0), eventfd(0, 0), eventfd(0, 0)};
    bool is_member[ARRAY_SIZE(fds)] = {0};
    int64_t expected = -1;
    for (int step = 0; step < 20 * REPEATS; step++) {
        size_t which = random() % ARRAY_SIZE(fds);
        int operation = EPOLL_CTL_ADD + (int)(random() % 3);
        /* Mostly what succeeds, so that the queue fills. */
        if (is_member[which] == (operation == EPOLL_CTL_ADD)) {
            if (random() % 40 == 0)
                CHECK_ERRNO(control(set, operation, fds[which], EPOLLIN, 0),
                            is_member[which] ? EEXIST : ENOENT);
            continue;
        }
        CHECK_OK(control(set, operation, fds[which], EPOLLIN, step));
        is_member[which] = operation != EPOLL_CTL_DEL;
        expected = which ? expected : is_member[0] ? step : -1;
        if (random() % 50 == 0)
            CHECK_EQ(ready_data(set), expected);
    }
}

TEST(a_member_that_is_replaced_or_changed_by_another_is_judged_anew)
{
    int set = epoll_create1(0), fd = eventfd(1, 0), file = make_file("file", "");
    add_and_delete_often(set, fd);
    IN_CHILD(CHECK_OK(control(set, EPOLL_CTL_ADD, fd, EPOLLIN, 1)));
    CHECK_EQ(ready_data(set), 1);
    CHECK_ERRNO(control(set, EPOLL_CTL_ADD, fd, EPOLLIN, 2), EEXIST);
    CHECK_OK(control(set, EPOLL_CTL_DEL, fd, 0, 0));
    CHECK_OK(control(set, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLEXCLUSIVE, 0));
    CHECK_ERRNO(control(set, EPOLL_CTL_MOD, fd, EPOLLIN, 0), EINVAL);
    CHECK_OK(control(set, EPOLL_CTL_DEL, fd, 0, 0));
    add_and_delete_often(set, fd);
    CHECK_ERRNO(epoll_ctl(set, EPOLL_CTL_ADD, fd, NULL), EFAULT);
    CHECK_OK(dup2(file, fd));
    CHECK_ERRNO(control(set, EPOLL_CTL_ADD, fd, EPOLLIN, 0), EPERM);
}

TEST(a_process_that_waits_on_a_shared_set_hears_of_a_new_member)
{
    int set = epoll_create1(0), fd = eventfd(1, 0), idle = eventfd(0, 0),
        *turn = shared_memory(sizeof(*turn));
    add_and_delete_often(set, fd);
    SPAWN(CHECK_EQ(epoll_wait(set, &(struct epoll_event){0}, 1, -1), 1),
          __atomic_store_n(turn, 1, __ATOMIC_RELEASE));
    add_and_delete_often(set, idle);
    CHECK_OK(control(set, EPOLL_CTL_ADD, fd, EPOLLIN, 0));
    await_turn(turn, 1);
}
