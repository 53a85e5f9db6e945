#include "runtime/container/namespaces/id_maps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "runtime/container/host_process.h"

struct id_kind {
    const char *field, *file, *helper, *subid_file;
};

static const struct id_kind users = {"uidMappings", "uid_map", "newuidmap", "/etc/subuid"};
static const struct id_kind groups = {"gidMappings", "gid_map", "newgidmap", "/etc/subgid"};

static void append_rows(struct buffer *text, const struct oci_id_mappings *mappings)
{
    for (const struct oci_id_mapping *row = mappings->items; row < mappings->items + mappings->count; row++)
        buffer_printf(text, "%u %u %u\n", row->container_id, row->host_id, row->size);
}

static int write_by_helper(const struct id_kind *kind, const struct oci_id_mappings *mappings, pid_t pid,
                           struct error *error)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(MIB);
    AUTO_BUFFER struct buffer output = BUFFER_INIT(MIB);
    buffer_printf(&line, "%s %d\n", kind->helper, pid);
    append_rows(&line, mappings);
    size_t count = 2 + 3 * mappings->count;
    AUTO_FREE char **arguments = memory_array(count + 1, sizeof(char *));
    if (!arguments || line.failed)
        return error_field_system(error, ENOMEM, ERROR_FIELD("linux.%s", kind->field), NULL);
    char *rest = line.data;
    for (size_t i = 0; i < count; i++)
        arguments[i] = strsep(&rest, " \n");

    int status = host_process_capture(arguments, STDERR_FILENO, &output);
    if (status < 0)
        return error_field_system(
            error, -status, ERROR_FIELD("linux.%s", kind->field),
            "an ordinary user can map more than their own id only with %s (package uidmap)", kind->helper);
    if (status)
        return error_field_set(error, EPERM, ERROR_FIELD("linux.%s", kind->field), "%.*s (see %s)",
                               (int)strcspn(buffer_text(&output), "\n"), buffer_text(&output),
                               kind->subid_file);
    return 0;
}

static int write_directly(pid_t pid, const char *file, const char *text)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
    return fd_write_text(AT_FDCWD, path, text);
}

static int write_map(const struct id_kind *kind, const struct oci_id_mappings *mappings, uint32_t own_id,
                     pid_t pid, struct error *error)
{
    bool only_own = mappings->count == 1 && mappings->items->size == 1 && mappings->items->host_id == own_id;
    if (geteuid() && !only_own)
        return write_by_helper(kind, mappings, pid, error);

    /* The host lets an ordinary user map their group only once nobody can drop the others. */
    int err = geteuid() && kind == &groups ? write_directly(pid, "setgroups", "deny") : 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PAGE_BYTES);
    append_rows(&text, mappings);
    if (!err)
        err = text.failed ? -E2BIG : write_directly(pid, kind->file, buffer_text(&text));
    if (err == -EPERM && !geteuid())
        return error_system(error, EPERM,
                            "cannot write a user namespace's %s (root needs CAP_SETUID, CAP_SETGID and "
                            "CAP_SETFCAP for that; or run csbx as an ordinary user)",
                            kind->file);
    if (err)
        return error_field_system(
            error, -err,
            ERROR_FIELD("linux.%s%s", kind->field, err == -EINVAL ? " (no two ranges may overlap)" : ""),
            NULL);
    return 0;
}

int id_maps_write(const struct oci_config *config, pid_t pid, struct error *error)
{
    int err = write_map(&users, &config->uid_mappings, geteuid(), pid, error);
    return err ? err : write_map(&groups, &config->gid_mappings, getegid(), pid, error);
}

static void append_available(const struct id_kind *kind, uint32_t own_id, struct buffer *rows)
{
    char path[32], map[PAGE_BYTES * 4];
    struct oci_id_mapping row = {.host_id = own_id, .size = 1};
    snprintf(path, sizeof(path), "/proc/self/%s", kind->file);
    if (geteuid() || fd_read_text(AT_FDCWD, path, map, sizeof(map)) <= 0) {
        buffer_append(rows, &row, sizeof(row));
        return;
    }
    int length;
    for (const char *at = map; sscanf(at, "%u %*u %u%n", &row.host_id, &row.size, &length) == 2;
         at += length) {
        row.container_id = row.host_id;
        buffer_append(rows, &row, sizeof(row));
    }
}

void id_maps_available(struct buffer *user_rows, struct buffer *group_rows)
{
    append_available(&users, geteuid(), user_rows);
    append_available(&groups, getegid(), group_rows);
}
