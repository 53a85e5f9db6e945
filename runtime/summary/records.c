/* What each kind of record adds to a summary. */
#include <string.h>

#include "base/text.h"
#include "oci/json.h"
#include "protocol/audit_record.h"
#include "runtime/summary/summary.h"

#define MAX_TEXT_BYTES (8 * MIB)

struct digest {
    struct summary *summary;
    struct json record;
    struct buffer text, details; /* of the entry that the record is for */
};

static const char *field(const struct digest *digest, const char *key)
{
    return json_string(json_member(digest->record, key));
}

static uint64_t number(const struct digest *digest, const char *key)
{
    return json_unsigned(json_member(digest->record, key), INT64_MAX);
}

static bool is(const struct digest *digest, const char *key, const char *value)
{
    return !strcmp(field(digest, key), value);
}

/* Adds nothing for an empty value. */
static void add(struct digest *digest, const char *before, const char *value, const char *after)
{
    if (!*value)
        return;
    buffer_printf(&digest->text, "%s", before);
    text_append_again(&digest->text, value, strlen(value));
    buffer_printf(&digest->text, "%s", after);
}

static void append_string(struct buffer *out, const char *value)
{
    text_append_again(out, value, strlen(value));
    buffer_append(out, "", 1);
}

/* Gives the entry those of the members `keys`, which end with NULL, that the record has. */
static void keep_members(struct digest *digest, const char *const *keys)
{
    for (; *keys; keys++) {
        if (*field(digest, *keys)) {
            append_string(&digest->details, *keys);
            append_string(&digest->details, field(digest, *keys));
        }
    }
    append_string(&digest->details, "");
}

/* Ends the text, and gives its entry. NULL if the record is damaged or there is no room. */
static struct summary_entry *take_entry(struct digest *digest, enum summary_topic topic)
{
    struct summary_entry *entry =
        json_result(digest->record.document) || !digest->text.size
            ? NULL
            : summary_entry(&digest->summary->sections[topic], digest->text.data, &digest->details);
    buffer_truncate(&digest->text, 0);
    return entry;
}

static void count(struct digest *digest, enum summary_topic topic)
{
    struct summary_entry *entry = take_entry(digest, topic);
    if (entry)
        entry->count++;
}

static void copy_field(struct digest *digest, const char *key, char *out, size_t size)
{
    snprintf(out, size, "%s", TEXT_SHOW(field(digest, key)));
}

static void on_start(struct digest *digest)
{
    copy_field(digest, "time", digest->summary->started, sizeof(digest->summary->started));
    struct buffer *mounts = &digest->summary->mounts;
    json_for_each (mount, json_member(digest->record, "mounts"), JSON_ARRAY) {
        size_t before = mounts->size;
        append_string(mounts, json_string(mount));
        if (mounts->failed)
            buffer_truncate(mounts, before);
    }
}

static void on_end(struct digest *digest)
{
    struct summary *summary = digest->summary;
    copy_field(digest, "reason", summary->reason, sizeof(summary->reason));
    summary->exit_code = number(digest, "exit_code");
    summary->ended = !json_result(digest->record.document);
}

/* The first argument is the guest's to choose, so it is shown beside the path unless the two agree. */
static void on_exec(struct digest *digest)
{
    if (!is(digest, "result", "ok"))
        return;
    const char *path = field(digest, "path");
    bool first = true;
    add(digest, "", path, "");
    keep_members(digest, (const char *[]){"path", NULL});
    json_for_each (item, json_member(digest->record, "args"), JSON_ARRAY) {
        const char *argument = json_string(item);
        append_string(&digest->details, argument);
        if (first && strcmp(basename(argument), basename(path)) != 0)
            add(digest, " (as ", argument, ")");
        else if (!first && (!*argument || strchr(argument, ' ')))
            add(digest, " '", *argument ? argument : "'", *argument ? "'" : "");
        else if (!first)
            add(digest, " ", argument, "");
        first = false;
    }
    count(digest, SUMMARY_RAN);
}

/* "link" is also the end of "unlink". */
static bool is_noted(const char *note, const char *how)
{
    for (const char *at = note; *how && (at = strstr(at, how)); at++)
        if (at == note || at[-1] == ' ')
            return true;
    return !*how;
}

static void note_written(struct digest *digest, const char *path, const char *how)
{
    add(digest, "", path, "");
    struct summary_entry *entry = take_entry(digest, SUMMARY_WRITTEN);
    if (!entry)
        return;
    entry->count = 1;
    size_t used = strlen(entry->note);
    how = TEXT_SHOW(how);
    if (!is_noted(entry->note, how))
        snprintf(entry->note + used, sizeof(entry->note) - used, "%s%s", used ? ", " : "", how);
}

static bool has_succeeded(struct digest *digest)
{
    if (is(digest, "result", "EROFS")) {
        add(digest, "", field(digest, "path"), "");
        count(digest, SUMMARY_READ_ONLY);
    }
    return is(digest, "result", "ok");
}

static void on_open(struct digest *digest)
{
    const char *path = field(digest, "path");
    if (!has_succeeded(digest) || is(digest, "access", "locate") || !strcmp(path, "/dev/null") ||
        *path != '/')
        return;
    if (strstr(field(digest, "access"), "write"))
        note_written(digest, path, "write");
    if (!is(digest, "access", "write")) {
        add(digest, "", path, is(digest, "access", "list") && path[1] ? "/" : "");
        count(digest, SUMMARY_READ);
    }
}

