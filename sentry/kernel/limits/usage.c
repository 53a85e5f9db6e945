#include "sentry/kernel/limits/usage.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"

#define MAX_TEXT_BYTES (64 * KIB)

struct meter_text {
    char text[8 * KIB];
};

static bool read_meter(enum resource_meter meter, struct meter_text *out)
{
    int fd = resource_limits_meter(meter);
    ssize_t size = fd < 0 ? 0 : pread(fd, out->text, sizeof(out->text) - 1, 0);
    out->text[MAX(size, 0)] = '\0';
    return size > 0;
}

static uint64_t meter_field(const struct meter_text *meter, const char *key)
{
    size_t length = strlen(key);
    for (const char *line = meter->text; *line; line += *line == '\n') {
        if (!strncmp(line, key, length) && line[length] == ' ')
            return strtoull(line + length, NULL, 10);
        line = strchrnul(line, '\n');
    }
    return 0;
}

struct memory_usage usage_memory(void)
{
    struct meter_text meter;
    if (!read_meter(METER_MEMORY, &meter)) {
        uint64_t total = resource_limits_shared_usage()->memory,
                 shared = resource_limits_shared_usage()->shared;
        shared = MIN(shared, total);
        return (struct memory_usage){total, total - shared, .file = shared, .shared = shared};
    }
    struct memory_usage usage = {.total = strtoull(meter.text, NULL, 10)};
    read_meter(METER_MEMORY_STAT, &meter);
    /* Each version of cgroups has one of the two names. */
    usage.anonymous = meter_field(&meter, "anon") + meter_field(&meter, "rss");
    usage.file = meter_field(&meter, "file") + meter_field(&meter, "cache");
    usage.shared = meter_field(&meter, "shmem");
    usage.active_file = meter_field(&meter, "active_file");
    usage.inactive_file = meter_field(&meter, "inactive_file");
    return usage;
}

uint64_t usage_cpu_time(void)
{
    struct meter_text meter;
    if (!read_meter(METER_CPU, &meter))
        return resource_limits_shared_usage()->cpu_time;
    if (isdigit((unsigned char)*meter.text))
        return strtoull(meter.text, NULL, 10);
    return meter_field(&meter, "usage_usec") * MICROSECOND;
}

size_t usage_tasks(void)
{
    size_t count = kernel.task_count;
    list_for_each (process, &kernel.processes, struct process, link)
        count += process->zombie && process_exists(process);
    return count;
}

struct figure {
    const char *label;
    uint64_t bytes;
};

/* The host's labels in the host's order. A figure that is not listed is 0. */
static void replace_figures(const char *host, const struct figure *figures, size_t count, struct buffer *out)
{
    for (const char *line = host, *end; (end = strchr(line, '\n')); line = end + 1) {
        int length = (int)strcspn(line, ":\n");
        uint64_t bytes = 0;
        for (size_t i = 0; i < count; i++)
            if (strlen(figures[i].label) == (size_t)length &&
                !strncmp(figures[i].label, line, (size_t)length))
                bytes = figures[i].bytes;
        buffer_printf(out, "%.*s:%*" PRIu64 "%s\n", length, line, MAX(23 - length, 0), bytes / KIB,
                      end > line && end[-1] == 'B' ? " kB" : "");
    }
}

int usage_describe_memory(struct buffer *out)
{
    const struct resource_limits *limits = resource_limits_current();
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_TEXT_BYTES);
    int err = host_read_system_file(HOST_MEMINFO, &text);
    const char *host = buffer_text(&text);
    uint64_t total = limits->memory;
    if (err || total >= host_text_field(host, "MemTotal", 10) * KIB) {
        buffer_append(out, host, text.size);
        return !err && out->failed ? -ENOMEM : err;
    }

    struct memory_usage usage = usage_memory();
    uint64_t unused = total - MIN(usage.total, total);
    uint64_t swap = host_text_field(host, "SwapTotal", 10) * KIB;
    uint64_t free_swap = host_text_field(host, "SwapFree", 10) * KIB;
    swap = MIN(swap, MAX(limits->memory_and_swap, total) - total);
    const struct figure figures[] = {
        {"MemTotal", total},
        {"MemFree", unused},
        {"MemAvailable", MIN(unused + usage.active_file + usage.inactive_file, total)},
        {"Cached", usage.file},
        {"Active", usage.anonymous + usage.active_file},
        {"Inactive", usage.shared + usage.inactive_file},
        {"Active(anon)", usage.anonymous},
        {"Inactive(anon)", usage.shared},
        {"Active(file)", usage.active_file},
        {"Inactive(file)", usage.inactive_file},
        {"SwapTotal", swap},
        {"SwapFree", MIN(swap, free_swap)},
        {"AnonPages", usage.anonymous},
        {"Shmem", usage.shared},
        {"CommitLimit", total + swap},
        {"Committed_AS", usage.anonymous + usage.shared},
        {"Hugepagesize", host_text_field(host, "Hugepagesize", 10) * KIB},
    };
    replace_figures(host, figures, ARRAY_SIZE(figures), out);
    return out->failed ? -ENOMEM : 0;
}
