#include "protocol/audit_ring.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "broker/audit/log.h"
#include "tests/check.h"

static struct audit_channel channel;
static struct audit_reader reader;

static void make_ring(uint32_t position)
{
    struct audit_ring *ring =
        mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(ring != MAP_FAILED);
    ring->asleep = 1;
    ring->written = ring->taken = reader.taken = position;
    reader.ring = ring;
    channel = (struct audit_channel){ring, .doorbell = (int)CHECK_OK(eventfd(0, EFD_NONBLOCK))};
}

static bool has_rung(int milliseconds)
{
    return poll(&(struct pollfd){channel.doorbell, POLLIN, 0}, 1, milliseconds) == 1 &&
           !eventfd_read(channel.doorbell, &(eventfd_t){0});
}

TEST(a_writer_waits_for_room_and_its_records_outlive_it)
{
    enum {
        COUNT = 50000
    };
    make_ring(UINT32_MAX - 1000);
    pid_t writer = (pid_t)CHECK_OK(fork());
    if (!writer) {
        for (int i = 0; i < COUNT; i++)
            audit_ring_append(&channel, &(struct audit_record){AUDIT_OPEN, .pid = i, .subject = "/a/path"});
        raise(SIGKILL);
    }
    for (int seen = 0; seen < COUNT;) {
        CHECK(!audit_reader_sleep(&reader) || has_rung(10000));
        struct audit_record record;
        audit_reader_begin(&reader);
        for (int found; (found = audit_reader_next(&reader, &record)); seen++) {
            CHECK_EQ(found, 1);
            CHECK_EQ(record.pid, seen);
            CHECK_STR(record.subject, "/a/path");
        }
        audit_reader_end(&reader);
    }
    CHECK_OK(waitpid(writer, NULL, 0));
}

TEST(only_the_first_of_a_few_records_rings_the_doorbell)
{
    make_ring(0);
    for (int i = 0; i < 100; i++) {
        audit_ring_append(&channel, &(struct audit_record){.event = AUDIT_OPEN});
        CHECK_EQ(has_rung(0), !i);
    }
}

TEST(long_strings_are_cut_and_marked)
{
    static char text[AUDIT_RING_BYTES * 2];
    memset(text, 'x', sizeof(text) - 1);
    make_ring(0);
    audit_ring_append(&channel, &(struct audit_record){AUDIT_CHANGE, .subject = text, .detail = text});
    struct audit_record record;
    audit_reader_begin(&reader);
    CHECK_EQ(audit_reader_next(&reader, &record), 1);
    CHECK(record.truncated);
    CHECK_EQ(strlen(record.subject), AUDIT_MAX_SUBJECT_BYTES);
    CHECK_EQ(strlen(record.detail), AUDIT_MAX_DETAIL_BYTES);
}

static int read_forged(struct audit_record record, int excess)
{
    make_ring(0);
    audit_ring_append(&channel, &record);
    channel.ring->written += excess;
    audit_reader_begin(&reader);
    return audit_reader_next(&reader, &record);
}

TEST(nonsense_and_the_brokers_own_events_are_refused)
{
    const struct audit_record sound = {AUDIT_OPEN, .subject = "/x"};
    CHECK_EQ(read_forged(sound, 0), 1);
    CHECK_EQ(read_forged(sound, -1), -EBADMSG);
    CHECK_EQ(read_forged(sound, AUDIT_RING_BYTES), -EBADMSG);
    CHECK_EQ(read_forged((struct audit_record){.event = AUDIT_CONNECT}, 0), -EBADMSG);
    CHECK_EQ(read_forged((struct audit_record){.action = AUDIT_ACTIONS}, 0), -EBADMSG);
    CHECK_EQ(read_forged((struct audit_record){AUDIT_LIMIT, .rule = AUDIT_RULES}, 0), -EBADMSG);
    CHECK_EQ(read_forged((struct audit_record){.event = AUDIT_REFUSAL}, 0), -EBADMSG);
    CHECK_EQ(read_forged((struct audit_record){.time = -1}, 0), -EBADMSG);
}

static void begin_log(struct audit_log *log, uint64_t max_bytes)
{
    CHECK_EQ(audit_log_begin(log, (int)CHECK_OK(open("log", O_WRONLY | O_CREAT, 0600)), max_bytes, ""), 0);
}

static void add_opens(struct audit_log *log, size_t count)
{
    while (count--)
        audit_log_add(log, &(struct audit_record){AUDIT_OPEN, AUDIT_READ_WRITE, .subject = ""});
}

/* Its last line has to count the lines that are there, and those that are not. */
static void check_ending(struct audit_log *log)
{
    uint64_t numbered = log->sequence + 1;
    audit_log_end(log, "");
    FILE *file = fopen("log", "r");
    char line[256], expected[64];
    size_t lines = 0;
    while (fgets(line, sizeof(line), file))
        lines++;
    fclose(file);
    snprintf(expected, sizeof(expected), "\"records\":%zu,\"lost\":%zu}\n", lines, numbered - lines);
    CHECK_STR(strstr(line, "\"records\""), expected);
}

TEST(a_log_at_its_bound_still_takes_two_rings_and_then_counts_what_it_drops)
{
    struct audit_log log;
    begin_log(&log, MIB);
    while (!log.failure)
        add_opens(&log, 1);
    CHECK_EQ(log.failure, EFBIG);
    make_ring(0);
    audit_ring_append(&channel, &(struct audit_record){.event = AUDIT_OPEN});
    add_opens(&log, 2 * AUDIT_RING_BYTES / channel.ring->written);
    audit_log_flush(&log);
    CHECK_EQ(log.lost, 0);
    add_opens(&log, 50000);
    CHECK(log.lost > 0);
    check_ending(&log);
    struct stat status;
    CHECK_OK(stat("log", &status));
    CHECK((size_t)status.st_blocks * 512 < 5 * MIB);
}

TEST(a_write_that_fails_half_way_leaves_whole_lines)
{
    struct audit_log log;
    begin_log(&log, GIB);
    signal(SIGXFSZ, SIG_IGN);
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * KIB, RLIM_INFINITY}));
    add_opens(&log, 1500);
    CHECK(log.failure && log.lost);
    check_ending(&log);
}