static void on_change(struct digest *digest)
{
    if (!has_succeeded(digest))
        return;
    bool renamed = is(digest, "operation", "rename");
    note_written(digest, field(digest, "path"), renamed ? "moved away" : field(digest, "operation"));
    if (renamed || is(digest, "operation", "exchange"))
        note_written(digest, field(digest, "target"), renamed ? "moved here" : "exchange");
}

static void on_refusal(struct digest *digest)
{
    bool is_lookup = is(digest, "operation", audit_action_name(AUDIT_LOCATE));
    keep_members(digest, (const char *[]){"rule", "operation", "path", "subject", "detail", NULL});
    add(digest, "", is_lookup ? audit_action_phrase(AUDIT_LOCATE) : field(digest, "operation"), " ");
    add(digest, "", field(digest, "path"), "");
    add(digest, "", field(digest, "subject"), "");
    add(digest, "  (--", field(digest, "rule"), "");
    add(digest, ": ", field(digest, "detail"), "");
    add(digest, "", ")", "");
    count(digest, SUMMARY_REFUSED);
}

static void on_limit(struct digest *digest)
{
    keep_members(digest, (const char *[]){"rule", "detail", NULL});
    add(digest, "--", field(digest, "rule"), "");
    add(digest, ": ", field(digest, "detail"), "");
    count(digest, SUMMARY_LIMITS);
}

static void on_network(struct digest *digest)
{
    bool lookup = is(digest, "event", "lookup"), end = is(digest, "event", "disconnect");
    keep_members(digest, (const char *[]){"protocol", "name", "address", "result", NULL});
    add(digest, "", lookup ? "lookup" : field(digest, "protocol"), "");
    add(digest, " ", field(digest, "name"), "");
    add(digest, " ", field(digest, "address"), "");
    if (!is(digest, "result", "ok"))
        add(digest, "  (", field(digest, "result"), ")");
    uint64_t sent = number(digest, "sent"), received = number(digest, "received");
    struct summary_entry *entry = take_entry(digest, SUMMARY_CONTACTED);
    if (!entry)
        return;
    entry->count += !end;
    entry->sent += sent;
    entry->received += received;
}

static void on_request(struct digest *digest)
{
    keep_members(digest, (const char *[]){"method", "host", "path", NULL});
    add(digest, "", field(digest, "method"), " ");
    add(digest, "", field(digest, "host"), "");
    add(digest, "", field(digest, "path"), "");
    uint64_t sent = number(digest, "sent"), received = number(digest, "received");
    struct summary_entry *entry = take_entry(digest, SUMMARY_CONTACTED);
    if (!entry)
        return;
    entry->count++;
    entry->sent += sent;
    entry->received += received;
}

static void on_secret(struct digest *digest)
{
    keep_members(digest, (const char *[]){"operation", "name", "host", NULL});
    add(digest, "secret ", field(digest, "name"), is(digest, "operation", "use") ? "" : " rotated");
    add(digest, " sent to ", field(digest, "host"), "");
    count(digest, SUMMARY_CONTACTED);
}

static void on_update(struct digest *digest)
{
    keep_members(digest, (const char *[]){"operation", "rule", "subject", NULL});
    add(digest, "--", field(digest, "rule"), " ");
    add(digest, "", field(digest, "subject"), is(digest, "operation", "add") ? " was added" : " was removed");
    count(digest, SUMMARY_CONTACTED);
}

/* Snapshots and rollbacks are the owner's doing, and the summary has no list for them. */
static void on_snapshot(struct digest *digest)
{
}

static void follow_sequence(struct summary *summary, uint64_t sequence)
{
    if (sequence < summary->next_sequence)
        summary->out_of_order++;
    else
        summary->missing += sequence - summary->next_sequence;
    summary->next_sequence = sequence + 1;
    summary->records++;
}

static void digest_event(struct digest *digest, const char *event)
{
    static const struct {
        const char *name;
        void (*digest)(struct digest *digest);
    } events[] = {
        {"open", on_open},       {"change", on_change},      {"exec", on_exec},       {"refusal", on_refusal},
        {"limit", on_limit},     {"lookup", on_network},     {"start", on_start},     {"end", on_end},
        {"connect", on_network}, {"disconnect", on_network}, {"request", on_request}, {"secret", on_secret},
        {"update", on_update},   {"snapshot", on_snapshot},
    };
    digest->summary->ended = false;
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        if (!strcmp(events[i].name, event)) {
            events[i].digest(digest);
            return;
        }
    }
    digest->summary->unknown_events++;
}

static void digest_record(struct summary *summary, struct json record)
{
    uint64_t version = json_unsigned(json_require(json_member(record, "version")), INT64_MAX);
    if (version != AUDIT_VERSION) {
        summary->other_versions += !json_result(record.document);
        return;
    }
    uint64_t sequence = json_unsigned(json_require(json_member(record, "seq")), INT64_MAX);
    const char *event = json_string(json_require(json_member(record, "event")));
    if (json_result(record.document))
        return;
    struct digest digest = {summary, record, BUFFER_INIT(MAX_TEXT_BYTES), BUFFER_INIT(MAX_TEXT_BYTES)};
    if (summary->observe)
        summary->observe(summary->observer, event, record);
    else
        digest_event(&digest, event);
    buffer_free(&digest.text);
    buffer_free(&digest.details);
    if (!json_result(record.document))
        follow_sequence(summary, sequence);
}

void summary_add_line(struct summary *summary, const char *line, size_t size)
{
    struct json_document document;
    struct error error;
    int err = json_parse(&document, line, size, &error);
    if (!err)
        digest_record(summary, json_root(&document));
    summary->damaged += err || json_result(&document);
    json_free(&document);
}
