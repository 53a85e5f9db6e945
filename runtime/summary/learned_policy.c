/* The policy file that follows from what has been learned. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/input_file.h"
#include "policy/policy_rules.h"
#include "protocol/program_place.h"
#include "runtime/summary/learning.h"

#define MAX_LISTED_REFUSALS 100
/* A name that was only looked up needs a rule too. Nothing listens on the port of discard(8). */
#define UNUSED_PORT ":9"
#define MIN_RANDOM_NAME 8

struct draft {
    const struct learning *learning;
    struct json_writer *writer;
    struct buffer *notes;
    struct summary_section values; /* of the list that is being collected */
    bool failed;
};

static void add_value(struct draft *draft, const char *value)
{
    summary_entry(&draft->values, value, &BUFFER_INIT(0));
}

static void add_set(struct draft *draft, enum learned_set set)
{
    list_for_each (entry, &draft->learning->sets[set].entries, struct summary_entry, link)
        add_value(draft, entry->text);
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_valid_value(const char *name, const char *value)
{
    CLEANUP(policy_free) struct policy trial = {0};
    return !policy_set_option(&trial, name, value, &(struct error){0});
}

/* Writes the values, sorted, as the list of that rule. An empty allow-list allows nothing, so it counts too.
 */
static void write_list(struct draft *draft, const char *name, bool even_if_empty)
{
    AUTO_FREE const char **items = memory_array(draft->values.entry_count, sizeof(*items));
    size_t count = 0;
    draft->failed |= !items || draft->values.left_out;
    list_for_each (entry, &draft->values.entries, struct summary_entry, link) {
        if (!is_valid_value(name, entry->text))
            buffer_printf(draft->notes, "csbx: left out of %s, since no rule can name it: %s\n", name,
                          TEXT_SHOW(entry->text));
        else if (items)
            items[count++] = entry->text;
    }
    if (count)
        qsort((void *)items, count, sizeof(*items), compare_texts);
    if (count || even_if_empty)
        json_put_strings(draft->writer, name, items, count);
    summary_section_free(&draft->values);
    summary_section_init(&draft->values);
}

static void write_network(struct draft *draft)
{
    const struct learning *learning = draft->learning;
    list_for_each (endpoint, &learning->sets[LEARNED_ENDPOINTS].entries, struct summary_entry, link)
        if (!learning_knows_requests(learning, endpoint->text))
            add_value(draft, endpoint->text);
    list_for_each (name, &learning->sets[LEARNED_RESOLVED].entries, struct summary_entry, link) {
        char rule[KIB];
        snprintf(rule, sizeof(rule), "%.300s" UNUSED_PORT, name->text);
        if (!learning_find(learning, LEARNED_REACHED, name->text) && !strpbrk(name->text, "*/"))
            add_value(draft, rule);
    }
    add_set(draft, LEARNED_ADDRESSES);
    write_list(draft, "allow-net", true);
    learning_cover_requests(learning, &draft->values);
    write_list(draft, "allow-http", false);
    add_set(draft, LEARNED_SECRETS);
    write_list(draft, "secret", false);
}

/* As mktemp and its kin make them. */
static bool looks_random(const char *name, size_t length)
{
    bool is_word = strncmp(name, "tmp", 3) != 0 && strncmp(name, "pip-", 4) != 0;
    for (size_t i = 0; i < length; i++)
        is_word &= !isdigit((unsigned char)name[i]) && !isupper((unsigned char)name[i]);
    return length >= MIN_RANDOM_NAME && !is_word;
}

static bool is_in_mount(const struct learning *learning, const char *path)
{
    list_for_each (mount, &learning->sets[LEARNED_MOUNTS].entries, struct summary_entry, link)
        if (path_within(path, mount->text))
            return true;
    return false;
}

/* `path` is text as in the log. A byte that is escaped there, or special in a pattern, becomes "?". */
static void append_place(const struct learning *learning, struct buffer *out, const char *path)
{
    buffer_printf(out, PROGRAM_PLACE_PREFIX);
    const char *inside = path_within(path, "/tmp") ?: path_within(path, "/var/tmp");
    size_t length = inside && *inside ? strcspn(inside + 1, "/") : 0;
    if (length && looks_random(inside + 1, length) && !is_in_mount(learning, path)) {
        buffer_printf(out, "%.*s/*", (int)(inside - path), path);
        path = inside + 1 + length;
    }
    for (; *path; path++) {
        buffer_append(out, strchr("\\*[]{},$", *path) ? "?" : path, 1);
        if (*path == '\\')
            path += strnlen(path + 1, path[1] == 'x' ? 3 : 1);
    }
}

/* A plain rule for a file that some job does not have would keep that job from starting. */
static bool is_in_every_job(const struct learning *learning, const char *path)
{
    list_for_each (mount, &learning->sets[LEARNED_MOUNTS].entries, struct summary_entry, link)
        if (mount->count < learning->logs && path_within(path, mount->text))
            return learning_find(learning, LEARNED_PROGRAMS, path)->count == learning->logs;
    return true;
}

static void write_programs(struct draft *draft)
{
    const struct learning *learning = draft->learning;
    const struct list *programs = &learning->sets[LEARNED_PROGRAMS].entries;
    list_for_each (program, programs, struct summary_entry, link) {
        if (*program->text == '/')
            continue;
        buffer_printf(draft->notes,
                      "csbx: the policy has no allow-exec, since a job ran %s, which has no path\n",
                      TEXT_SHOW(program->text));
        return;
    }
    list_for_each (program, programs, struct summary_entry, link) {
        const char *path = program->text;
        AUTO_BUFFER struct buffer place = BUFFER_INIT(MIB);
        if (learning_find(learning, LEARNED_MADE_PROGRAMS, path) || strchr(path, '\\') ||
            !is_in_every_job(learning, path))
            append_place(learning, &place, path);
        add_value(draft, place.size ? place.data : path);
    }
    write_list(draft, "allow-exec", true);
}

static void write_denials(struct draft *draft)
{
    add_set(draft, LEARNED_DENIED_PATHS);
    write_list(draft, "deny-path", false);
    add_set(draft, LEARNED_HIDDEN_PATHS);
    write_list(draft, "hide", false);
    add_set(draft, LEARNED_DENIED_CALLS);
    write_list(draft, "deny-syscall", false);
}

/* Times vary more with the machine's load than sizes do, and so get more headroom. */
static const struct {
    enum audit_rule rule;
    enum quantity_kind kind;
    uint64_t factor, minimum, unit;
} ceilings[] = {
    {AUDIT_TIMEOUT, QUANTITY_DURATION, 4, 60 * SECOND, 10 * SECOND},
    {AUDIT_CPU_TIME, QUANTITY_DURATION, 4, 30 * SECOND, 10 * SECOND},
    {AUDIT_MEMORY, QUANTITY_SIZE, 2, 128 * MIB, 32 * MIB},
    {AUDIT_PIDS, QUANTITY_COUNT, 2, 64, 16},
    {AUDIT_DISK, QUANTITY_SIZE, 2, 64 * MIB, 32 * MIB},
    {AUDIT_NET_QUOTA, QUANTITY_SIZE, 2, 16 * MIB, 16 * MIB},
};

/* What a job did not get, because it ran into the ceiling, counts as refused. */
static void write_ceilings(struct draft *draft)
{
    for (size_t i = 0; i < ARRAY_SIZE(ceilings); i++) {
        const char *name = audit_rule_name(ceilings[i].rule);
        const struct learned_use *use = &draft->learning->uses[ceilings[i].rule];
        const struct policy_rule *rule = policy_rule_find(name, POLICY_FOR_JOB, &(struct error){0});
        if (use->logs < draft->learning->logs) {
            buffer_printf(draft->notes,
                          "csbx: the policy has no %s, since a log does not say what was used\n", name);
            continue;
        }
        uint64_t unit = ceilings[i].unit, value = use->peak;
        if (use->reached)
            buffer_printf(draft->notes, "csbx: a job ran into --%s, so the policy gives that no headroom\n",
                          name);
        else
            value = MAX((value * ceilings[i].factor + unit - 1) / unit * unit, ceilings[i].minimum);
        value = MIN(MAX(value, rule->minimum), rule->maximum);
        json_put_string(draft->writer, name, quantity_format(ceilings[i].kind, value).text);
    }
}

static void note_refusals(struct draft *draft)
{
    const struct summary_section *refusals = &draft->learning->sets[LEARNED_REFUSALS];
    size_t listed = 0;
    list_for_each (refusal, &refusals->entries, struct summary_entry, link)
        if (listed++ < MAX_LISTED_REFUSALS)
            buffer_printf(draft->notes, "csbx: refused, and not in the policy: %s\n", refusal->text);
    if (listed > MAX_LISTED_REFUSALS)
        buffer_printf(draft->notes, "csbx: and %zu more refusals; csbx audit --all LOG lists them\n",
                      listed - MAX_LISTED_REFUSALS);
}

int learning_write_policy(const struct learning *learning, struct json_writer *writer, struct buffer *notes,
                          struct error *error)
{
    struct draft draft = {learning, writer, notes, .failed = false};
    summary_section_init(&draft.values);
    for (enum learned_set set = 0; set < LEARNED_REFUSALS; set++)
        draft.failed |= learning->sets[set].left_out != 0;
    note_refusals(&draft);
    json_open_object(writer, NULL);
    json_put_unsigned(writer, "version", POLICY_VERSION);
    write_network(&draft);
    write_programs(&draft);
    write_denials(&draft);
    write_ceilings(&draft);
    json_close_object(writer);
    summary_section_free(&draft.values);
    if (draft.failed || writer->out->size > INPUT_FILE_MAX_BYTES)
        return error_set(error, E2BIG,
                         "the logs name more hosts, paths or programs than a policy file can hold");
    return 0;
}
