/* /sys. A sandbox has no devices, so most of the folders that programs scan are empty. */
#include <linux/magic.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"

static const struct synthetic_entry top_entries[] = {
    {"block", .mode = SYNTHETIC_FOLDER},
    {"bus", .mode = SYNTHETIC_FOLDER},
    {"class/net", SYNTHETIC_FOLDER, .offer = proc_offer_interfaces},
    {"class/power_supply", .mode = SYNTHETIC_FOLDER},
    {"dev/block", .mode = SYNTHETIC_FOLDER},
    {"dev/char", .mode = SYNTHETIC_FOLDER},
    {"devices/system/cpu", SYNTHETIC_FOLDER, .children = proc_processor_entries,
     .offer = proc_offer_processors},
    {"firmware", .mode = SYNTHETIC_FOLDER},
    {"fs/cgroup", SYNTHETIC_FOLDER, .children = proc_cgroup_entries},
    {"kernel/mm/hugepages", .mode = SYNTHETIC_FOLDER},
    {"kernel/mm/transparent_hugepage/hpage_pmd_size", SYNTHETIC_FILE, .text = "2097152\n"},
    {"module", .mode = SYNTHETIC_FOLDER},
    {0},
};

int sysfs_create(struct dentry **root)
{
    static const struct synthetic_entry top = {.mode = SYNTHETIC_FOLDER, .children = top_entries};
    return synthetic_create("sysfs", SYSFS_MAGIC, &top, root);
}
