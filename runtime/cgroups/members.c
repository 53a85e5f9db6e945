/* A cgroup's processes: listing them, freezing them, and removing the cgroup with them. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/systemd.h"

#define TIMEOUT (10 * SECOND)

int cgroup_read_pids(const char *directory, struct buffer *pids)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(64 * MIB);
    int err = cgroup_read(directory, "cgroup.procs", &text);
    for (char *rest = text.data; !err && rest;) {
        /* A process in another pid namespace is listed as 0. */
        pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);
        if (pid > 0)
            buffer_append(pids, &pid, sizeof(pid));
    }
    return !err && pids->failed ? -ENOMEM : err;
}

static int compare_pids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

/* The host lists a pid twice if it is used again during the reading. */
static void drop_repeats(struct buffer *list)
{
    pid_t *pids = (pid_t *)list->data;
    size_t count = list->size / sizeof(*pids), kept = 0;
    if (count)
        qsort(pids, count, sizeof(*pids), compare_pids);
    for (size_t i = 0; i < count; i++)
        if (!kept || pids[i] != pids[kept - 1])
            pids[kept++] = pids[i];
    buffer_truncate(list, kept * sizeof(*pids));
}

int cgroups_list_pids(const struct cgroups *cgroups, struct buffer *pids, struct error *error)
{
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *directory = cgroups->directories[controller];
        if (!directory)
            continue;
        int err = cgroup_read_pids(directory, pids);
        drop_repeats(pids);
        return err ? error_system(error, -err, "cannot list the cgroup %s", directory) : 0;
    }
    return error_set(error, EOPNOTSUPP, "the container has no cgroup");
}

/* Sleeps for a moment. False once the deadline has passed. */
static bool may_retry(int64_t deadline)
{
    struct timespec moment = time_to_timespec(MILLISECOND / 2);
    nanosleep(&moment, NULL);
    return clock_now() < deadline;
}

static int ask_freezer(const struct cgroups *cgroups, bool frozen)
{
    const char *directory = cgroups->directories[CGROUP_FREEZER];
    if (cgroup_is_v2(cgroups, CGROUP_FREEZER))
        return cgroup_write(directory, "cgroup.freeze", "%d", frozen);
    return cgroup_write(directory, "freezer.state", "%s", frozen ? "FROZEN" : "THAWED");
}

bool cgroup_is_frozen(const struct cgroups *cgroups)
{
    const char *directory = cgroups->directories[CGROUP_FREEZER];
    if (cgroup_is_v2(cgroups, CGROUP_FREEZER))
        return cgroup_number(directory, "cgroup.events", "frozen");
    AUTO_BUFFER struct buffer state = BUFFER_INIT(KIB);
    cgroup_read(directory, "freezer.state", &state);
    return cgroup_list_has(buffer_text(&state), "FROZEN");
}

int cgroups_freeze(const struct cgroups *cgroups, bool frozen, struct error *error)
{
    if (!cgroups->directories[CGROUP_FREEZER])
        return error_set(error, EOPNOTSUPP, "the container has no cgroup with a freezer");
    int err = ask_freezer(cgroups, frozen);
    for (int64_t deadline = clock_now() + TIMEOUT; !err && frozen && !cgroup_is_frozen(cgroups);) {
        /* Version 1 tries again only when it is asked again. */
        err = may_retry(deadline) ? ask_freezer(cgroups, true) : -ETIMEDOUT;
        if (err)
            ask_freezer(cgroups, false);
    }
    return err ? error_system(error, -err, "cannot %s the cgroup %s", frozen ? "freeze" : "thaw",
                              cgroups->directories[CGROUP_FREEZER])
               : 0;
}

static void kill_members(const struct cgroups *cgroups, const char *directory)
{
    AUTO_BUFFER struct buffer pids = BUFFER_INIT(64 * MIB);
    cgroup_read_pids(directory, &pids);
    pid_t pid;
    for (struct reader rest = READER_INIT(pids.data, pids.size); reader_copy(&rest, &pid, sizeof(pid));)
        kill(pid, SIGKILL);
    /* In version 1 a frozen process does not die. */
    ask_freezer(cgroups, false);
}

static int remove_if_cgroup(const char *path, const struct stat *status, int type, struct FTW *place)
{
    if (type == FTW_DP && place->level)
        rmdir(path);
    return 0;
}

/* The host keeps a cgroup that has children. Those with processes may be another container's, and stay. */
static void remove_empty_children(const char *directory)
{
    nftw(directory, remove_if_cgroup, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* A `csbx run` without an id that is killed leaves its cgroup, and no state that names it. */
static void remove_abandoned(const char *directory)
{
    const char *name = strrchr(directory, '/') + 1;
    size_t prefix = strlen(CGROUP_ANONYMOUS_PREFIX);
    if (strncmp(name, CGROUP_ANONYMOUS_PREFIX, prefix) != 0)
        return;
    char parent[PATH_MAX];
    snprintf(parent, sizeof(parent), "%.*s", (int)(name - directory), directory);
    DIR *siblings = opendir(parent);
    if (!siblings)
        return;
    for (const struct dirent *entry; (entry = readdir(siblings));) {
        if (strncmp(entry->d_name, CGROUP_ANONYMOUS_PREFIX, prefix) != 0)
            continue;
        char *suffix;
        pid_t maker = (pid_t)strtol(entry->d_name + prefix, &suffix, 10);
        if (maker > 0 && !strcmp(suffix, cgroup_pid_suffix()) && kill(maker, 0) && errno == ESRCH)
            unlinkat(dirfd(siblings), entry->d_name, AT_REMOVEDIR);
    }
    closedir(siblings);
}

int cgroups_destroy(const struct cgroups *cgroups, struct error *error)
{
    int64_t deadline = clock_now() + TIMEOUT;
    int err = 0;
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *directory = cgroups->directories[controller];
        if (!cgroup_is_distinct(cgroups, controller))
            continue;
        long result;
        while ((result = errno_result(rmdir(directory))) == -EBUSY && may_retry(deadline)) {
            kill_members(cgroups, directory);
            remove_empty_children(directory);
        }
        /* An empty cgroup that somebody else made may be beyond this user's right to remove. */
        if (result && result != -ENOENT && result != -EACCES)
            err = error_system(error, (int)-result, "cannot remove the cgroup %s", directory);
        remove_abandoned(directory);
    }
    if (cgroups->unit)
        systemd_stop(cgroups);
    return err;
}
