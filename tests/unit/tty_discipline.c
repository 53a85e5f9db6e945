/* The line discipline's bounds, which a guest cannot see. What it does with each byte is in tests/abi. */
#include <signal.h>
#include <stdlib.h>

#include "base/memory.h"
#include "sentry/fs/tty/discipline.h"
#include "tests/check.h"

static struct discipline discipline;
static char bytes[2 * DISCIPLINE_QUEUE_BYTES];

static ssize_t run(ssize_t (*operation)(struct discipline *discipline, struct io *io), const char *data,
                   size_t size)
{
    struct io io = io_for_local((void *)data, size);
    return operation(&discipline, &io);
}

static void start(tcflag_t local_flags_off)
{
    discipline_init(&discipline);
    struct termios2 settings = discipline.settings;
    settings.c_lflag &= ~local_flags_off;
    discipline_configure(&discipline, &settings);
    discipline.wakeups = 0;
    memset(bytes, 'a', sizeof(bytes));
}

TEST(only_a_finished_line_wakes_the_reader)
{
    start(ECHO);
    CHECK_EQ(run(discipline_write_input, "ab", 2), 2);
    CHECK_EQ(discipline.wakeups, 0);
    CHECK_EQ(run(discipline_write_input, "\n\3", 2), 2);
    CHECK(discipline.wakeups & WAKE_INPUT);
    CHECK_EQ(discipline.signals, 1 << SIGINT);
}

TEST(unread_input_makes_the_typist_wait_until_there_is_room)
{
    start(ICANON | ECHO);
    while (run(discipline_write_input, bytes, 1000) > 0)
        CHECK(discipline.typed.size <= DISCIPLINE_QUEUE_BYTES);
    CHECK_EQ(run(discipline_write_input, bytes, 1), -EAGAIN);
    CHECK_EQ(run(discipline_read_input, bytes, sizeof(bytes)), DISCIPLINE_CELLS - 1);
    CHECK(discipline.wakeups & WAKE_INPUT_ROOM);
    CHECK_EQ(run(discipline_write_input, bytes, 1), 1);
}

TEST(flow_control_keys_act_once_even_behind_unread_input)
{
    start(ICANON | ECHO);
    CHECK_EQ(run(discipline_write_input, bytes, 5000), 5000);
    CHECK_EQ(run(discipline_write_input, "\23", 1), 1);
    CHECK(!discipline_accepts_output(&discipline));
    CHECK_EQ(run(discipline_write_input, bytes, 5000), 5000);
    CHECK_EQ(run(discipline_write_input, "\21", 1), 1);
    CHECK(discipline_accepts_output(&discipline));
    CHECK(run(discipline_read_input, bytes, sizeof(bytes)) > 0);
    CHECK(discipline_accepts_output(&discipline));
}

TEST(echoes_that_nobody_reads_are_dropped)
{
    start(0);
    for (int i = 0; i < 8; i++)
        CHECK(run(discipline_write_input, bytes, sizeof(bytes)) > 0);
    CHECK(discipline_output_size(&discipline) < 2 * DISCIPLINE_QUEUE_BYTES);
    CHECK_EQ(run(discipline_write_output, bytes, 1), -EAGAIN);
}

TEST(without_memory_nothing_is_taken)
{
    start(0);
    memory_set_budget(memory_in_use());
    CHECK_EQ(run(discipline_write_output, bytes, 9), -ENOMEM);
    CHECK_EQ(run(discipline_write_input, bytes, 9), -ENOMEM);
}

static void configure_at_random(unsigned *seed)
{
    struct termios2 settings = discipline.settings;
    settings.c_iflag = (tcflag_t)rand_r(seed);
    settings.c_oflag = (tcflag_t)rand_r(seed);
    settings.c_lflag = (tcflag_t)rand_r(seed);
    settings.c_cc[rand_r(seed) % NCCS] = (cc_t)rand_r(seed);
    discipline_configure(&discipline, &settings);
}

TEST(any_bytes_under_any_settings_keep_the_queues_in_bounds)
{
    unsigned seed = 1;
    start(0);
    for (int step = 0; step < 3000; step++) {
        size_t size = 1 + (size_t)rand_r(&seed) % 6000;
        int minimum = step % 3 ? 0 : 0x80; /* some runs have no special key, and fill the line */
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(minimum | rand_r(&seed));
        int choice = rand_r(&seed) % 5;
        if (choice == 0)
            configure_at_random(&seed);
        else if (choice == 1)
            run(discipline_write_input, bytes, size);
        else if (choice == 2)
            run(discipline_write_output, bytes, size);
        else if (choice == 3)
            CHECK(run(discipline_read_output, bytes, sizeof(bytes)) >= 0);
        else
            while (discipline_has_input(&discipline, 1))
                CHECK(run(discipline_read_input, bytes, size) >= 0);
        CHECK(discipline.first <= discipline.line_start && discipline.line_start <= discipline.end);
        CHECK(discipline.end - discipline.first <= DISCIPLINE_CELLS);
        CHECK(discipline.typed_scanned <= discipline.typed.size &&
              discipline.withheld <= discipline.output.size);
    }
}
