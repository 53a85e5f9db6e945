/* Linux's native asynchronous I/O. */
#include "tests/abi/support.h"

#include <linux/aio_abi.h>
#include <sys/eventfd.h>

struct ring {
    unsigned id, slots, head, tail, magic, compatible, incompatible, header_bytes;
    struct io_event events[];
};

static struct ring *make_context(void)
{
    struct ring *context = NULL;
    CHECK_OK(syscall(SYS_io_setup, 8, &context));
    return context;
}

static struct iocb request(int code, int fd, const void *bytes, size_t size, off_t offset)
{
    return (struct iocb){.aio_lio_opcode = (uint16_t)code,
                         .aio_fildes = (uint32_t)fd,
                         .aio_buf = (uintptr_t)bytes,
                         .aio_nbytes = size,
                         .aio_offset = offset};
}

static struct iocb poll_request(int fd)
{
    return (struct iocb){.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = (uint32_t)fd, .aio_buf = POLLIN};
}

static long submit(struct ring *context, struct iocb *block)
{
    return syscall(SYS_io_submit, context, 1, &block);
}

static struct io_event next_event(struct ring *context)
{
    struct io_event event;
    CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){.tv_sec = TIMEOUT_SECONDS}),
             1);
    return event;
}

static long perform(struct ring *context, struct iocb block)
{
    CHECK_EQ(submit(context, &block), 1);
    return next_event(context).res;
}

TEST(files_are_written_flushed_and_read)
{
    struct ring *context = make_context();
    int fd = make_file("file", "0123456789");
    char head[3] = {0}, tail[16] = {0};
    CHECK_EQ(perform(context, request(IOCB_CMD_PWRITE, fd, "abc", 3, 2)), 3);
    CHECK_EQ(perform(context, request(IOCB_CMD_FSYNC, fd, NULL, 0, 0)), 0);
    CHECK_EQ(perform(context, request(IOCB_CMD_PREADV, fd, (struct iovec[]){{head, 2}, {tail, 15}}, 2, 1)),
             9);
    CHECK_STR(head, "1a");
    CHECK_STR(tail, "bc56789");
    CHECK_EQ(position(fd), 0);
    CHECK_EQ(perform(context, request(IOCB_CMD_PREAD, fd, bad_address, 1, 0)), -EFAULT);

    char *large = repeated('x', 5 * MIB), *copy = calloc(1, 5 * MIB + 1);
    struct iocb durable = request(IOCB_CMD_PWRITE, fd, large, 5 * MIB, 0);
    durable.aio_rw_flags = RWF_DSYNC;
    CHECK_EQ(perform(context, durable), 5 * MIB);
    CHECK_EQ(perform(context, request(IOCB_CMD_PREAD, fd, copy, 5 * MIB + 1, 0)), 5 * MIB);
    CHECK(!strcmp(large, copy));
    free(copy);
    CHECK_OK(syscall(SYS_io_destroy, context));
    CHECK_ERRNO(syscall(SYS_io_destroy, context), EINVAL);
}

TEST(events_can_be_taken_from_the_ring_and_counted_by_an_eventfd)
{
    struct ring *context = make_context();
    int counter = CHECK_OK(eventfd(0, 0));
    struct iocb block = request(IOCB_CMD_PREAD, make_file("file", "text"), scratch, 9, 0);
    block.aio_data = 77;
    block.aio_flags = IOCB_FLAG_RESFD;
    block.aio_resfd = (uint32_t)counter;
    CHECK(context->magic == 0xa10a10a1 && context->head == context->tail);
    for (unsigned i = 0; i < 2 * context->slots; i++) {
        CHECK_EQ(submit(context, &block), 1);
        CHECK_EQ(read_counter(counter), 1);
        const struct io_event *event = &context->events[context->head];
        CHECK(event->data == 77 && event->obj == (uintptr_t)&block && event->res == 4);
        context->head = (context->head + 1) % context->slots;
        CHECK_EQ(context->head, context->tail);
    }
    unsigned queued = 0;
    while (submit(context, &block) == 1)
        CHECK(++queued < context->slots);
    CHECK(errno == EAGAIN && queued >= 8);
}

TEST(a_poll_completes_when_its_file_is_ready_or_it_is_cancelled)
{
    struct ring *context = make_context();
    struct pipe pipe = make_pipe(0);
    struct iocb block = poll_request(pipe.reader);
    CHECK_EQ(submit(context, &block), 1);
    CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, scratch, &(struct timespec){0, MILLISECOND}), 0);
    CHECK_ERRNO(syscall(SYS_io_cancel, context, &block, scratch), EINPROGRESS);
    CHECK_EQ(next_event(context).res, 0);
    CHECK_ERRNO(syscall(SYS_io_cancel, context, &block, scratch), EINVAL);

    CHECK_EQ(submit(context, &block), 1);
    pid_t child = SPAWN(linger(); post(pipe));
    CHECK(next_event(context).res & POLLIN);
    CHECK_EQ(outcome(child), 0);
}

TEST(a_read_of_a_pipe_waits_for_bytes)
{
    struct pipe pipe = make_pipe(0);
    pid_t child = SPAWN(linger(); write_text(pipe.writer, "late"));
    CHECK_EQ(perform(make_context(), request(IOCB_CMD_PREAD, pipe.reader, scratch, 9, 0)), 4);
    CHECK_EQ(outcome(child), 0);
}

TEST(io_pgetevents_waits_under_its_signal_mask)
{
    sigset_t none = signal_set(SIGUSR2);
    catch_signal(SIGUSR1, 0);
    block_signal(SIGUSR1);
    raise(SIGUSR1);
    CHECK_ERRNO(syscall(SYS_io_pgetevents, make_context(), 1, 1, scratch, NULL, &(struct iovec){&none, 8}),
                EINTR);
    CHECK(caught[SIGUSR1] && is_blocked(SIGUSR1));
}

TEST(bad_requests_are_refused)
{
    struct ring *context = make_context(), *none = NULL;
    int fd = make_file("file", "text");
    CHECK_ERRNO(syscall(SYS_io_setup, 0, &none), EINVAL);
    CHECK_ERRNO(syscall(SYS_io_setup, 1, &context), EINVAL);
    CHECK_ERRNO(syscall(SYS_io_setup, 1, bad_address), EFAULT);
    CHECK_ERRNO(syscall(SYS_io_submit, context, -1L, scratch), EINVAL);
    CHECK_ERRNO(syscall(SYS_io_getevents, context, 2, 1, scratch, NULL), EINVAL);
    CHECK_ERRNO(submit(context, bad_address), EFAULT);
    struct iocb good = request(IOCB_CMD_PREAD, fd, scratch, 1, 0), closed = poll_request(CLOSED_FD),
                unknown = request(99, fd, NULL, 0, 0), negative = request(IOCB_CMD_PREAD, fd, scratch, 1, -1),
                flush = request(IOCB_CMD_FSYNC, make_pipe(0).writer, NULL, 0, 0);
    CHECK_ERRNO(submit(context, &closed), EBADF);
    CHECK_ERRNO(submit(context, &unknown), EINVAL);
    CHECK_ERRNO(submit(context, &negative), EINVAL);
    CHECK_ERRNO(submit(context, &flush), EINVAL);
    CHECK_EQ(syscall(SYS_io_submit, context, 2, (struct iocb *[]){&good, &closed}), 1);
    good.aio_flags = IOCB_FLAG_RESFD;
    good.aio_resfd = (uint32_t)fd;
    CHECK_ERRNO(submit(context, &good), EINVAL);
}
