#include <stdlib.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/ring.h"
#include "base/timer.h"
#include "tests/check.h"

TEST(an_error_names_the_thing_then_the_cause)
{
    struct error error;
    CHECK_EQ(error_system(&error, ENOENT, "%s", "/data"), -ENOENT);
    CHECK_EQ(error_prefix(&error, "mounts[%d].source", 3), -ENOENT);
    CHECK_STR(error.text, "mounts[3].source: /data: no such file or directory");
}

TEST(allocation_stops_at_the_budget_and_resumes_after_a_free)
{
    memory_set_budget(memory_in_use() + 1000);
    void *first = memory_alloc(800);
    CHECK(first);
    CHECK(!memory_alloc(800));
    CHECK(!memory_resize(first, 2000));
    CHECK(!memory_array(SIZE_MAX / 2, 4));
    memory_free(first);
    AUTO_FREE void *second = memory_alloc(800);
    CHECK(second);
}

TEST(a_buffer_keeps_what_fitted_and_remembers_the_overflow)
{
    AUTO_BUFFER struct buffer buffer = BUFFER_INIT(8);
    buffer_printf(&buffer, "%d-%s", 12, "abc");
    buffer_append(&buffer, "xyz", 3);
    buffer_append(&buffer, "x", 1);
    CHECK(buffer.failed);
    CHECK_STR(buffer_text(&buffer), "12-abc");
}

TEST(a_reader_gives_zeroes_past_its_end)
{
    struct reader reader = READER_INIT("\x01\x02\x03", 3);
    CHECK_EQ(reader_be16(&reader), 0x0102);
    CHECK_EQ(reader_be16(&reader), 0);
    CHECK_EQ(reader_u8(&reader), 0);
    CHECK(reader.failed);
}

TEST(a_ring_keeps_order_while_it_wraps_and_grows)
{
    struct ring ring = {0};
    unsigned char next_in = 0, next_out = 0, chunk[300];
    srandom(1);
    for (int round = 0; round < 2000; round++) {
        size_t size = (size_t)random() % sizeof(chunk);
        for (size_t i = 0; i < size; i++)
            chunk[i] = next_in++;
        CHECK_EQ(ring_append(&ring, chunk, size), 0);
        size = ring_peek(&ring, 0, chunk, (size_t)random() % sizeof(chunk));
        for (size_t i = 0; i < size; i++)
            CHECK_EQ(chunk[i], next_out++);
        ring_drop(&ring, size);
    }
    ring_free(&ring);
}

TEST(a_map_finds_exactly_what_it_holds_as_it_grows_and_shrinks)
{
    static struct map_node nodes[20000];
    struct map map = {0};
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
        map_insert(&map, &nodes[i], hash_number(i));
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
        if (i % 100)
            map_remove(&map, &nodes[i]);
    for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
        CHECK(map_find(&map, hash_number(i)) == (i % 100 ? NULL : &nodes[i]));
    map_destroy(&map);
}

static int64_t last_deadline;
static int expired;

static void note_expiry(struct timer *timer)
{
    CHECK(timer->deadline >= last_deadline);
    last_deadline = timer->deadline;
    expired++;
}

TEST(timers_expire_in_order_except_the_cancelled)
{
    static struct timer timers[3000];
    struct timer_queue queue = {0};
    srandom(2);
    for (size_t i = 0; i < 2 * ARRAY_SIZE(timers); i++) {
        timers[i % ARRAY_SIZE(timers)].expire = note_expiry;
        timer_arm(&queue, &timers[i % ARRAY_SIZE(timers)], random() % 1000);
    }
    for (size_t i = 0; i < ARRAY_SIZE(timers); i += 3)
        timer_cancel(&queue, &timers[i]);
    timer_queue_run(&queue, 499);
    CHECK(timer_queue_next(&queue) >= 500);
    timer_queue_run(&queue, 1000);
    CHECK_EQ(expired, 2000);
    CHECK_EQ(timer_queue_next(&queue), TIME_NEVER);
}
