/* /sys. A sandbox has no devices, so most of the directories that programs scan are empty. */
#include <linux/magic.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"

static const struct synthetic_entry top_entries[] = {
    {"block", .mode = SYNTHETIC_DIRECTORY},
    {"bus", .mode = SYNTHETIC_DIRECTORY},
    {"class/net", SYNTHETIC_DIRECTORY, .offer = proc_offer_interfaces},
    {"class/power_supply", .mode = SYNTHETIC_DIRECTORY},
    {"dev/block", .mode = SYNTHETIC_DIRECTORY},
    {"dev/char", .mode = SYNTHETIC_DIRECTORY},
    {"devices/system/cpu", SYNTHETIC_DIRECTORY, .children = proc_processor_entries,
     .offer = proc_offer_processors},
    {"devices/system/node", SYNTHETIC_DIRECTORY, .children = proc_node_entries},
    {"firmware", .mode = SYNTHETIC_DIRECTORY},
    {"fs/cgroup", SYNTHETIC_DIRECTORY, .children = proc_cgroup_entries},
    {"kernel/mm/hugepages", .mode = SYNTHETIC_DIRECTORY},
    {"kernel/mm/transparent_hugepage/hpage_pmd_size", SYNTHETIC_FILE, .text = "2097152\n"},
    {"module", .mode = SYNTHETIC_DIRECTORY},
    {0},
};

int sysfs_create(struct dentry **root)
{
    static const struct synthetic_entry top = {.mode = SYNTHETIC_DIRECTORY, .children = top_entries};
    return synthetic_create("sysfs", SYSFS_MAGIC, &top, root);
}
