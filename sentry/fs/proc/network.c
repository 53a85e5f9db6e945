/* The netstack's files: /proc/PID/net, /proc/sys/net and /sys/class/net. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "protocol/tunables.h"
#include "sentry/fs/proc/files.h"
#include "sentry/net/net.h"

#define SETTINGS_PREFIX "net/"

static int show_net_file(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    net_proc_file_show(&net_proc_files[key->item], out);
    return 0;
}

void proc_offer_net_files(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry entry = {.mode = SYNTHETIC_FILE, .show = show_net_file};
    child.entry = &entry;
    for (child.item = 0; net_proc_files[child.item].name; child.item++)
        synthetic_offer(scan, net_proc_files[child.item].name, &child);
}

static int show_fixed_setting(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    net_proc_file_show(&net_sysctl_files[key->item], out);
    return 0;
}

static int show_tunable(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    tunable_show(tunable_path(key->item), out);
    return 0;
}

void proc_offer_net_settings(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry fixed = {.mode = SYNTHETIC_FILE, .show = show_fixed_setting};
    static const struct synthetic_entry tunable = {.mode = SYNTHETIC_FILE, .show = show_tunable};
    child.entry = &fixed;
    for (child.item = 0; net_sysctl_files[child.item].name; child.item++) {
        char path[NAME_MAX];
        snprintf(path, sizeof(path), SETTINGS_PREFIX "%s", net_sysctl_files[child.item].name);
        if (!tunable_show(path, NULL))
            synthetic_offer(scan, net_sysctl_files[child.item].name, &child);
    }
    child.entry = &tunable;
    for (child.item = 0; tunable_path(child.item); child.item++)
        if (!strncmp(tunable_path(child.item), SETTINGS_PREFIX, strlen(SETTINGS_PREFIX)))
            synthetic_offer(scan, tunable_path(child.item) + strlen(SETTINGS_PREFIX), &child);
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
