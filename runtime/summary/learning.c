/* What each kind of record teaches. */
#include "runtime/summary/learning.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "broker/results/explanation.h"
#include "policy/egress.h"
#include "policy/quantity.h"

#define INBOUND "(inbound)"
#define MAX_REQUEST_RULES 8192

void learning_init(struct learning *learning)
{
    *learning =
        (struct learning){.request_rules = BUFFER_INIT(MAX_REQUEST_RULES * sizeof(struct egress_rule))};
    for (size_t set = 0; set < LEARNED_SETS; set++)
        summary_section_init(&learning->sets[set]);
}

void learning_free(struct learning *learning)
{
    for (size_t set = 0; set < LEARNED_SETS; set++)
        summary_section_free(&learning->sets[set]);
    buffer_free(&learning->request_rules);
}

struct summary_entry *learning_find(const struct learning *learning, enum learned_set set, const char *text)
{
    return summary_find(&learning->sets[set], text);
}

static void learn(struct learning *learning, enum learned_set set, const char *text)
{
    struct summary_entry *entry = *text ? summary_entry(&learning->sets[set], text, &BUFFER_INIT(0)) : NULL;
    if (!entry)
        return;
    entry->count += entry->last_log != learning->logs;
    entry->last_log = learning->logs;
}

static const char *field(struct json record, const char *key)
{
    return json_string(json_member(record, key));
}

static bool is(struct json record, const char *key, const char *value)
{
    return !strcmp(field(record, key), value);
}

static void on_start(struct learning *learning, struct json record)
{
    json_for_each (mount, json_member(record, "mounts"), JSON_ARRAY)
        learn(learning, LEARNED_MOUNTS, json_string(mount));
    json_for_each (text, json_member(record, "allow_http"), JSON_ARRAY) {
        struct egress_rule rule;
        if (egress_rule_parse(json_string(text), &rule, &(struct error){0}))
            continue;
        rule.text = rule.glob = NULL;
        buffer_append(&learning->request_rules, &rule, sizeof(rule));
    }
}

static bool was_made(const struct learning *learning, const char *path)
{
    char above[PATH_MAX];
    /* A memfd has no path, and a log too full to tell may have made anything. */
    if (*path != '/' || learning_find(learning, LEARNED_WRITTEN, path) ||
        learning->sets[LEARNED_WRITTEN].left_out || learning->sets[LEARNED_MOVED].left_out)
        return true;
    snprintf(above, sizeof(above), "%s", path);
    for (char *slash; (slash = strrchr(above, '/')); *slash = '\0')
        if (learning_find(learning, LEARNED_MOVED, above))
            return true;
    return false;
}

static void on_exec(struct learning *learning, struct json record)
{
    const char *path = field(record, "path");
    if (!is(record, "result", "ok"))
        return;
    learn(learning, LEARNED_PROGRAMS, path);
    if (was_made(learning, path))
        learn(learning, LEARNED_MADE_PROGRAMS, path);
}

static void on_open(struct learning *learning, struct json record)
{
    if (is(record, "access", audit_action_name(AUDIT_RUN)))
        on_exec(learning, record);
    else if (is(record, "result", "ok") && strstr(field(record, "access"), "write"))
        learn(learning, LEARNED_WRITTEN, field(record, "path"));
}

static void on_change(struct learning *learning, struct json record)
{
    static const enum audit_action rewrites[] = {AUDIT_CREATE, AUDIT_LINK, AUDIT_TRUNCATE, AUDIT_SET_TIMES};
    if (!is(record, "result", "ok"))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(rewrites); i++)
        if (is(record, "operation", audit_action_name(rewrites[i])))
            learn(learning, LEARNED_WRITTEN, field(record, "path"));
    if (is(record, "operation", "exchange"))
        learn(learning, LEARNED_MOVED, field(record, "path"));
    if (is(record, "operation", "exchange") || is(record, "operation", "rename"))
        learn(learning, LEARNED_MOVED, field(record, "target"));
}

static void on_lookup(struct learning *learning, struct json record)
{
    if (is(record, "result", "ok"))
        learn(learning, LEARNED_RESOLVED, field(record, "name"));
}

/* Under --allow-http a connection gives a job nothing, even if it then made no request that was allowed. */
static void learn_endpoint(struct learning *learning, const char *endpoint, const struct egress_rule *address,
                           const char *name)
{
    const struct egress_destination destination = {{address->address, address->port}, name, .own = false};
    learn(learning, LEARNED_ENDPOINTS, endpoint);
    buffer_for_each (rule, &learning->request_rules, struct egress_rule)
        if (egress_rule_leads_to(rule, &destination))
            learn(learning, LEARNED_JUDGED, endpoint);
}

/* A connection that the peer refused was allowed, and a job may tell that from EACCES, or try until it works.
 */
static void on_connect(struct learning *learning, struct json record)
{
    const char *name = field(record, "name"), *address = field(record, "address");
    struct egress_rule rule;
    if (!strcmp(name, INBOUND) || egress_rule_parse(address, &rule, &(struct error){0}) || rule.glob ||
        rule.kind != EGRESS_ADDRESSES || rule.bits != 128)
        return;
    char endpoint[EGRESS_NAME_BYTES + 8], canonical[EGRESS_NAME_BYTES];
    if (!egress_name_parse(name, strlen(name), canonical)) {
        learn_endpoint(learning, address, &rule, NULL);
        return;
    }
    int length = snprintf(endpoint, sizeof(endpoint), "%s", canonical);
    if (rule.port)
        snprintf(endpoint + length, sizeof(endpoint) - (size_t)length, ":%u", rule.port);
    learn_endpoint(learning, endpoint, &rule, canonical);
    learn(learning, LEARNED_REACHED, canonical);
    if (egress_closed_range(&rule.address).what && !egress_is_placeholder(&rule.address) &&
        strcmp(canonical, "localhost") != 0)
        learn(learning, LEARNED_ADDRESSES, address);
}

