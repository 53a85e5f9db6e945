/* A handler sees and leaves the same guest memory whether or not a slot stands in for some of it. */
#include "sentry/fastpath/space.h"
#include "tests/check.h"

#define BASE 0x10000
#define PATH_AT (BASE + 100)
#define BUFFER_AT (BASE + 1000)
#define BUFFER_BYTES 16

static char memory[PAGE_BYTES];
static int host_copies;
static struct slot shared;
static struct thread thread;
static struct slot_record slot = {.shared = &shared, .thread = &thread};

static char *at(guest_address address)
{
    return memory + (address - BASE);
}

static ssize_t copy(struct guest_memory *unused, enum guest_direction direction, struct iovec local,
                    const struct guest_range *ranges, size_t count)
{
    ssize_t moved;
    if (fast_copy(&thread, direction, local, ranges, count, &moved))
        return moved;
    host_copies++;
    if (ranges->start - BASE >= sizeof(memory))
        return -EFAULT;
    char *guest = at(ranges->start);
    memcpy(direction == TO_GUEST ? guest : local.iov_base, direction == TO_GUEST ? local.iov_base : guest,
           local.iov_len);
    return (ssize_t)local.iov_len;
}

/* A call with a path and a buffer, as the stub leaves it. */
static void begin(enum slot_use use, guest_address buffer, uint32_t covered)
{
    const char before[] = "0123456789abcdefgh";
    const struct slot_shape shape = {{{SLOT_STRING, 0, SLOT_NO_COUNT, 0, 0}, {use, 1, 2, 1, 0}}};
    thread = (struct thread){.memory.copy = copy, .fast.slot = &slot};
    memcpy(at(PATH_AT), "path", sizeof("path"));
    memcpy(at(BUFFER_AT), before, sizeof(before));
    memcpy(shared.small, "path", sizeof("path"));
    memcpy(shared.large, use == SLOT_OUT ? "left from before" : at(BUFFER_AT), BUFFER_BYTES);
    shared.covered[0] = sizeof("path");
    shared.covered[1] = covered;
    shared.written[1] = host_copies = 0;
    windows_open(&slot, &(struct call){.arg = {PATH_AT, buffer, BUFFER_BYTES}}, &shape);
}

static const char *buffer_at_end(void)
{
    windows_close(&slot);
    memcpy(at(BUFFER_AT), shared.large, shared.written[1]);
    return at(BUFFER_AT);
}

static void put(guest_address address, const char *text)
{
    CHECK_EQ(guest_write(&thread.memory, address, text, strlen(text)), 0);
}

static const char *get(guest_address address, size_t size)
{
    static char text[32];
    CHECK_EQ(guest_read(&thread.memory, address, memset(text, 0, sizeof(text)), size), 0);
    return text;
}

TEST(a_path_and_output_in_order_need_no_host_call)
{
    char path[300];
    begin(SLOT_OUT, BUFFER_AT, BUFFER_BYTES);
    CHECK_EQ(guest_read_string(&thread.memory, PATH_AT, path, sizeof(path)), 4);
    CHECK_STR(path, "path");
    put(BUFFER_AT, "AB");
    put(BUFFER_AT + 2, "CD");
    put(BUFFER_AT + 1, "x");
    CHECK_STR(buffer_at_end(), "AxCD456789abcdefgh");
    CHECK_EQ(host_copies, 0);
}

TEST(output_with_a_gap_or_past_the_end_leaves_nothing_stale)
{
    begin(SLOT_OUT, BUFFER_AT, BUFFER_BYTES);
    put(BUFFER_AT, "AB");
    put(BUFFER_AT + 4, "EF");
    put(BUFFER_AT, "x");
    CHECK_STR(buffer_at_end(), "xB23EF6789abcdefgh");

    begin(SLOT_OUT, BUFFER_AT, 4);
    put(BUFFER_AT, "AB");
    put(BUFFER_AT + 2, "CDEF");
    CHECK_STR(buffer_at_end(), "ABCDEF6789abcdefgh");

    begin(SLOT_OUT, BUFFER_AT, BUFFER_BYTES);
    put(BUFFER_AT, "AB");
    put(BUFFER_AT - 1, "<x");
    CHECK_STR(buffer_at_end(), "xB23456789abcdefgh");
}

TEST(reading_back_gives_what_was_written_over_what_was_there)
{
    for (enum slot_use use = SLOT_OUT; use <= SLOT_IN_OUT; use++) {
        begin(use, BUFFER_AT, BUFFER_BYTES);
        put(BUFFER_AT, "AB");
        CHECK_STR(get(BUFFER_AT, 4), "AB23");
        put(BUFFER_AT + 6, "G");
        CHECK_STR(get(BUFFER_AT, 18), "AB2345G789abcdefgh");
        CHECK_STR(buffer_at_end(), "AB2345G789abcdefgh");
    }
}

TEST(input_is_the_slots_only_as_far_as_it_is_covered_and_while_the_call_lasts)
{
    begin(SLOT_IN, BUFFER_AT, BUFFER_BYTES);
    *at(BUFFER_AT + 14) = '!';
    CHECK_STR(get(BUFFER_AT + 14, 2), "ef");
    CHECK_STR(get(BUFFER_AT + 14, 3), "!fg");
    windows_close(&slot);
    CHECK_STR(get(BUFFER_AT + 14, 2), "!f");
}

TEST(a_claim_to_cover_more_than_the_slot_holds_is_cut)
{
    begin(SLOT_OUT, BUFFER_AT, UINT32_MAX);
    CHECK_EQ(slot.windows[1].covered, SLOT_LARGE_BYTES);
    begin(SLOT_IN, BUFFER_AT, UINT32_MAX);
    CHECK_EQ(guest_read(&thread.memory, BUFFER_AT + SLOT_LARGE_BYTES, &(char){0}, 1), -EFAULT);
}

TEST(flushing_to_a_bad_address_fails)
{
    begin(SLOT_OUT, 8, BUFFER_BYTES);
    put(8, "AB");
    CHECK_EQ(windows_flush(&slot), -EFAULT);
    CHECK_EQ(shared.written[1], 0);
}
