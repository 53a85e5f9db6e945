#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fork.h"
#include "oci/user_lookup.h"
#include "runtime/cgroups/files.h"
#include "runtime/check/probes.h"
#include "runtime/container/namespaces/id_maps.h"
#include "runtime/container/namespaces/namespaces.h"

static int check_controllers(const struct cgroups *cgroups, struct error *error)
{
    static const enum cgroup_controller wanted[] = {CGROUP_MEMORY, CGROUP_CPU, CGROUP_PIDS};
    AUTO_BUFFER struct buffer absent = BUFFER_INIT(KIB);
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
        if (!cgroup_has(cgroups, wanted[i]))
            buffer_printf(&absent, "%s%s", absent.size ? ", " : "", cgroup_controller_names[wanted[i]].v2);
    if (absent.size)
        return error_set(error, EPERM, "this user can make no cgroup that limits %s", buffer_text(&absent));
    return 0;
}

int probe_cgroups(const struct runtime_options *options, struct error *error)
{
    const struct oci_resources none = {0};
    const struct cgroups_request request = {
        .systemd = options->cgroup_manager == MANAGER_SYSTEMD,
        .disabled = options->cgroup_manager == MANAGER_DISABLED,
        .resources = &none,
        .ceilings = &(struct policy_ceilings){.memory = GIB, .millicpus = 100, .pids = 1},
    };
    CLEANUP(cgroups_free) struct cgroups cgroups = {0};
    int err = cgroups_plan(&cgroups, &request, error);
    if (err)
        return err;
    pid_t child = cgroups_fork(&cgroups, &none, error);
    if (!child)
        probe_await_end();
    err = child < 0 ? child : check_controllers(&cgroups, error);
    if (child > 0)
        probe_end_child(child);
    struct error later;
    int left = cgroups_destroy(&cgroups, err ? &later : error);
    return err ? err : left;
}

/* A line of /etc/subuid starts with a user's name or number. */
static bool is_own_name(const char *name)
{
    struct job_user user;
    return !job_user_find(name, "/", &user, &(struct error){0}) && user.uid == geteuid();
}

static int find_granted_id(const char *path, uint32_t *id, struct error *error)
{
    FILE *subid_file = fopen(path, "re");
    if (!subid_file)
        return error_system(error, errno, "%s", path);
    bool found = false;
    for (char line[512], name[256]; !found && fgets(line, sizeof(line), subid_file);)
        found = sscanf(line, "%255[^:]:%u:", name, id) == 2 && is_own_name(name);
    fclose(subid_file);
    return found ? 0 : error_set(error, ENOENT, "%s grants this user no ids", path);
}

int probe_id_ranges(const struct runtime_options *options, struct error *error)
{
    /* Root writes the mappings itself. */
    if (!geteuid())
        return 0;
    struct oci_id_mapping users[] = {{0, geteuid(), 1}, {1, 0, 1}}, groups[] = {{0, getegid(), 1}, {1, 0, 1}};
    if (find_granted_id("/etc/subuid", &users[1].host_id, error) ||
        find_granted_id("/etc/subgid", &groups[1].host_id, error))
        return -error->code;
    pid_t child = fork_with(CLONE_NEWUSER);
    if (child < 0)
        return error_system(error, errno, "cannot create a user namespace");
    if (!child)
        probe_await_end();
    const struct oci_config config = {.uid_mappings = {users, ARRAY_SIZE(users)},
                                      .gid_mappings = {groups, ARRAY_SIZE(groups)}};
    int err = id_maps_write(&config, child, error);
    probe_end_child(child);
    return err ? error_prefix(error, "a bundle with two ids would be refused") : 0;
}