static void on_disconnect(struct learning *learning, struct json record)
{
    learning->traffic += json_unsigned(json_member(record, "sent"), QUANTITY_MAX) +
                         json_unsigned(json_member(record, "received"), QUANTITY_MAX);
    learning->traffic = MIN(learning->traffic, QUANTITY_MAX);
}

static void on_request(struct learning *learning, struct json record)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    const char *method = field(record, "method"), *host = field(record, "host"),
               *path = field(record, "path");
    if (!*method || strpbrk(method, " ,*") || strpbrk(host, " /*") || *path != '/')
        return;
    buffer_printf(&text, "%s %s%s", method, host, path);
    learn(learning, LEARNED_REQUESTS, buffer_text(&text));
    learn(learning, LEARNED_JUDGED, host);
}

static void on_secret(struct learning *learning, struct json record)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    buffer_printf(&text, "%s@%s", field(record, "name"), field(record, "host"));
    /* A comma would start ",file=". */
    if (is(record, "operation", "use") && !strchr(buffer_text(&text), ','))
        learn(learning, LEARNED_SECRETS, buffer_text(&text));
}

static enum audit_rule find_rule(const char *name)
{
    for (enum audit_rule rule = AUDIT_NO_RULE; rule < AUDIT_RULES; rule++)
        if (!strcmp(name, audit_rule_name(rule)))
            return rule;
    return AUDIT_NO_RULE;
}

static void on_refusal(struct learning *learning, struct json record)
{
    struct counted_refusal refusal = {find_rule(field(record, "rule")), .count = 1};
    const char *subject = field(record, audit_subject_key(refusal.rule)), *detail = field(record, "detail");
    if (refusal.rule == AUDIT_DENY_PATH || refusal.rule == AUDIT_HIDE)
        learn(learning, refusal.rule == AUDIT_HIDE ? LEARNED_HIDDEN_PATHS : LEARNED_DENIED_PATHS, detail);
    if (refusal.rule == AUDIT_DENY_SYSCALL)
        learn(learning, LEARNED_DENIED_CALLS, subject);

    AUTO_BUFFER struct buffer line = BUFFER_INIT(8 * KIB);
    snprintf(refusal.subject, sizeof(refusal.subject), "%s", subject);
    snprintf(refusal.detail, sizeof(refusal.detail), "%s", detail);
    buffer_printf(&line, "%s %s", TEXT_SHOW(field(record, "operation")), TEXT_SHOW(subject));
    if (refusal.rule)
        explain_way_out(&line, &refusal, &(struct limit_source){0});
    learn(learning, LEARNED_REFUSALS, buffer_text(&line));
}

static void on_limit(struct learning *learning, struct json record)
{
    /* A step's own --timeout says nothing of the sandbox's. */
    enum audit_rule rule = find_rule(field(record, "rule"));
    learning->uses[rule].reached |= rule != AUDIT_TIMEOUT || !json_present(json_member(record, "step"));
}

static void note_use(struct learning *learning, enum audit_rule rule, uint64_t amount)
{
    learning->uses[rule].peak = MAX(learning->uses[rule].peak, amount);
    learning->uses[rule].logs++;
}

static void on_end(struct learning *learning, struct json record)
{
    static const struct {
        const char *key;
        enum audit_rule rule;
        enum quantity_kind kind;
    } figures[] = {
        {"wall_seconds", AUDIT_TIMEOUT, QUANTITY_DURATION},
        {"cpu_seconds", AUDIT_CPU_TIME, QUANTITY_DURATION},
        {"peak_memory_bytes", AUDIT_MEMORY, QUANTITY_SIZE},
        {"peak_tasks", AUDIT_PIDS, QUANTITY_COUNT},
        {"peak_disk_bytes", AUDIT_DISK, QUANTITY_SIZE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
        uint64_t amount;
        if (!quantity_parse(figures[i].kind, json_scalar(json_member(record, figures[i].key)), &amount,
                            &(struct error){0}))
            note_use(learning, figures[i].rule, amount);
    }
    note_use(learning, AUDIT_NET_QUOTA, learning->traffic);
}

static void observe(void *context, const char *event, struct json record)
{
    static const struct {
        const char *name;
        void (*learn)(struct learning *learning, struct json record);
    } events[] = {
        {"open", on_open},       {"change", on_change},         {"exec", on_exec},
        {"start", on_start},     {"lookup", on_lookup},         {"connect", on_connect},
        {"request", on_request}, {"disconnect", on_disconnect}, {"secret", on_secret},
        {"refusal", on_refusal}, {"limit", on_limit},           {"end", on_end},
    };
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        if (!strcmp(events[i].name, event))
            events[i].learn(context, record);
}

void learning_begin_log(struct learning *learning, struct summary *summary)
{
    for (enum learned_set set = LEARNED_WRITTEN; set < LEARNED_SETS; set++) {
        summary_section_free(&learning->sets[set]);
        summary_section_init(&learning->sets[set]);
    }
    learning->logs++;
    learning->traffic = 0;
    buffer_truncate(&learning->request_rules, 0);
    summary->observe = observe;
    summary->observer = learning;
}
