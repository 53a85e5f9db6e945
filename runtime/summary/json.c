/* The summary for a program. docs/audit.md describes it. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/summary/summary.h"

#define SUMMARY_JSON_VERSION 1

static const char *const topic_keys[SUMMARY_TOPICS] = {
    [SUMMARY_REFUSED] = "refused", [SUMMARY_LIMITS] = "limits",   [SUMMARY_READ_ONLY] = "read_only",
    [SUMMARY_RAN] = "ran",         [SUMMARY_WRITTEN] = "written", [SUMMARY_CONTACTED] = "contacted",
    [SUMMARY_READ] = "read",
};

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

static void put_operations(struct json_writer *writer, const struct summary_entry *entry)
{
    char note[sizeof(entry->note)], *rest = memcpy(note, entry->note, sizeof(note));
    json_open_array(writer, "operations");
    for (const char *operation; (operation = strsep(&rest, ","));)
        json_put_string(writer, NULL, operation + (*operation == ' '));
    json_close_array(writer);
}

static void put_entry(struct json_writer *writer, const struct summary_entry *entry, enum summary_topic topic)
{
    json_open_object(writer, NULL);
    const char *key = next_string(entry->text), *end = key + entry->details_size;
    for (; key < end && *key; key = next_string(next_string(key)))
        json_put_string(writer, key, next_string(key));
    if (topic == SUMMARY_RAN) {
        json_open_array(writer, "args");
        for (const char *argument = key + 1; argument < end; argument = next_string(argument))
            json_put_string(writer, NULL, argument);
        json_close_array(writer);
    }
    if (topic == SUMMARY_WRITTEN || topic == SUMMARY_READ || topic == SUMMARY_READ_ONLY)
        json_put_string(writer, "path", entry->text);
    if (topic == SUMMARY_WRITTEN)
        put_operations(writer, entry);
    else
        json_put_unsigned(writer, "count", entry->count);
    if (topic == SUMMARY_CONTACTED) {
        json_put_unsigned(writer, "sent", entry->sent);
        json_put_unsigned(writer, "received", entry->received);
    }
    json_close_object(writer);
}

static void put_warnings(struct json_writer *writer, const struct summary *summary)
{
    uint64_t left_out = 0;
    for (enum summary_topic topic = 0; topic < SUMMARY_TOPICS; topic++)
        left_out += summary->sections[topic].left_out;
    json_open_object(writer, "warnings");
    json_put_unsigned(writer, "missing", summary->missing);
    json_put_unsigned(writer, "out_of_order", summary->out_of_order);
    json_put_unsigned(writer, "damaged", summary->damaged);
    json_put_unsigned(writer, "unknown_version", summary->other_versions);
    json_put_unsigned(writer, "unknown_event", summary->unknown_events);
    json_put_unsigned(writer, "left_out", left_out);
    json_close_object(writer);
}

int summary_write_json(const struct summary *summary, struct json_writer *writer)
{
    json_open_object(writer, NULL);
    json_put_unsigned(writer, "version", SUMMARY_JSON_VERSION);
    json_put_unsigned(writer, "records", summary->records);
    if (*summary->started)
        json_put_string(writer, "started", summary->started);
    json_put_boolean(writer, "ended", summary->ended);
    if (summary->ended) {
        json_put_string(writer, "reason", summary->reason);
        json_put_unsigned(writer, "exit_code", summary->exit_code);
    }
    put_warnings(writer, summary);
    for (enum summary_topic topic = 0; topic < SUMMARY_TOPICS; topic++) {
        AUTO_FREE struct summary_row *rows = summary_sort(summary, topic);
        if (!rows)
            return -ENOMEM;
        json_open_array(writer, topic_keys[topic]);
        for (const struct summary_row *row = rows; row->entry; row++)
            put_entry(writer, row->entry, topic);
        json_close_array(writer);
    }
    json_close_object(writer);
    return 0;
}
