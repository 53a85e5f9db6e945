/* The netstack's files: /proc/PID/net, /proc/sys/net and /sys/class/net. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "sentry/fs/proc/files.h"
#include "sentry/net/net.h"

enum {
    NET_FILES,
    NET_SETTINGS
};

static const struct net_proc_file *const tables[] = {
    [NET_FILES] = net_proc_files, [NET_SETTINGS] = net_sysctl_files};

static int show_from_table(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    tables[key->entry->variant][key->item].show(out);
    return 0;
}

static void offer_table(struct synthetic_scan *scan, struct synthetic_key child, int table)
{
    static const struct synthetic_entry entries[] = {
        {.mode = SYNTHETIC_FILE, .variant = NET_FILES, .show = show_from_table},
        {.mode = SYNTHETIC_FILE, .variant = NET_SETTINGS, .show = show_from_table},
    };
    child.entry = &entries[table];
    for (child.item = 0; tables[table][child.item].name; child.item++)
        synthetic_offer(scan, tables[table][child.item].name, &child);
}

void proc_offer_net_files(struct synthetic_scan *scan, struct synthetic_key child)
{
    offer_table(scan, child, NET_FILES);
}

void proc_offer_net_settings(struct synthetic_scan *scan, struct synthetic_key child)
{
    offer_table(scan, child, NET_SETTINGS);
}

static int show_interface_file(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    if (!net_interface_name(key->item))
        return -ENODEV;
    net_interface_file_show(key->item, key->detail, out);
    return 0;
}

void proc_offer_interfaces(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry entry = {.mode = SYNTHETIC_FILE, .show = show_interface_file};
    child.entry = &entry;
    for (child.item = 0; net_interface_name(child.item); child.item++) {
        for (child.detail = 0; net_interface_file_name(child.detail); child.detail++) {
            char name[NAME_MAX];
            snprintf(name, sizeof(name), "%s/%s", net_interface_name(child.item),
                     net_interface_file_name(child.detail));
            synthetic_offer(scan, name, &child);
        }
    }
}
