#include "runtime/cgroups/hierarchies.h"

#include <string.h>

#include "base/path.h"
#include "runtime/cgroups/files.h"

static bool is_named(const char *list, enum cgroup_controller controller)
{
    return controller != CGROUP_UNIFIED && cgroup_list_has(list, cgroup_controller_names[controller].v1);
}

const char *cgroup_hierarchy_locate(const struct cgroup_hierarchy *hierarchy, const char *path)
{
    if (!hierarchy->root || path_climbs(path))
        return NULL;
    return path_within(strcmp(path, "/") ? path : "", hierarchy->root);
}

/*
 * In mountinfo, white space and a backslash, as in systemd's names, are a backslash and three octal digits.
 */
static void unescape(char *text)
{
    for (const char *at = text; (*text = *at); text++, at++) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *text = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        }
    }
}

/* "id parent device root point options... - type source options". A later mount hides an earlier one. */
static void parse_mount(struct cgroup_hierarchies *hierarchies, char *line)
{
    char *tail = strstr(line, " - cgroup"), *fields[5];
    if (!tail)
        return;
    bool v2 = !strncmp(tail, " - cgroup2 ", strlen(" - cgroup2 "));
    const char *options = strrchr(tail, ' ');
    *tail = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        fields[i] = strsep(&line, " ");
    /* With "noprefix", which `mount -t cpuset` gives, the files have other names. */
    if (!fields[4] || !path_within(fields[4], CGROUP_TOP) || cgroup_list_has(options, "noprefix"))
        return;
    unescape(fields[3]);
    unescape(fields[4]);
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++)
        if (v2 ? controller == CGROUP_UNIFIED : is_named(options, controller))
            hierarchies->of[controller] =
                (struct cgroup_hierarchy){fields[4], strcmp(fields[3], "/") ? fields[3] : "", NULL};
}

/* "number:controllers:path" */
static void parse_membership(struct cgroup_hierarchies *hierarchies, char *line)
{
    strsep(&line, ":");
    const char *names = strsep(&line, ":");
    for (int controller = 0; line && controller < CGROUP_CONTROLLER_COUNT; controller++)
        if (*names ? is_named(names, controller) : controller == CGROUP_UNIFIED)
            hierarchies->of[controller].own = cgroup_hierarchy_locate(&hierarchies->of[controller], line);
}

void cgroup_hierarchies_parse(struct cgroup_hierarchies *hierarchies)
{
    for (char *rest = hierarchies->mounts.data; rest;)
        parse_mount(hierarchies, strsep(&rest, "\n"));
    for (char *rest = hierarchies->memberships.data; rest;)
        parse_membership(hierarchies, strsep(&rest, "\n"));

    /* Version 2 has what no v1 hierarchy has taken. It counts processor time and freezes by itself. */
    for (int controller = 0; controller < CGROUP_UNIFIED; controller++) {
        bool built_in = controller == CGROUP_CPUACCT || controller == CGROUP_FREEZER;
        if (!hierarchies->of[controller].mount_point && (built_in || cgroup_controller_names[controller].v2))
            hierarchies->of[controller] = hierarchies->of[CGROUP_UNIFIED];
    }
}

void cgroup_hierarchies_find(struct cgroup_hierarchies *hierarchies)
{
    *hierarchies = (struct cgroup_hierarchies){.mounts = BUFFER_INIT(GIB), .memberships = BUFFER_INIT(MIB)};
    if (!cgroup_read("/proc/self", "mountinfo", &hierarchies->mounts) &&
        !cgroup_read("/proc/self", "cgroup", &hierarchies->memberships))
        cgroup_hierarchies_parse(hierarchies);
}

void cgroup_hierarchies_free(struct cgroup_hierarchies *hierarchies)
{
    buffer_free(&hierarchies->mounts);
    buffer_free(&hierarchies->memberships);
}
