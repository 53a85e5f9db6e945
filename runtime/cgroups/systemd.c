#include "runtime/cgroups/systemd.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "broker/spawn/privileges.h"
#include "runtime/cgroups/dbus.h"
#include "runtime/cgroups/files.h"

#define MANAGER "org.freedesktop.systemd1.Manager"
#define CONTAINER_DIRECTORY "container"
#define TIMEOUT (30 * SECOND)
#define MAX_BYTES (64 * KIB)

/* The bus if there is one, and otherwise the manager's own socket. */
static int connect_to_manager(struct dbus *bus, bool user_manager, struct error *error)
{
    char own[32], path[PATH_MAX];
    snprintf(own, sizeof(own), "/run/user/%u", geteuid());
    const char *directory = user_manager ? getenv("XDG_RUNTIME_DIR") : "/run";
    if (!directory)
        directory = own;
    snprintf(path, sizeof(path), "%s/%s", directory, user_manager ? "bus" : "dbus/system_bus_socket");
    if (!access(path, F_OK))
        return dbus_open(bus, path, false, error);
    snprintf(path, sizeof(path), "%s/systemd/private", directory);
    return dbus_open(bus, path, true, error);
}

static int call_manager(const struct cgroups *cgroups, struct dbus_call call, struct buffer *reply,
                        struct error *error)
{
    CLEANUP(dbus_close) struct dbus bus;
    call.destination = "org.freedesktop.systemd1";
    call.object = "/org/freedesktop/systemd1";
    if (connect_to_manager(&bus, cgroups->user_manager, error) || dbus_call(&bus, &call, reply, error))
        return error_prefix(error, "--systemd-cgroup: systemd's %s manager",
                            cgroups->user_manager ? "user" : "system");
    return 0;
}

static int append_manager_cgroup(const struct cgroups *cgroups, struct buffer *path, struct error *error)
{
    AUTO_BUFFER struct buffer arguments = BUFFER_INIT(MAX_BYTES), reply = BUFFER_INIT(MAX_BYTES);
    dbus_put_string(&arguments, MANAGER);
    dbus_put_string(&arguments, "ControlGroup");
    struct dbus_call get = {.interface = "org.freedesktop.DBus.Properties", "Get", "ss", &arguments};
    if (call_manager(cgroups, get, &reply, error))
        return -error->code;
    const char *cgroup = dbus_variant_string(&reply);
    if (!cgroup)
        return error_set(error, EPROTO, "--systemd-cgroup: systemd does not say where its cgroup is");
    buffer_printf(path, "%s", strcmp(cgroup, "/") ? cgroup : "");
    return 0;
}

static bool is_slice(const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (!strcmp(name, "-.slice"))
        return true;
    return suffix && suffix > name && !strcmp(suffix, ".slice") && *name != '-' && suffix[-1] != '-' &&
           !strstr(name, "--");
}

/* "a-b.slice" lies in "a.slice". */
static void append_slice(struct buffer *path, const char *slice)
{
    if (!strcmp(slice, "-.slice"))
        return;
    for (const char *dash = slice; (dash = strchr(dash + 1, '-'));)
        buffer_printf(path, "/%.*s.slice", (int)(dash - slice), slice);
    buffer_printf(path, "/%s", slice);
}

static int name_unit(struct cgroups *cgroups, const char *given, const char *own_name)
{
    char words[NAME_MAX * 3], unit[NAME_MAX + 1], *name = words;
    if (snprintf(words, sizeof(words), "%s%s", *given ? given : "::", *given ? "" : own_name) >=
        (int)sizeof(words))
        return -EINVAL;
    const char *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");
    if (!*slice)
        slice = cgroups->user_manager ? "user.slice" : "system.slice";
    if (!name || !*name || strchr(name, ':') || strchr(given, '/') || !is_slice(slice) ||
        snprintf(unit, sizeof(unit), "%s%s%s.scope", prefix, *prefix ? "-" : "", name) >= (int)sizeof(unit))
        return -EINVAL;
    /* An id may hold one, and a unit's name may not. */
    for (char *plus = unit; (plus = strchr(plus, '+'));)
        *plus = '_';
    cgroups->unit = memory_string(unit);
    cgroups->slice = memory_string(slice);
    return cgroups->unit && cgroups->slice ? 0 : -ENOMEM;
}

int systemd_plan(struct cgroups *cgroups, const char *given, const char *name, char path[PATH_MAX],
                 struct error *error)
{
    AUTO_BUFFER struct buffer whole = BUFFER_INIT(PATH_MAX - 1);
    cgroups->user_manager = privileges_are_rootless();
    int err = name_unit(cgroups, given, name);
    if (err)
        return error_field_set(error, -err, "linux.cgroupsPath",
                               "--systemd-cgroup needs the form \"NAME.slice:prefix:name\", found \"%.200s\"",
                               given);
    if (append_manager_cgroup(cgroups, &whole, error))
        return -error->code;
    append_slice(&whole, cgroups->slice);
    buffer_printf(&whole, "/%s/" CONTAINER_DIRECTORY, cgroups->unit);
    snprintf(path, PATH_MAX, "%s", buffer_text(&whole));
    return whole.failed ? error_field_system(error, ENAMETOOLONG, "linux.cgroupsPath", NULL) : 0;
}

static void open_property(struct buffer *out, const char *name, const char *type)
{
    buffer_align(out, 8);
    dbus_put_string(out, name);
    dbus_put_signature(out, type);
}

