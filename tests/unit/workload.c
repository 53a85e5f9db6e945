/* The broker's channel to a sentry that the test plays, and the flat form of a process. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "broker/control/workload_internal.h"
#include "protocol/flat_process.h"
#include "tests/check.h"

static const struct oci_process sample = {
    .args = {(char *[]){"name", "", NULL}, 2},
    .program = "/bin/sh",
    .env = {(char *[]){"A=b", NULL}, 1},
    .cwd = "/tmp",
    .uid = 5,
    .groups = (gid_t[]){7, 8},
    .group_count = 2,
};

static int handled;

static void count_message(const struct sentry_message *message)
{
    handled++;
}

/* Returns the sentry's end. */
static int serve(void)
{
    struct sandbox_setup setup;
    struct error error;
    CHECK_EQ(loop_init(), 0);
    CHECK_EQ(channel_open(&setup, &error), 0);
    CHECK_EQ(channel_serve(count_message), 0);
    return setup.broker;
}

TEST(a_flat_process_comes_back_as_it_was)
{
    AUTO_FREE struct oci_process *copy = NULL;
    CHECK_EQ(flat_process_read(flat_process_write(&sample), &copy), 0);
    CHECK_STR(copy->program, "/bin/sh");
    CHECK_STR(copy->cwd, "/tmp");
    CHECK_STR(copy->args.items[0], "name");
    CHECK_STR(copy->args.items[1], "");
    CHECK_STR(copy->env.items[0], "A=b");
    CHECK(!copy->args.items[2] && !copy->env.items[1]);
    CHECK(copy->uid == 5 && copy->group_count == 2 && copy->groups[1] == 8);
}

TEST(a_flat_process_that_is_cut_short_or_miscounted_is_refused)
{
    struct oci_process *copy;
    const size_t counts[] = {offsetof(struct oci_process, args.count),
                             offsetof(struct oci_process, env.count),
                             offsetof(struct oci_process, group_count)};
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
        AUTO_CLOSE int damaged = flat_process_write(&sample);
        CHECK_OK(pwrite(damaged, &(size_t){SIZE_MAX}, sizeof(size_t), (off_t)counts[i]));
        CHECK_EQ(flat_process_read(damaged, &copy), -EINVAL);
    }
    AUTO_CLOSE int fd = flat_process_write(&sample);
    for (off_t size = lseek(fd, 0, SEEK_END); size--;) {
        CHECK_OK(ftruncate(fd, size));
        CHECK_EQ(flat_process_read(fd, &copy), -EINVAL);
    }
}

TEST(a_sentry_that_does_not_read_holds_nothing_up_and_later_gets_all_in_order)
{
    int sentry = serve(), sent = 0;
    while (sent < 100000 && !channel_send(MESSAGE_SIGNAL_ALL, sent, 0))
        sent++;
    CHECK_EQ(channel_send(MESSAGE_START, 0, 0), -ENOBUFS);
    CHECK_OK(fcntl(sentry, F_SETFL, O_NONBLOCK));
    for (int expected = 0; expected < sent; expected++) {
        struct sentry_message message;
        while (fd_receive(sentry, &message, sizeof(message), NULL) == -EAGAIN)
            CHECK_EQ(loop_turn(), 0);
        CHECK_EQ(message.number, expected);
    }
}

TEST(a_sentry_that_sends_a_malformed_message_is_not_listened_to_again)
{
    int sentry = serve();
    const struct sentry_message whole = {.type = MESSAGE_HELD};
    CHECK_EQ(fd_send(sentry, &whole, sizeof(whole), -1), 0);
    CHECK_EQ(fd_send(sentry, &whole, sizeof(whole) - 1, -1), 0);
    CHECK_EQ(fd_send(sentry, &whole, sizeof(whole), -1), 0);
    channel_drain();
    CHECK_EQ(handled, 1);
}

TEST(an_error_from_the_sentry_is_one_line_and_always_an_error)
{
    struct sentry_message message = {.type = MESSAGE_FAILED, .error = {.code = 0, .status = 3}};
    struct error error;
    memset(message.error.text, '\033', sizeof(message.error.text));
    CHECK_EQ(channel_take_error(&message, &error), -EPROTO);
    CHECK_EQ(error.status, 0);
    CHECK_EQ(strspn(error.text, "?"), sizeof(error.text) - 1);
}
