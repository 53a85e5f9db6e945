/* epoll. */
#include "tests/abi/support.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

static struct epoll_event events[8];

static int control(int epoll, int operation, int fd, uint32_t mask)
{
    return epoll_ctl(epoll, operation, fd, &(struct epoll_event){mask, {.fd = fd}});
}

static int watching(int fd, uint32_t mask)
{
    int epoll = CHECK_OK(epoll_create1(0));
    CHECK_OK(control(epoll, EPOLL_CTL_ADD, fd, mask));
    return epoll;
}

static int ready_count(int epoll)
{
    return CHECK_OK(epoll_wait(epoll, events, ARRAY_SIZE(events), 0));
}

TEST(a_level_is_reported_while_it_lasts)
{
    struct pipe data = make_pipe(0);
    int epoll = watching(data.reader, EPOLLIN | EPOLLOUT);
    CHECK_EQ(ready_count(epoll), 0);
    post(data);
    CHECK_EQ(ready_count(epoll), 1);
    CHECK_EQ(ready_count(epoll), 1);
    CHECK(events->events == EPOLLIN && events->data.fd == data.reader);
    await(data);
    CHECK_EQ(ready_count(epoll), 0);
    CHECK_OK(close(data.writer));
    CHECK(ready_count(epoll) == 1 && events->events == EPOLLHUP);
}

TEST(an_edge_is_reported_once_for_each_write)
{
    struct pipe data = make_pipe(0);
    int counter = eventfd(0, 0), epoll = watching(data.reader, EPOLLIN | EPOLLET);
    CHECK_OK(control(epoll, EPOLL_CTL_ADD, counter, EPOLLIN | EPOLLET));
    for (int round = 0; round < 2; round++) {
        post(data);
        CHECK_OK(eventfd_write(counter, 1));
        CHECK_EQ(ready_count(epoll), 2);
        CHECK_EQ(ready_count(epoll), 0);
    }
    CHECK_OK(control(epoll, EPOLL_CTL_MOD, counter, EPOLLIN | EPOLLET));
    CHECK_EQ(ready_count(epoll), 1);
}

TEST(draining_a_full_pipe_is_an_edge_for_its_writer)
{
    struct pipe data = make_pipe(0);
    int epoll = watching(data.writer, EPOLLOUT | EPOLLET);
    CHECK_EQ(ready_count(epoll), 1);
    fill_pipe(data.writer);
    CHECK_EQ(ready_count(epoll), 0);
    CHECK_OK(read(data.reader, scratch, MIB));
    CHECK(ready_count(epoll) == 1 && events->events == EPOLLOUT);
}

TEST(a_oneshot_entry_is_silent_until_rearmed)
{
    struct pipe data = make_pipe(0);
    int epoll = watching(data.reader, EPOLLIN | EPOLLONESHOT);
    post(data);
    CHECK_EQ(ready_count(epoll), 1);
    CHECK_OK(close(data.writer));
    CHECK_EQ(ready_count(epoll), 0);
    CHECK_OK(control(epoll, EPOLL_CTL_MOD, data.reader, EPOLLIN | EPOLLONESHOT));
    CHECK(ready_count(epoll) == 1 && events->events == (EPOLLIN | EPOLLHUP));
}

TEST(control_refuses_what_cannot_be_watched)
{
    struct pipe data = make_pipe(0);
    int epoll = watching(data.reader, EPOLLIN);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, data.reader, EPOLLIN), EEXIST);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_MOD, data.writer, EPOLLIN), ENOENT);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_DEL, data.writer, 0), ENOENT);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_MOD, data.reader, EPOLLIN | EPOLLEXCLUSIVE), EINVAL);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, make_file("file", ""), EPOLLIN), EPERM);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, open_path("/dev/null", O_RDONLY), EPOLLIN), EPERM);
    CHECK_ERRNO(control(epoll, EPOLL_CTL_ADD, epoll, EPOLLIN), EINVAL);
    CHECK_ERRNO(control(epoll, 99, data.writer, EPOLLIN), EINVAL);
    CHECK_ERRNO(control(data.reader, EPOLL_CTL_ADD, data.writer, EPOLLIN), EINVAL);
    CHECK_ERRNO(syscall(SYS_epoll_wait, epoll, events, 0, 0), EINVAL);
    CHECK_ERRNO(epoll_create(0), EINVAL);
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_DEL, data.reader, NULL));
}

TEST(an_entry_lives_as_long_as_its_description)
{
    int fd = eventfd(1, 0), copy = dup(fd), epoll = watching(fd, EPOLLIN);
    CHECK_OK(close(fd));
    CHECK(ready_count(epoll) == 1 && events->data.fd == fd);
    CHECK_OK(control(epoll, EPOLL_CTL_ADD, copy, EPOLLIN));
    CHECK_EQ(ready_count(epoll), 2);
    CHECK_OK(close(copy));
    CHECK_EQ(ready_count(epoll), 0);
}

TEST(ready_entries_take_turns)
{
    int epoll = watching(eventfd(1, 0), EPOLLIN);
    CHECK_OK(control(epoll, EPOLL_CTL_ADD, eventfd(1, 0), EPOLLIN));
    for (int i = 0; i < 3; i++)
        CHECK_EQ(epoll_wait(epoll, events + i, 1, 0), 1);
    CHECK(events[0].data.fd != events[1].data.fd && events[0].data.fd == events[2].data.fd);
}

TEST(readiness_passes_up_through_nested_sets)
{
    struct pipe data = make_pipe(0);
    int inner = watching(data.reader, EPOLLIN), outer = watching(inner, EPOLLIN);
    pid_t child = SPAWN(linger(), post(data));
    CHECK(epoll_wait(outer, events, 1, TIMEOUT_MS) == 1 && events->data.fd == inner);
    CHECK_EQ(events_now(outer, POLLIN | POLLOUT), POLLIN);
    await(data);
    CHECK_EQ(events_now(outer, POLLIN), 0);
    CHECK_EQ(outcome(child), 0);
}

TEST(sets_may_form_neither_a_loop_nor_a_long_chain)
{
    int first = epoll_create1(0), top = watching(watching(first, EPOLLIN), EPOLLIN), depth = 2;
    CHECK_ERRNO(control(first, EPOLL_CTL_ADD, top, EPOLLIN), ELOOP);
    for (int next; depth < 20 && !control(next = epoll_create1(0), EPOLL_CTL_ADD, top, EPOLLIN); depth++)
        top = next;
    CHECK(depth < 20 && errno == ELOOP);
}

TEST(an_entry_added_during_a_wait_ends_it)
{
    int epoll = epoll_create1(0), fd = eventfd(1, 0);
    pid_t child = SPAWN(linger(), CHECK_OK(control(epoll, EPOLL_CTL_ADD, fd, EPOLLIN)));
    CHECK_EQ(epoll_wait(epoll, events, 1, TIMEOUT_MS), 1);
    CHECK_EQ(outcome(child), 0);
}
