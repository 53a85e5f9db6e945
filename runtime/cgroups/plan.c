/* Where a container's cgroup is to be, and the form in which that is stored. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/path.h"
#include "runtime/cgroups/caller.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/hierarchies.h"
#include "runtime/cgroups/limits.h"
#include "runtime/cgroups/systemd.h"

#define STORED_VERSION "version=1"

static bool is_plain_path(const char *path)
{
    return !path_climbs(path) && !strchr(path, '\n');
}

/* In version 2, no process can enter a new child of a cgroup that is in threaded mode. */
static bool is_threaded(const char *directory)
{
    AUTO_BUFFER struct buffer type = BUFFER_INIT(KIB);
    return !cgroup_read(directory, "cgroup.type", &type) && strcmp(buffer_text(&type), "domain\n") != 0;
}

/* Whether the directory, or else its nearest ancestor, is a writable cgroup. Another mount may hide it. */
static bool may_make(const char *directory)
{
    char path[PATH_MAX];
    struct statfs status;
    snprintf(path, sizeof(path), "%s", directory);
    while (statfs(path, &status)) {
        if (errno != ENOENT || !*path)
            return false;
        *strrchr(path, '/') = '\0';
    }
    return (status.f_type == CGROUP_SUPER_MAGIC || status.f_type == CGROUP2_SUPER_MAGIC) &&
           !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) && !is_threaded(path);
}

/* To move a process in version 2 takes a right in the cgroup that both ends lie under. */
static bool may_move(const struct cgroup_hierarchy *hierarchy, const char *directory)
{
    const char *from = hierarchy->own ? hierarchy->own : "", *to = directory + strlen(hierarchy->mount_point);
    int common = 0;
    for (int i = 0; !i || (from[i - 1] && from[i - 1] == to[i - 1]); i++)
        if (strchr("/", from[i]) && strchr("/", to[i]))
            common = i;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%.*s/cgroup.procs", hierarchy->mount_point, common, to);
    return !faccessat(AT_FDCWD, path, W_OK, AT_EACCESS);
}

/*
 * Puts in `base` the cgroup of version 2 that a relative path starts from. That is the parent of the
 * caller's, whose own children can have no limits, unless the container is to stay `within` limits that it
 * would shed.
 */
static void choose_v2_base(const struct cgroup_hierarchy *hierarchy, bool within, char base[PATH_MAX])
{
    snprintf(base, PATH_MAX, "%s%s", hierarchy->mount_point, hierarchy->own);
    if (within && cgroup_caller_is_limited(base)) {
        if (!cgroup_caller_vacate_scope(base))
            return;
        snprintf(base, PATH_MAX, "%s%s" CGROUP_CALLER_LEAF, hierarchy->mount_point, hierarchy->own);
    }
    *strrchr(base, '/') = '\0';
}

/* Leaves `directory` empty where this process can have none. */
static int choose_directory(const struct cgroups *cgroups, const struct cgroup_hierarchy *hierarchy, bool v2,
                            const char *path, bool within, char directory[PATH_MAX])
{
    const char *own = path[0] == '/' ? "" : hierarchy->own;
    if (cgroups->unit)
        path = cgroup_hierarchy_locate(hierarchy, path);
    *directory = '\0';
    if (!hierarchy->mount_point || !own || !path)
        return 0;
    char base[PATH_MAX];
    if (v2 && *own)
        choose_v2_base(hierarchy, within, base);
    else
        snprintf(base, sizeof(base), "%s%s", hierarchy->mount_point, own);
    if (snprintf(directory, PATH_MAX, "%s/%s", base, path) >= PATH_MAX - NAME_MAX)
        return -ENAMETOOLONG;
    path_tidy(directory);
    if (!may_make(directory) || (v2 && !cgroups->unit && !may_move(hierarchy, directory)))
        *directory = '\0';
    return 0;
}

/* Deleting a container empties its cgroup, so it cannot be somebody else's. */
static int check_unused(const char *directory, struct error *error)
{
    AUTO_BUFFER struct buffer members = BUFFER_INIT(PAGE_BYTES);
    if (cgroup_read(directory, "cgroup.procs", &members) == -EFBIG || members.size)
        return error_set(error, EEXIST,
                         "the cgroup %s is not empty: give the container a linux.cgroupsPath "
                         "of its own",
                         directory);
    return 0;
}

static int choose_directories(struct cgroups *cgroups, const char *path, unsigned wanted, bool within,
                              struct error *error)
{
    CLEANUP(cgroup_hierarchies_free) struct cgroup_hierarchies hierarchies;
    cgroup_hierarchies_find(&hierarchies);
    const struct cgroup_hierarchy *of = hierarchies.of;
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        bool is_wanted = false;
        for (int other = 0; other < CGROUP_CONTROLLER_COUNT; other++)
            is_wanted |= wanted >> other & 1 && of[other].mount_point == of[controller].mount_point;
        if (!is_wanted)
            continue;
        char directory[PATH_MAX];
        bool v2 = of[controller].mount_point == of[CGROUP_UNIFIED].mount_point;
        /* Once for each hierarchy, so that all of its controllers get the same. */
        int first = 0, err = 0;
        while (of[first].mount_point != of[controller].mount_point)
            first++;
        if (first < controller)
            snprintf(directory, sizeof(directory), "%s", cgroups->directories[first] ?: "");
        else
            err = choose_directory(cgroups, &of[controller], v2, path, within, directory);
        if (err)
            return error_field_system(error, -err, "linux.cgroupsPath", NULL);
        if (*directory && check_unused(directory, error))
            return -error->code;
        if (*directory && !(cgroups->directories[controller] = memory_string(directory)))
            return error_system(error, ENOMEM, "cannot plan the cgroup");
    }
    return 0;
}

