/*
 * A libFuzzer target for the way from a broken sentry to a person: the ring, the log's lines, the report and
 * the summary. An input is the ring's position, how far the sentry overstates what it wrote, and the ring's
 * bytes. Those are also read as a line of a log.
 */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "oci/json.h"
#include "policy/audit_format.h"
#include "policy/audit_ring.h"
#include "runtime/broker/report.h"
#include "runtime/summary/summary.h"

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

static void drain(struct reader input, struct summary *summary, struct tally *tally)
{
    static struct audit_ring ring;
    static struct audit_reader reader = {.ring = &ring};
    reader.taken = reader_be32(&input);
    uint32_t excess = reader_u8(&input) & 1 ? reader_be32(&input) : 0;
    for (size_t i = 0; i < input.size; i++)
        ring.bytes[(reader.taken + i) % AUDIT_RING_BYTES] = (char)input.data[i];
    ring.written = reader.taken + input.size + excess;

    struct audit_record record;
    audit_reader_begin(&reader);
    for (uint64_t sequence = 0; sequence < 256 && audit_reader_next(&reader, &record) > 0; sequence++) {
        AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
        audit_format(&line, sequence, &record);
        require_one_line_of_json(&line);
        summary_add_line(summary, line.data, line.size);
        tally_add(tally, &record);
    }
    require(!summary->damaged && !summary->missing && !summary->ended);
}

static void run(const uint8_t *data, size_t size)
{
    static struct tally tally;
    memset(&tally, 0, sizeof(tally));
    CLEANUP(summary_free) struct summary summary;
    summary_init(&summary);
    drain(READER_INIT(data, size), &summary, &tally);
    summary_add_line(&summary, (const char *)data, size);

    AUTO_BUFFER struct buffer report = BUFFER_INIT(MIB);
    report_format(&report, &(struct report){"exit", tally.latest.subject, .tally = &tally});
    require_one_line_of_json(&report);

    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    summary_print(&summary, size % 2, out);
    fclose(out);
    require_harmless(text, length);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run(data, size);
    require(!memory_in_use());
    return 0;
}
