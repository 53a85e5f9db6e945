#include "runtime/cgroups/scope_weights.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cgroups/files.h"
#include "runtime/cgroups/systemd.h"

#define DEFAULT_WEIGHT 100

/* The container's cgroup is read back, since its files have each value in the form that the host takes. */
struct copy {
    const struct cgroups *cgroups;
    const struct oci_resources *settings;
    struct buffer properties;
};

static bool names_file(const struct copy *copy, const char *file)
{
    for (size_t i = 0; i < copy->settings->count; i++)
        if (copy->settings->items[i].resource == OCI_UNIFIED &&
            !strcmp(copy->settings->items[i].subject, file))
            return true;
    return false;
}

static bool names(const struct copy *copy, enum oci_resource resource)
{
    return oci_resources_find(copy->settings, resource);
}

static void add(struct copy *copy, struct systemd_property property)
{
    buffer_append(&copy->properties, &property, sizeof(property));
}

static void add_cpu(struct copy *copy)
{
    const char *directory = copy->cgroups->directories[CGROUP_CPU];
    if (!cgroup_is_v2(copy->cgroups, CGROUP_CPU)) {
        if (names(copy, OCI_CPU_SHARES))
            add(copy, (struct systemd_property){"CPUShares",
                                                .value = cgroup_number(directory, "cpu.shares", NULL)});
    } else if (names(copy, OCI_CPU_SHARES) || names(copy, OCI_CPU_IDLE) || names_file(copy, "cpu.weight") ||
               names_file(copy, "cpu.weight.nice") || names_file(copy, "cpu.idle")) {
        /* For systemd a weight of 0 is cpu.idle. */
        uint64_t weight =
            cgroup_number(directory, "cpu.idle", NULL) ? 0 : cgroup_number(directory, "cpu.weight", NULL);
        add(copy, (struct systemd_property){"CPUWeight", .value = weight});
    }
}

static void add_memory(struct copy *copy)
{
    const char *directory = copy->cgroups->directories[CGROUP_MEMORY];
    if (names(copy, OCI_MEMORY_RESERVATION) || names_file(copy, "memory.low"))
        add(copy,
            (struct systemd_property){"MemoryLow", .value = cgroup_number(directory, "memory.low", NULL)});
    if (names_file(copy, "memory.min"))
        add(copy,
            (struct systemd_property){"MemoryMin", .value = cgroup_number(directory, "memory.min", NULL)});
}

/* Either file has a line "default WEIGHT", and "MAJOR:MINOR WEIGHT" for each device that has its own. */
static void add_io(struct copy *copy)
{
    const char *directory = copy->cgroups->directories[CGROUP_IO];
    bool by_file = names_file(copy, "io.weight");
    if (!by_file && !names(copy, OCI_IO_WEIGHT) && !names(copy, OCI_IO_DEVICE_WEIGHT) &&
        !names_file(copy, "io.bfq.weight"))
        return;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    bool bfq = !by_file && !cgroup_read(directory, "io.bfq.weight", &text);
    if (!bfq)
        cgroup_read(directory, "io.weight", &text);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && strchr(line, ' ');) {
        const char *subject = strsep(&line, " ");
        struct systemd_property property = {"IOWeight", .value = strtoull(line, NULL, 10)};
        /* systemd maps its weights from the default to 10,000 onto BFQ's from the default to 1,000. */
        if (bfq && property.value > DEFAULT_WEIGHT)
            property.value = DEFAULT_WEIGHT + (property.value - DEFAULT_WEIGHT) * 11;
        if (strcmp(subject, "default") != 0) {
            property.name = "IODeviceWeight";
            snprintf(property.device, sizeof(property.device), "%s", subject);
        }
        add(copy, property);
    }
}

int scope_weights_copy(const struct cgroups *cgroups, const struct oci_resources *settings,
                       struct error *error)
{
    struct copy copy = {cgroups, settings, BUFFER_INIT(MIB)};
    if (cgroup_has(cgroups, CGROUP_CPU))
        add_cpu(&copy);
    if (cgroup_is_v2(cgroups, CGROUP_MEMORY) && cgroup_has(cgroups, CGROUP_MEMORY))
        add_memory(&copy);
    if (cgroup_is_v2(cgroups, CGROUP_IO) && cgroup_has(cgroups, CGROUP_IO))
        add_io(&copy);
    AUTO_BUFFER struct buffer properties = copy.properties;
    if (properties.failed)
        return error_system(error, ENOMEM, "cannot give %s its weights", cgroups->unit);
    size_t count = properties.size / sizeof(struct systemd_property);
    return count ? systemd_set_properties(cgroups, (const void *)properties.data, count, error) : 0;
}
