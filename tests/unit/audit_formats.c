/* The files in audit/ are version 1 as it was released. They change only by gaining members. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "broker/audit/format.h"
#include "broker/results/explanation.h"
#include "broker/results/report.h"
#include "runtime/summary/summary.h"
#include "tests/check.h"

#define FIXTURE(name, file) \
    extern const char name[]; \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"tests/unit/audit/" file "\"\n.byte 0\n.popsection")
FIXTURE(log_v1, "log-v1.jsonl");
FIXTURE(report_v1, "report-v1.json");
FIXTURE(summary_v1, "summary-v1.json");

#define LEAP_DAY (INT64_C(1709251199) * SECOND + MICROSECOND)
#define ARGUMENTS "python3\0-c\0\0a \"b\""

static const struct audit_record records[] = {
    {AUDIT_EXEC, .pid = 2, .subject = "/usr/bin/python3.11", .detail = ARGUMENTS,
     .detail_size = sizeof(ARGUMENTS)},
    {AUDIT_OPEN, AUDIT_READ, .pid = 2, .subject = "/usr/lib/os.py"},
    {AUDIT_OPEN, AUDIT_READ_WRITE, .pid = 2, .subject = "/work/\033[2J\n"},
    {AUDIT_OPEN, AUDIT_WRITE, .pid = 2, .error = EROFS, .subject = "/data/x"},
    {AUDIT_CHANGE, AUDIT_RENAME, .pid = 2, .subject = "/work/a", .detail = "/work/b"},
    {AUDIT_REFUSAL, AUDIT_TCP, AUDIT_ALLOW_NET, 2, .subject = "other.test:80"},
    {AUDIT_REFUSAL, AUDIT_READ, AUDIT_DENY_PATH, 2, .subject = "/work/.env", .detail = ".env"},
    {AUDIT_REFUSAL, AUDIT_READ, AUDIT_DENY_PATH, 3, .subject = "/work/.env", .detail = ".env"},
    {AUDIT_LOOKUP, .pid = 2, .subject = "index.test", .detail = "192.0.2.1 2001:db8::1"},
    {AUDIT_CONNECT, AUDIT_TCP, .pid = 2, .subject = "192.0.2.1:443", .detail = "index.test"},
    {AUDIT_DISCONNECT, AUDIT_TCP, .pid = 2, .subject = "192.0.2.1:443", .detail = "index.test", .sent = 517,
     .received = 5000000000},
    {AUDIT_LIMIT, .rule = AUDIT_TIMEOUT, .detail = "it ran for 10s"},
};

static const char *line_of(const char *text, size_t index)
{
    while (index--)
        text = strchr(text, '\n') + 1;
    return text;
}

TEST(records_are_written_as_in_version_1)
{
    for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
        AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
        struct audit_record record = records[i];
        record.time = LEAP_DAY;
        audit_format(&line, i + 1, &record);
        char expected[512];
        snprintf(expected, sizeof(expected), "%.*s", (int)(line_of(log_v1, i + 2) - line_of(log_v1, i + 1)),
                 line_of(log_v1, i + 1));
        CHECK_STR(line.data, expected);
    }
}

TEST(times_agree_with_the_c_library)
{
    for (time_t second = 0; second < INT64_MAX / SECOND; second += 7654321) {
        AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
        char expected[40];
        strftime(expected, sizeof(expected), "\"%FT%T.000000Z\"", gmtime(&second));
        audit_format_head(&line, 0, second * SECOND, "start", 0);
        CHECK(strstr(line.data, expected));
    }
}

TEST(the_report_is_written_as_in_version_1)
{
    static struct audit_counters counters = {.output = 12};
    for (size_t i = 0; i < ARRAY_SIZE(records); i++)
        audit_counters_add(&counters, &records[i]);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    report_format(&text, &(struct report){"timeout", "a \"line\" with \033", 124, 9, 10002 * MILLISECOND,
                                          40 * MILLISECOND, 8 * MIB, 0, .counters = &counters});
    CHECK_STR(text.data, report_v1);
}

TEST(a_flood_of_refusals_hides_no_rule_from_the_report)
{
    static struct audit_counters counters;
    for (int i = 0; i < 1000; i++) {
        char path[16];
        snprintf(path, sizeof(path), "/%d", i);
        audit_counters_add(
            &counters, &(struct audit_record){AUDIT_REFUSAL, AUDIT_READ, AUDIT_DENY_PATH, .subject = path});
    }
    audit_counters_add(&counters, &records[5]);
    audit_counters_add(&counters, &(struct audit_record){AUDIT_LIMIT, .rule = AUDIT_NET_RATE});
    CHECK_EQ(counters.listed, AUDIT_COUNTERS_MAX_REFUSALS);
    CHECK_EQ(counters.refusal_count, 1001);
    CHECK_EQ(counters.refused[AUDIT_ALLOW_NET], 1);
    CHECK_STR(counters.latest.subject, "other.test:80");
}

static const char *explain(struct counted_refusal latest, struct limit_source limit)
{
    static struct buffer line = {.limit = KIB};
    buffer_truncate(&line, 0);
    explain_failure(&line, "the job", &latest, &limit);
    return buffer_text(&line);
}

TEST(a_refused_connection_gets_advice_unless_it_was_for_cloud_credentials)
{
    struct counted_refusal refusal = {AUDIT_ALLOW_NET, AUDIT_TCP, "other.test:80", "", 1};
    CHECK_STR(explain(refusal, (struct limit_source){0}),
              "the job failed after a refusal: connect to other.test:80; to allow it, add --allow-net "
              "other.test:80");
    const char *const guarded[] = {"169.254.169.254:80", "169.254.170.2", "[fd00:ec2::254]:80"};
    for (size_t i = 0; i < ARRAY_SIZE(guarded); i++) {
        snprintf(refusal.subject, sizeof(refusal.subject), "%s", guarded[i]);
        const char *line = explain(refusal, (struct limit_source){0});
        CHECK(strstr(line, "cloud credentials") && !strstr(line, "--allow-net"));
    }
}

TEST(a_limit_is_given_with_its_value_and_where_it_was_set)
{
    CHECK_STR(explain((struct counted_refusal){.rule = AUDIT_MEMORY},
                      (struct limit_source){32 * MIB, "memory.limit"}),
              "the job failed after it reached a limit of 32M of memory; a larger "
              "linux.resources.memory.limit allows more");
    CHECK_STR(explain((struct counted_refusal){.rule = AUDIT_NET_CONNECTIONS, .count = 1},
                      (struct limit_source){.value = 5}),
              "the job failed after it reached a ceiling of 5 new connections a second; a larger "
              "--net-connections allows more");
}

static void read_summary(struct summary *summary, const char *log, size_t size)
{
    AUTO_CLOSE int fd = (int)CHECK_OK(memfd_create("log", 0));
    CHECK_EQ(fd_write_all(fd, log, size), 0);
    CHECK_OK(lseek(fd, 0, SEEK_SET));
    summary_init(summary);
    CHECK_EQ(summary_read(summary, fd), 0);
}

static const char *summarise(const char *log, size_t size)
{
    static char text[64 * KIB];
    CLEANUP(summary_free) struct summary summary;
    read_summary(&summary, log, size);
    FILE *out = fmemopen(text, sizeof(text), "w");
    summary_print(&summary, false, out);
    fclose(out);
    return text;
}

TEST(a_version_1_log_is_summarised_with_repeated_refusals_first)
{
    CHECK_STR(summarise(log_v1, strlen(log_v1)),
              "14 records from 2024-02-29T23:59:59.000001Z. The job ended with status 124 (timeout).\n"
              "\nRefused:\n"
              "      2x read /work/.env  (--deny-path: .env)\n"
              "         tcp other.test:80  (--allow-net)\n"
              "\nLimits reached:\n"
              "         --timeout: it ran for 10s\n"
              "\nCould not write (read-only):\n"
              "         /data/x\n"
              "\nRan:\n"
              "         /usr/bin/python3.11 (as python3) -c '' 'a \"b\"'\n"
              "\nWritten:\n"
              "         /work/\\x1b[2J\\n  (write)\n"
              "         /work/a  (moved away)\n"
              "         /work/b  (moved here)\n"
              "\nContacted:\n"
              "         lookup index.test\n"
              "         tcp index.test 192.0.2.1:443  (517 bytes sent, 5000000000 received)\n"
              "\nRead:\n"
              "         /work/\\x1b[2J\\n\n"
              "         1 path in /usr/\n");
}

TEST(a_version_1_log_is_summarised_as_json)
{
    CLEANUP(summary_free) struct summary summary;
    read_summary(&summary, log_v1, strlen(log_v1));
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct json_writer writer = json_writer_start(&text, false);
    CHECK_EQ(summary_write_json(&summary, &writer), 0);
    CHECK_EQ(json_writer_finish(&writer), 0);
    CHECK_STR(text.data, summary_v1);
}

TEST(whatever_is_wrong_with_a_log_is_said)
{
    AUTO_BUFFER struct buffer log = BUFFER_INIT(GIB);
    buffer_append(&log, log_v1, line_of(log_v1, 3) - log_v1);
    buffer_printf(&log, "%s",
                  "{\"version\":2,\"seq\":\"three\"}\n[]\n{\"version\":1,\"seq\":4,\"event\":\"new\"}\n"
                  "{\"version\":1,\"seq\":5,\"event\":\"open\",\"result\":\"ok\",\"path\":5}\n"
                  "{\"version\":1,\"seq\":1,\"event\":\"limit\",\"rule\":\"\\u001b\\u202e\"}\n");
    buffer_extend(&log, 3 * MIB);
    buffer_printf(&log, "\n%.40s", line_of(log_v1, 13));
    const char *text = summarise(log.data, log.size);
    const char *const expected[] = {
        "cut short",
        "1 record missing",
        "1 record out of order",
        "4 damaged lines",
        "1 record of an unknown version",
        "1 record of an unknown kind",
        "--\\x1b\\xe2\\x80\\xae\n",
        "python3.11",
    };
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        if (!strstr(text, expected[i]))
            check_fail(__FILE__, __LINE__, "no \"%s\" in:\n%s", expected[i], text);
}
