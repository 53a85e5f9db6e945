/* Epoll sets that watch each other. */
#include "sentry/vfs/epoll.h"

#include "sentry/fs/events/eventfd.h"
#include "tests/check.h"

static struct caller caller;
static int wakes;

static void count_wake(struct waiter *waiter, uint32_t events)
{
    wakes++;
}

static void watch(struct file *set, struct file *target, int fd)
{
    CHECK_EQ(epoll_control(&caller, set, EPOLL_CTL_ADD, fd, target, (struct epoll_event){.events = EPOLLIN}),
             0);
}

TEST(an_event_wakes_a_set_once_however_many_ways_lead_there)
{
    AUTO_FILE struct file *source = eventfd_file_create(&caller, 0, false, 0);
    AUTO_FILE struct file *bottom = epoll_file_create(&caller);
    AUTO_FILE struct file *middle = epoll_file_create(&caller);
    AUTO_FILE struct file *top = epoll_file_create(&caller);
    watch(bottom, source, 0);
    for (int fd = 0; fd < 10; fd++) {
        watch(middle, bottom, fd);
        watch(top, middle, fd);
    }
    struct waiter waiter = {.events = EVENTS_READABLE, .wake = count_wake};
    wait_queue_add(top->queue, &waiter);
    for (int event = 1; event <= 2; event++) {
        wait_queue_wake(source->queue, EVENTS_READABLE);
        CHECK_EQ(wakes, event);
    }
    waiter_remove(&waiter);
}
