#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/summary/summary.h"

#define MAX_LINES 10
#define MAX_COLUMNS 140

static const char *const headings[SUMMARY_TOPICS] = {
    [SUMMARY_REFUSED] = "Refused",
    [SUMMARY_LIMITS] = "Limits reached",
    [SUMMARY_READ_ONLY] = "Could not write (read-only)",
    [SUMMARY_RAN] = "Ran",
    [SUMMARY_WRITTEN] = "Written",
    [SUMMARY_CONTACTED] = "Contacted",
    [SUMMARY_READ] = "Read",
};

/* Any program reads much in these, so they get a line each. */
static const char *const system_directories[] = {"/usr/",  "/lib/",  "/lib64/", "/bin/",
                                                 "/sbin/", "/proc/", "/sys/"};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_entry(const struct summary_entry *entry, bool all, FILE *out)
{
    size_t whole = strlen(entry->text), length = all ? whole : MIN(whole, MAX_COLUMNS);
    while ((entry->text[length] & 0xc0) == 0x80)
        length--;
    if (entry->count > 1)
        fprintf(out, "%7" PRIu64 "x ", entry->count);
    else
        fprintf(out, "%9s", "");
    fprintf(out, "%.*s%s", (int)length, entry->text, length < whole ? "..." : "");
    if (*entry->note)
        fprintf(out, "  (%s)", entry->note);
    if (entry->sent || entry->received)
        fprintf(out, "  (%" PRIu64 " bytes sent, %" PRIu64 " received)", entry->sent, entry->received);
    fprintf(out, "\n");
}

static bool count_as_system_file(const struct summary_entry *entry, size_t *counts)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
        if (!strncmp(entry->text, system_directories[i], strlen(system_directories[i])))
            return ++counts[i];
    return false;
}

static void print_section(const struct summary *summary, enum summary_topic topic, bool all, FILE *out)
{
    const struct summary_section *section = &summary->sections[topic];
    size_t count = 0, in_system[ARRAY_SIZE(system_directories)] = {0};
    AUTO_FREE struct summary_row *rows = summary_sort(summary, topic);
    fprintf(out, "\n%s:%s\n", headings[topic], section->entry_count ? "" : " nothing");
    if (!rows) {
        fprintf(out, "%9s(out of memory)\n", "");
        return;
    }
    for (const struct summary_row *row = rows; row->entry; row++)
        if (all || topic != SUMMARY_READ || !count_as_system_file(row->entry, in_system))
            rows[count++] = *row;

    size_t shown = all ? count : MIN(count, MAX_LINES);
    for (size_t i = 0; i < shown; i++)
        print_entry(rows[i].entry, all, out);
    if (shown < count)
        fprintf(out, "%9sand %zu more, which --all shows\n", "", count - shown);
    for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
        if (in_system[i])
            fprintf(out, "%9s%zu path%s in %s\n", "", in_system[i], plural(in_system[i]),
                    system_directories[i]);
    if (section->left_out)
        fprintf(out, "%9sand %" PRIu64 " records that were too many to list\n", "", section->left_out);
}

static void warn(FILE *out, uint64_t count, const char *noun, const char *what)
{
    if (count)
        fprintf(out, "Warning: %" PRIu64 " %s%s %s.\n", count, noun, plural(count), what);
}

void summary_print(const struct summary *summary, bool all, FILE *out)
{
    fprintf(out, "%" PRIu64 " record%s", summary->records, plural(summary->records));
    if (*summary->started)
        fprintf(out, " from %s", summary->started);
    if (summary->ended)
        fprintf(out, ". The job ended with status %" PRIu64 " (%s).\n", summary->exit_code, summary->reason);
    else
        fprintf(
            out,
            ".\nWarning: the log is cut short. The job is still running, or its last records are lost.\n");
    warn(out, summary->missing, "record", "missing");
    warn(out, summary->out_of_order, "record", "out of order");
    warn(out, summary->damaged, "damaged line", "skipped");
    warn(out, summary->other_versions, "record", "of an unknown version skipped");
    warn(out, summary->unknown_events, "record", "of an unknown kind skipped");

    for (enum summary_topic topic = 0; topic < SUMMARY_TOPICS; topic++)
        if (summary->sections[topic].entry_count || (topic != SUMMARY_LIMITS && topic != SUMMARY_READ_ONLY))
            print_section(summary, topic, all, out);
}
