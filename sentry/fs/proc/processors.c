/*
 * /sys/devices/system/cpu and node, computed once from the host's cpuinfo. A processor outside the sandbox's
 * resource limits is shown as offline. A key's item is a processor.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/fs/proc/files.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/usage.h"

struct processor {
    int package, core;
};

/* Which processors a file names. */
enum selection {
    POSSIBLE,
    ONLINE,
    OFFLINE,
    SAME_PACKAGE,
    SAME_CORE
};

static struct processor processors[CPU_SETSIZE];
static size_t processor_count; /* one more than the highest number */

static bool read_field(const char *line, const char *label, int *value)
{
    const char *colon = strchr(line, ':');
    if (!colon || strncmp(line, label, strlen(label)) != 0)
        return false;
    *value = (int)strtol(colon + 1, NULL, 10);
    return true;
}

static int load_processors(void)
{
    if (processor_count)
        return 0;
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = host_read_system_file(HOST_CPUINFO, &text);
    struct processor *current = processors;
    for (char *line = NULL; !err && proc_next_line(&text, &line);) {
        int number;
        if (read_field(line, "processor", &number)) {
            if (number < 0 || number >= CPU_SETSIZE)
                break;
            current = &processors[number];
            *current = (struct processor){.core = number};
            processor_count = MAX(processor_count, (size_t)number + 1);
        }
        read_field(line, "physical id", &current->package);
        read_field(line, "core id", &current->core);
    }
    return err;
}

static bool is_online(size_t number)
{
    return number < CPU_SETSIZE && CPU_ISSET(number, resource_limits_cpus());
}

bool proc_shows_processor(const char *digits)
{
    return is_online(strtoul(digits, NULL, 10));
}

int proc_show_cpuinfo(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = host_read_system_file(HOST_CPUINFO, &text);
    bool shown = true;
    for (char *line = NULL; !err && proc_next_line(&text, &line);) {
        int number;
        if (read_field(line, "processor", &number))
            shown = is_online((size_t)number);
        if (shown)
            buffer_printf(out, "%s\n", line);
    }
    return err;
}

static bool is_selected(const struct synthetic_key *key, size_t number)
{
    if (number >= processor_count)
        return false;
    const struct processor *own = &processors[key->item], *other = &processors[number];
    bool same_package = is_online(number) && other->package == own->package;
    const bool selected[] = {
        [POSSIBLE] = true,
        [ONLINE] = is_online(number),
        [OFFLINE] = !is_online(number),
        [SAME_PACKAGE] = same_package,
        [SAME_CORE] = same_package && other->core == own->core,
    };
    return selected[key->entry->variant];
}

/* As in "0-3,8". */
static int show_list(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    int err = load_processors();
    for (size_t number = 0; number < processor_count; number++) {
        if (!is_selected(key, number))
            continue;
        if (!number || !is_selected(key, number - 1))
            buffer_printf(out, "%s%zu", out->size ? "," : "", number);
        else if (!is_selected(key, number + 1))
            buffer_printf(out, "-%zu", number);
    }
    buffer_printf(out, "\n");
    return err;
}

int proc_show_online_processors(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    static const struct synthetic_entry online = {.variant = ONLINE};
    return show_list(caller, &(struct synthetic_key){.entry = &online}, out);
}

/* In hexadecimal, with a comma between words of 32 bits. */
static int show_mask(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    int err = load_processors();
    for (size_t digit = (processor_count + 3) / 4; digit--;) {
        unsigned bits = 0;
        for (unsigned bit = 0; bit < 4; bit++)
            bits |= (unsigned)is_selected(key, digit * 4 + bit) << bit;
        buffer_printf(out, "%x%s", bits, digit && digit % 8 == 0 ? "," : "");
    }
    buffer_printf(out, "\n");
    return err;
}

static int show_id(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct processor *processor = &processors[key->item];
    buffer_printf(out, "%d\n", key->entry->variant == SAME_CORE ? processor->core : processor->package);
    return 0;
}

static const struct synthetic_entry one_processor_entries[] = {
    {"online", SYNTHETIC_FILE, .text = "1\n"},
    {"topology/core_cpus", SYNTHETIC_FILE, .variant = SAME_CORE, .show = show_mask},
    {"topology/core_cpus_list", SYNTHETIC_FILE, .variant = SAME_CORE, .show = show_list},
    {"topology/core_id", SYNTHETIC_FILE, .variant = SAME_CORE, .show = show_id},
    {"topology/core_siblings", SYNTHETIC_FILE, .variant = SAME_PACKAGE, .show = show_mask},
    {"topology/core_siblings_list", SYNTHETIC_FILE, .variant = SAME_PACKAGE, .show = show_list},
    {"topology/physical_package_id", SYNTHETIC_FILE, .variant = SAME_PACKAGE, .show = show_id},
    {"topology/thread_siblings", SYNTHETIC_FILE, .variant = SAME_CORE, .show = show_mask},
    {"topology/thread_siblings_list", SYNTHETIC_FILE, .variant = SAME_CORE, .show = show_list},
    {0},
};

void proc_offer_processors(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry entry = {.mode = SYNTHETIC_DIRECTORY,
                                                 .children = one_processor_entries};
    if (load_processors())
        return;
    child.entry = &entry;
    for (child.item = 0; child.item < processor_count; child.item++) {
        char name[32];
        snprintf(name, sizeof(name), "cpu%zu", child.item);
        if (is_online(child.item))
            synthetic_offer(scan, name, &child);
    }
}

const struct synthetic_entry proc_processor_entries[] = {
    {"kernel_max", SYNTHETIC_FILE, .text = "1023\n"},
    {"offline", SYNTHETIC_FILE, .variant = OFFLINE, .show = show_list},
    {"online", SYNTHETIC_FILE, .variant = ONLINE, .show = show_list},
    {"possible", SYNTHETIC_FILE, .variant = POSSIBLE, .show = show_list},
    {"present", SYNTHETIC_FILE, .variant = POSSIBLE, .show = show_list},
    {0},
};

static int show_node_memory(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    static const char *const shown[] = {"MemTotal:", "MemFree:", "Active:", "Inactive:", "Shmem:", NULL};
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = usage_describe_memory(&text);
    for (char *line = NULL; !err && proc_next_line(&text, &line);)
        if (proc_line_is_among(line, shown))
            buffer_printf(out, "Node 0 %s\n", line);
    return err;
}

/* Guests see one NUMA node, whatever the host has. */
const struct synthetic_entry proc_node_entries[] = {
    {"has_cpu", SYNTHETIC_FILE, .text = "0\n"},
    {"has_memory", SYNTHETIC_FILE, .text = "0\n"},
    {"has_normal_memory", SYNTHETIC_FILE, .text = "0\n"},
    {"node0/cpulist", SYNTHETIC_FILE, .variant = ONLINE, .show = show_list},
    {"node0/cpumap", SYNTHETIC_FILE, .variant = ONLINE, .show = show_mask},
    {"node0/distance", SYNTHETIC_FILE, .text = "10\n"},
    {"node0/meminfo", SYNTHETIC_FILE, .show = show_node_memory},
    {"online", SYNTHETIC_FILE, .text = "0\n"},
    {"possible", SYNTHETIC_FILE, .text = "0\n"},
    {0},
};