static void put_wide_number(struct buffer *out, uint64_t number)
{
    buffer_align(out, sizeof(number));
    buffer_append(out, &number, sizeof(number));
}

static void put_properties(struct buffer *out, const struct cgroups *cgroups, pid_t pid)
{
    open_property(out, "Description", "s");
    dbus_put_string(out, "csbx container");
    open_property(out, "Slice", "s");
    dbus_put_string(out, cgroups->slice);
    open_property(out, "Delegate", "b");
    dbus_put_number(out, true);
    open_property(out, "DefaultDependencies", "b");
    dbus_put_number(out, false);
    open_property(out, "CollectMode", "s");
    dbus_put_string(out, "inactive-or-failed");
    /* The default would lie above the container's own limit. */
    open_property(out, "TasksMax", "t");
    put_wide_number(out, UINT64_MAX);
    open_property(out, "PIDs", "au");
    struct dbus_array pids = dbus_open_array(out, sizeof(uint32_t));
    dbus_put_number(out, (uint32_t)pid);
    dbus_close_array(out, pids);
}

static bool is_in_scope(const struct cgroups *cgroups, pid_t pid)
{
    char process[32], ending[NAME_MAX + 3];
    snprintf(process, sizeof(process), "/proc/%d", pid);
    snprintf(ending, sizeof(ending), "%s\n", cgroups->unit);
    AUTO_BUFFER struct buffer memberships = BUFFER_INIT(MAX_BYTES);
    cgroup_read(process, "cgroup", &memberships);
    return strstr(buffer_text(&memberships), ending);
}

/* systemd does one thing at a time, so once it answers it has finished what it was seen doing. */
static int await_manager(const struct cgroups *cgroups, struct error *error)
{
    AUTO_BUFFER struct buffer reply = BUFFER_INIT(MAX_BYTES);
    return call_manager(cgroups,
                        (struct dbus_call){.interface = "org.freedesktop.DBus.Peer", .method = "Ping"},
                        &reply, error);
}

int systemd_start(const struct cgroups *cgroups, pid_t pid, struct error *error)
{
    AUTO_BUFFER struct buffer arguments = BUFFER_INIT(MAX_BYTES), reply = BUFFER_INIT(MAX_BYTES);
    dbus_put_string(&arguments, cgroups->unit);
    dbus_put_string(&arguments, "fail");
    struct dbus_array properties = dbus_open_array(&arguments, 8);
    put_properties(&arguments, cgroups, pid);
    dbus_close_array(&arguments, properties);
    dbus_close_array(&arguments, dbus_open_array(&arguments, 8));
    struct dbus_call start = {.interface = MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))", &arguments};
    if (call_manager(cgroups, start, &reply, error))
        return -error->code;

    struct timespec moment = time_to_timespec(MILLISECOND);
    for (int64_t deadline = clock_now() + TIMEOUT; !is_in_scope(cgroups, pid); nanosleep(&moment, NULL))
        if (clock_now() > deadline)
            return error_set(error, ETIMEDOUT,
                             "--systemd-cgroup: systemd has not started %s; see its journal", cgroups->unit);
    /* In version 1 it goes on to move the process in the other hierarchies. */
    return cgroup_is_v2(cgroups, CGROUP_MEMORY) ? 0 : await_manager(cgroups, error);
}

static void put_property(struct buffer *out, const struct systemd_property *property)
{
    open_property(out, property->name, *property->device ? "a(st)" : "t");
    if (!*property->device) {
        put_wide_number(out, property->value);
        return;
    }
    char path[64];
    snprintf(path, sizeof(path), "/dev/block/%s", property->device);
    struct dbus_array devices = dbus_open_array(out, 8);
    dbus_put_string(out, path);
    put_wide_number(out, property->value);
    dbus_close_array(out, devices);
}

int systemd_set_properties(const struct cgroups *cgroups, const struct systemd_property *properties,
                           size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer arguments = BUFFER_INIT(MAX_BYTES), reply = BUFFER_INIT(MAX_BYTES);
    dbus_put_string(&arguments, cgroups->unit);
    dbus_put_number(&arguments, true); /* not stored across a reboot */
    struct dbus_array list = dbus_open_array(&arguments, 8);
    for (size_t i = 0; i < count; i++)
        put_property(&arguments, &properties[i]);
    dbus_close_array(&arguments, list);
    struct dbus_call set = {.interface = MANAGER, "SetUnitProperties", "sba(sv)", &arguments};
    return call_manager(cgroups, set, &reply, error);
}

void systemd_stop(const struct cgroups *cgroups)
{
    AUTO_BUFFER struct buffer arguments = BUFFER_INIT(MAX_BYTES), reply = BUFFER_INIT(MAX_BYTES);
    struct error ignored;
    dbus_put_string(&arguments, cgroups->unit);
    dbus_put_string(&arguments, "replace");
    call_manager(cgroups, (struct dbus_call){.interface = MANAGER, "StopUnit", "ss", &arguments}, &reply,
                 &ignored);
    /* It knows nothing of the scope's directory in a v1 hierarchy that it does not manage. */
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *directory = cgroups->directories[controller];
        char scope[PATH_MAX];
        if (!directory || cgroup_is_v2(cgroups, controller))
            continue;
        snprintf(scope, sizeof(scope), "%.*s", (int)(strrchr(directory, '/') - directory), directory);
        rmdir(scope);
    }
}
