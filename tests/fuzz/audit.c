/*
 * A libFuzzer target for the way from a broken sentry to a person: the ring, the log's lines, the report and
 * the summary. An input is the ring's position and a series of steps, each of which appends a record, changes
 * a byte of the ring, or misstates how much has been written. The input is also read as a line of a log.
 */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "broker/audit/format.h"
#include "broker/results/report.h"
#include "oci/json.h"
#include "policy/policy.h"
#include "protocol/audit_ring.h"
#include "runtime/summary/learning.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void require_harmless(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        require(text[i] == '\n' || ((uint8_t)text[i] >= ' ' && text[i] != 0x7f));
    /* U+202E, which turns text around. */
    require(!memmem(text, size, (uint8_t[]){0xe2, 0x80, 0xae}, 3));
}

static void require_one_line_of_json(const struct buffer *line)
{
    struct json_document document;
    require(!line->failed && strchr(line->data, '\n') == line->data + line->size - 1);
    require_harmless(line->data, line->size);
    require(!json_parse(&document, line->data, line->size, &(struct error){0}));
    json_free(&document);
}

static void take_string(struct reader *input, char out[UINT8_MAX + 1])
{
    size_t size = reader_u8(input);
    reader_copy(input, out, MIN(size, input->size));
}

static void append_record(struct audit_ring *ring, struct reader *input)
{
    char subject[UINT8_MAX + 1] = "", detail[UINT8_MAX + 1] = "";
    struct audit_record record = {.subject = subject, .detail = detail};
    record.event = reader_u8(input) % AUDIT_EVENTS;
    record.action = reader_u8(input) % AUDIT_ACTIONS;
    record.rule =
        record.event == AUDIT_REFUSAL || record.event == AUDIT_LIMIT ? reader_u8(input) % AUDIT_RULES : 0;
    record.error = reader_u8(input) / 4;
    record.detail_size = reader_u8(input);
    take_string(input, subject);
    take_string(input, detail);
    audit_ring_append(&(struct audit_channel){ring, .doorbell = -1}, &record);
}

static void fill(struct audit_ring *ring, struct reader input)
{
    uint32_t excess = 0;
    /* With a full ring it would wait for ever. */
    while (input.size && ring->written - ring->taken < AUDIT_RING_BYTES / 2) {
        uint8_t step = reader_u8(&input) % 4;
        if (step == 3) {
            excess = reader_be32(&input);
        } else if (step == 2) {
            uint32_t position = ring->written - reader_u8(&input);
            ring->bytes[position % AUDIT_RING_BYTES] = (char)reader_u8(&input);
        } else {
            append_record(ring, &input);
        }
    }
    ring->written += excess;
}

static void drain(struct reader input, struct summary *summary, struct audit_counters *counters)
{
    static struct audit_ring ring;
    static struct audit_reader reader = {.ring = &ring};
    memset(ring.bytes, 0, sizeof(ring.bytes));
    ring.written = ring.taken = reader.taken = -(uint32_t)reader_u8(&input);
    fill(&ring, input);

    struct audit_record record;
    audit_reader_begin(&reader);
    for (uint64_t sequence = 0; sequence < 256 && audit_reader_next(&reader, &record) > 0; sequence++) {
        AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
        audit_format(&line, sequence, &record);
        require_one_line_of_json(&line);
        summary_add_line(summary, line.data, line.size);
        audit_counters_add(counters, &record);
    }
    require(!summary->damaged && !summary->missing && !summary->ended);
}

/* Whatever a log says, what is learned from it is a policy that can be read. */
static void learn(const uint8_t *data, size_t size)
{
    CLEANUP(learning_free) struct learning learning;
    CLEANUP(summary_free) struct summary summary;
    learning_init(&learning);
    summary_init(&summary);
    learning_begin_log(&learning, &summary);
    for (const uint8_t *end; size; size -= (size_t)(end - data), data = end) {
        end = memchr(data, '\n', size);
        end = end ? end + 1 : data + size;
        summary_add_line(&summary, (const char *)data, (size_t)(end - data));
    }
    struct error error;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB), notes = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&text, true);
    int err = learning_write_policy(&learning, &writer, &notes, &error);
    require(!json_writer_finish(&writer));
    require_harmless(buffer_text(&notes), notes.size);
    CLEANUP(policy_free) struct policy policy = {0};
    require(err || !policy_parse(&policy, text.data, text.size, "/", POLICY_FOR_JOB, &error));
}

static void run(const uint8_t *data, size_t size)
{
    static struct audit_counters counters;
    memset(&counters, 0, sizeof(counters));
    CLEANUP(summary_free) struct summary summary;
    summary_init(&summary);
    drain(READER_INIT(data, size), &summary, &counters);
    summary_add_line(&summary, (const char *)data, size);

    AUTO_BUFFER struct buffer report = BUFFER_INIT(MIB);
    report_format(&report, &(struct report){"exit", counters.latest.subject, .counters = &counters});
    require_one_line_of_json(&report);

    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    summary_print(&summary, size % 2, out);
    fclose(out);
    require_harmless(text, length);
    free(text);

    AUTO_BUFFER struct buffer json = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&json, false);
    require(!summary_write_json(&summary, &writer) && !json_writer_finish(&writer));
    require_one_line_of_json(&json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run(data, size);
    learn(data, size);
    require(!memory_in_use());
    return 0;
}
