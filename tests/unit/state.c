#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/timestamp.h"
#include "runtime/container/state.h"
#include "runtime/container/state_record.h"
#include "tests/check.h"

/* As the first csbx with this format wrote it. Containers outlast upgrades, so it must stay readable. */
static const char version_1[] =
    "{\"version\": 1, \"phase\": \"running\", \"paused\": true, \"transient\": false,"
    " \"created\": 1700000000123456789, \"bundle\": \"/srv/b\\u00e9\","
    " \"creator\": {\"pid\": 41, \"startTime\": 5000000000},"
    " \"broker\": {\"pid\": 43, \"startTime\": 5000000001}}";

static void check_fixture(const char *text)
{
    struct state_record record;
    struct error error;
    CHECK_EQ(state_record_decode(text, strlen(text), &record, &error), 0);
    CHECK(record.phase == CONTAINER_RUNNING && record.paused && !record.transient);
    CHECK_EQ(record.created, 1700000000123456789);
    CHECK_STR(record.bundle, "/srv/bé");
    CHECK(record.creator.pid == 41 && record.creator.started == 5000000000);
    CHECK(record.broker.pid == 43 && record.broker.started == 5000000001);
}

TEST(a_record_of_version_1_is_read_and_written_again)
{
    check_fixture(version_1);
    struct state_record record;
    state_record_decode(version_1, strlen(version_1), &record, &(struct error){0});
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    state_record_encode(&record, &text);
    check_fixture(buffer_text(&text));
}

static void check_refused(const char *old, const char *new, const char *complaint)
{
    char text[sizeof(version_1) + 64];
    const char *place = strstr(version_1, old);
    snprintf(text, sizeof(text), "%.*s%s%s", (int)(place - version_1), version_1, new, place + strlen(old));
    struct state_record record = {0};
    struct error error;
    CHECK(state_record_decode(text, strlen(text), &record, &error) < 0);
    CHECK_STR(strstr(error.text, complaint) ? complaint : error.text, complaint);
    CHECK_EQ(record.broker.pid, 0);
}

TEST(a_damaged_record_is_refused_as_a_whole)
{
    check_refused("1,", "2,", "version 2");
    check_refused("\"version\"", "\"other\"", "version");
    check_refused("running", "stopped", "phase");
    check_refused("43", "-1", "broker.pid");
    check_refused("43", "4294967339", "broker.pid");
    check_refused("/srv", "srv", "bundle");
    check_refused("17000", "-17000", "created");
    struct state_record record;
    for (size_t size = 0; size < strlen(version_1); size++)
        CHECK(state_record_decode(version_1, size, &record, &(struct error){0}) < 0);
}

TEST(the_status_follows_the_processes)
{
    pid_t child = (pid_t)CHECK_OK(fork());
    if (!child)
        _exit(pause());
    struct state_record record = {CONTAINER_CREATING, .creator = host_process_find(getpid())};
    CHECK_EQ(state_record_status(&record), CONTAINER_CREATING);
    record.phase = CONTAINER_CREATED;
    CHECK_EQ(state_record_status(&record), CONTAINER_STOPPED);
    record.broker = host_process_find(child);
    CHECK_EQ(state_record_status(&record), CONTAINER_CREATED);
    record.paused = true;
    CHECK_EQ(state_record_status(&record), CONTAINER_PAUSED);
    record.broker.started++;
    CHECK_EQ(state_record_status(&record), CONTAINER_STOPPED);
    record.broker.started--;

    /* Not yet reaped, as when an engine's monitor is slow. */
    kill(child, SIGKILL);
    CHECK_OK(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT));
    CHECK_EQ(state_record_status(&record), CONTAINER_STOPPED);
}

TEST(removing_a_state_directory_spares_files_that_are_not_its_own)
{
    struct state state, rival;
    struct error error;
    CHECK_EQ(state_open(&state, "root", "id", true, &error), 0);
    CHECK_EQ(state_open(&rival, "root", "id", false, &error), 0);
    CHECK_EQ(state_lock(&state, 0), 0);
    CHECK_EQ(state_lock(&rival, 0), -EWOULDBLOCK);
    CHECK_EQ(state_write(&state, STATE_RECORD, &BUFFER_INIT(0), &error), 0);
    CHECK_EQ(state_write(&state, "config.json", &BUFFER_INIT(0), &error), 0);
    CHECK_EQ(state_remove(&state, &error), -ENOTEMPTY);
    CHECK_OK(unlink("root/id/config.json"));
    CHECK_EQ(state_remove(&state, &error), 0);
    state_close(&state);
    CHECK_EQ(state_lock(&rival, 0), -ENOENT);
}

TEST(timestamps_agree_with_the_c_library)
{
    for (time_t time = 0; time < INT64_MAX / SECOND; time += 1000003) {
        char expected[32];
        strftime(expected, sizeof(expected), "%FT%TZ", gmtime(&time));
        CHECK_STR(timestamp_format(time * SECOND, false).text, expected);
    }
    CHECK_STR(timestamp_format(951782400 * SECOND + 5, true).text, "2000-02-29T00:00:00.000000005Z");
}
