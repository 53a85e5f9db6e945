/* A cgroup's figures, under the names that runc gives them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/limits.h"

#define MAX_FILE_BYTES MIB
/* The unit of cpuacct.stat, USER_HZ. */
#define TICK (SECOND / 100)

static void write_cpu_usage(const struct cgroups *cgroups, struct json_writer *json)
{
    const char *directory = cgroups->directories[CGROUP_CPUACCT];
    if (cgroup_is_v2(cgroups, CGROUP_CPUACCT)) {
        json_put_unsigned(json, "total", cgroup_number(directory, "cpu.stat", "usage_usec") * MICROSECOND);
        json_put_unsigned(json, "kernel", cgroup_number(directory, "cpu.stat", "system_usec") * MICROSECOND);
        json_put_unsigned(json, "user", cgroup_number(directory, "cpu.stat", "user_usec") * MICROSECOND);
        return;
    }
    json_put_unsigned(json, "total", cgroup_number(directory, "cpuacct.usage", NULL));
    json_put_unsigned(json, "kernel", cgroup_number(directory, "cpuacct.stat", "system") * TICK);
    json_put_unsigned(json, "user", cgroup_number(directory, "cpuacct.stat", "user") * TICK);
    AUTO_BUFFER struct buffer each = BUFFER_INIT(MAX_FILE_BYTES);
    cgroup_read(directory, "cpuacct.usage_percpu", &each);
    json_open_array(json, "percpu");
    for (char *rest = each.data; rest && *rest > ' ';)
        json_put_unsigned(json, NULL, strtoull(strsep(&rest, " "), NULL, 10));
    json_close_array(json);
}

static void write_cpu(const struct cgroups *cgroups, struct json_writer *json)
{
    const char *directory = cgroups->directories[CGROUP_CPU];
    json_open_object(json, "cpu");
    json_open_object(json, "usage");
    write_cpu_usage(cgroups, json);
    json_close_object(json);
    json_open_object(json, "throttling");
    json_put_unsigned(json, "periods", cgroup_number(directory, "cpu.stat", "nr_periods"));
    json_put_unsigned(json, "throttledPeriods", cgroup_number(directory, "cpu.stat", "nr_throttled"));
    json_put_unsigned(json, "throttledTime",
                      cgroup_is_v2(cgroups, CGROUP_CPU)
                          ? cgroup_number(directory, "cpu.stat", "throttled_usec") * MICROSECOND
                          : cgroup_number(directory, "cpu.stat", "throttled_time"));
    json_close_object(json);
    json_close_object(json);
}

/* "0-2,5" becomes [0, 1, 2, 5]. */
static void write_set(const struct cgroups *cgroups, struct json_writer *json, const char *key)
{
    char file[32];
    snprintf(file, sizeof(file), "cpuset.%s%s", key,
             cgroup_is_v2(cgroups, CGROUP_CPUSET) ? ".effective" : "");
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_FILE_BYTES);
    cgroup_read(cgroups->directories[CGROUP_CPUSET], file, &text);
    json_open_array(json, key);
    for (char *rest = text.data; rest && *rest > ' ';) {
        char *range = strsep(&rest, ",");
        uint64_t first = strtoull(range, &range, 10);
        uint64_t last = *range == '-' ? strtoull(range + 1, NULL, 10) : first;
        for (uint64_t number = first; number <= MIN(last, UINT16_MAX); number++)
            json_put_unsigned(json, NULL, number);
    }
    json_close_array(json);
}

struct counter {
    uint64_t limit, usage, peak, failures;
};

static uint64_t read_part(const char *directory, const char *prefix, const char *part, const char *key)
{
    char file[64];
    snprintf(file, sizeof(file), "%s.%s", prefix, part);
    return cgroup_number(directory, file, key);
}

static struct counter read_counter(const struct cgroups *cgroups, enum cgroup_controller controller,
                                   const char *prefix)
{
    const char *directory = cgroups->directories[controller];
    if (cgroup_is_v2(cgroups, controller))
        return (struct counter){
            read_part(directory, prefix, "max", NULL), read_part(directory, prefix, "current", NULL),
            read_part(directory, prefix, "peak", NULL), read_part(directory, prefix, "events", "max")};
    return (struct counter){read_part(directory, prefix, "limit_in_bytes", NULL),
                            read_part(directory, prefix, "usage_in_bytes", NULL),
                            read_part(directory, prefix, "max_usage_in_bytes", NULL),
                            read_part(directory, prefix, "failcnt", NULL)};
}

static void write_counter(struct json_writer *json, const char *key, struct counter counter)
{
    json_open_object(json, key);
    json_put_unsigned(json, "limit", counter.limit);
    json_put_unsigned(json, "usage", counter.usage);
    json_put_unsigned(json, "max", counter.peak);
    json_put_unsigned(json, "failcnt", counter.failures);
    json_close_object(json);
}