static int plan(struct cgroups *cgroups, const struct cgroups_request *request, struct error *error)
{
    const char *given = request->path ? request->path : "";
    if (!is_plain_path(given))
        return error_field_set(error, EINVAL, "linux.cgroupsPath", "it must hold no \"..\" or newline");
    unsigned wanted =
        request->id || *given ? UINT_MAX : cgroup_limits_controllers(request->resources, &cgroups->ceilings);
    if (!wanted || request->disabled)
        return 0;

    /* The pid keeps apart containers of one name in different state directories. */
    char name[NAME_MAX], path[PATH_MAX];
    if (request->id)
        snprintf(name, sizeof(name), "csbx-%.128s-%d%s", request->id, getpid(), cgroup_pid_suffix());
    else
        snprintf(name, sizeof(name), CGROUP_ANONYMOUS_PREFIX "%d%s", getpid(), cgroup_pid_suffix());
    /* Otherwise it is placed as by runc, since engines' verbs and such settings need the controllers. */
    bool within =
        (!request->id || request->is_job) && !*given && !cgroup_limits_need_controller(request->resources);
    if (!request->systemd)
        return choose_directories(cgroups, *given ? given : name, wanted, within, error);
    int err = systemd_plan(cgroups, given, name, path, error);
    return err ? err : choose_directories(cgroups, path, UINT_MAX, false, error);
}

int cgroups_plan(struct cgroups *cgroups, const struct cgroups_request *request, struct error *error)
{
    *cgroups = (struct cgroups){.ceilings = *request->ceilings};
    int err = plan(cgroups, request, error);
    if (err)
        cgroups_free(cgroups);
    return err;
}

void cgroups_free(struct cgroups *cgroups)
{
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++)
        memory_free(cgroups->directories[controller]);
    if (cgroups->oom_signal)
        fd_close(&cgroups->oom_signal);
    memory_free(cgroups->unit);
    memory_free(cgroups->slice);
    *cgroups = (struct cgroups){0};
}

/* Lines of "key=value". A directory's key is its controller's name. */
void cgroups_save(const struct cgroups *cgroups, struct buffer *text)
{
    const struct policy_ceilings *ceilings = &cgroups->ceilings;
    buffer_printf(text, STORED_VERSION "\nceilings=%" PRIu64 " %" PRIu64 " %" PRIu64, ceilings->memory,
                  ceilings->millicpus, ceilings->pids);
    if (cgroups->unit)
        buffer_printf(text, "\n%s-unit=%s", cgroups->user_manager ? "user" : "system", cgroups->unit);
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++)
        if (cgroups->directories[controller])
            buffer_printf(text, "\n%s=%s", cgroup_controller_names[controller].v1,
                          cgroups->directories[controller]);
}

static char *value_of(char *line, const char *key)
{
    size_t length = strlen(key);
    return !strncmp(line, key, length) && line[length] == '=' ? line + length + 1 : NULL;
}

static bool load_line(struct cgroups *cgroups, char *line)
{
    char *value = value_of(line, "ceilings");
    if (value) {
        cgroups->ceilings.memory = strtoull(value, &value, 10);
        cgroups->ceilings.millicpus = strtoull(value, &value, 10);
        cgroups->ceilings.pids = strtoull(value, &value, 10);
        return !*value;
    }
    if (!cgroups->unit && (value_of(line, "user-unit") || value_of(line, "system-unit"))) {
        cgroups->user_manager = value_of(line, "user-unit");
        cgroups->unit = memory_string(strchr(line, '=') + 1);
        return cgroups->unit;
    }
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        char **directory = &cgroups->directories[controller];
        value = value_of(line, cgroup_controller_names[controller].v1);
        if (value && !*directory && !strncmp(value, CGROUP_TOP "/", strlen(CGROUP_TOP "/")) &&
            is_plain_path(value))
            return (*directory = memory_string(value));
    }
    return false;
}

int cgroups_load(struct cgroups *cgroups, const char *text, struct error *error)
{
    *cgroups = (struct cgroups){0};
    if (!text || !*text)
        return 0;
    AUTO_FREE char *copy = memory_string(text);
    char *rest = copy;
    bool good = copy && !strcmp(strsep(&rest, "\n"), STORED_VERSION);
    while (good && rest)
        good = load_line(cgroups, strsep(&rest, "\n"));
    if (good)
        return 0;
    cgroups_free(cgroups);
    return error_set(error, EINVAL, "the state's record of the cgroup is damaged");
}