/* As in version 1, "swap" counts memory too. */
static struct counter read_swap(const struct cgroups *cgroups, struct counter memory)
{
    if (!cgroup_is_v2(cgroups, CGROUP_MEMORY))
        return read_counter(cgroups, CGROUP_MEMORY, "memory.memsw");
    struct counter swap = read_counter(cgroups, CGROUP_MEMORY, "memory.swap");
    if (__builtin_add_overflow(swap.limit, memory.limit, &swap.limit))
        swap.limit = UINT64_MAX;
    swap.usage += memory.usage;
    swap.peak = 0;
    return swap;
}

static void write_memory(const struct cgroups *cgroups, struct json_writer *json)
{
    const char *directory = cgroups->directories[CGROUP_MEMORY];
    struct counter memory = read_counter(cgroups, CGROUP_MEMORY, "memory");
    json_open_object(json, "memory");
    json_put_unsigned(
        json, "cache",
        cgroup_number(directory, "memory.stat", cgroup_is_v2(cgroups, CGROUP_MEMORY) ? "file" : "cache"));
    write_counter(json, "usage", memory);
    write_counter(json, "swap", read_swap(cgroups, memory));
    write_counter(json, "kernel", read_counter(cgroups, CGROUP_MEMORY, "memory.kmem"));
    write_counter(json, "kernelTCP", read_counter(cgroups, CGROUP_MEMORY, "memory.kmem.tcp"));

    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_FILE_BYTES);
    cgroup_read(directory, "memory.stat", &text);
    json_open_object(json, "raw");
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        const char *key = strsep(&line, " ");
        if (line)
            json_put_unsigned(json, key, strtoull(line, NULL, 10));
    }
    json_close_object(json);
    json_close_object(json);
}

static void write_pids(const struct cgroups *cgroups, struct json_writer *json)
{
    const char *directory = cgroups->directories[CGROUP_PIDS];
    uint64_t limit = cgroup_number(directory, "pids.max", NULL);
    json_open_object(json, "pids");
    json_put_unsigned(json, "current", cgroup_number(directory, "pids.current", NULL));
    if (limit > CGROUP_OWN_TASKS && limit != UINT64_MAX)
        json_put_unsigned(json, "limit", limit - CGROUP_OWN_TASKS);
    json_close_object(json);
}

static void write_io_entry(struct json_writer *json, char *device, const char *operation, const char *value)
{
    json_open_object(json, NULL);
    json_put_unsigned(json, "major", strtoull(device, &device, 10));
    json_put_unsigned(json, "minor", strtoull(device + (*device == ':'), NULL, 10));
    json_put_string(json, "op", operation);
    json_put_unsigned(json, "value", strtoull(value, NULL, 10));
    json_close_object(json);
}

/* A line is "8:0 Read 512" in version 1, and "8:0 rbytes=512 wbytes=0 rios=1 wios=0" in version 2. */
static void write_io_list(const struct cgroups *cgroups, struct json_writer *json, const char *key,
                          const char *v1_file, const char *v2_unit)
{
    bool v2 = cgroup_is_v2(cgroups, CGROUP_IO);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_FILE_BYTES);
    cgroup_read(cgroups->directories[CGROUP_IO], v2 ? "io.stat" : v1_file, &text);
    json_open_array(json, key);
    for (char *rest = text.data; rest;) {
        char *line = strsep(&rest, "\n");
        char *device = strsep(&line, " ");
        while (line) {
            const char *word = strsep(&line, " ");
            if (!v2 && line)
                write_io_entry(json, device, word, line);
            if (v2 && (*word == 'r' || *word == 'w') && !strncmp(word + 1, v2_unit, strlen(v2_unit)))
                write_io_entry(json, device, *word == 'r' ? "Read" : "Write", word + 1 + strlen(v2_unit));
        }
    }
    json_close_array(json);
}

static void write_huge_pages(const struct cgroups *cgroups, struct json_writer *json)
{
    json_open_object(json, "hugetlb");
    if (cgroup_has(cgroups, CGROUP_HUGETLB)) {
        write_counter(json, "2MB", read_counter(cgroups, CGROUP_HUGETLB, "hugetlb.2MB"));
        write_counter(json, "1GB", read_counter(cgroups, CGROUP_HUGETLB, "hugetlb.1GB"));
    }
    json_close_object(json);
}

void cgroups_write_stats(const struct cgroups *cgroups, struct json_writer *json)
{
    write_cpu(cgroups, json);
    json_open_object(json, "cpuset");
    write_set(cgroups, json, "cpus");
    write_set(cgroups, json, "mems");
    json_close_object(json);
    write_memory(cgroups, json);
    write_pids(cgroups, json);
    json_open_object(json, "blkio");
    write_io_list(cgroups, json, "ioServiceBytesRecursive", "blkio.throttle.io_service_bytes_recursive",
                  "bytes=");
    write_io_list(cgroups, json, "ioServicedRecursive", "blkio.throttle.io_serviced_recursive", "ios=");
    json_close_object(json);
    write_huge_pages(cgroups, json);
}
