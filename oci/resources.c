#include "oci/resources.h"

#include <errno.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"

#define MAX_SETTINGS 1024

enum form {
    AMOUNT, /* engines write 0 for "not given" */
    NUMBER, /* 0 means something */
    LIMIT,  /* like AMOUNT, and -1 lifts it */
    FLAG,
    TEXT,
    LIST,
};

/* Where each resource is, under linux.resources. In a LIST's items, `field` holds the amount. */
static const struct {
    const char *name;
    enum form form;
    const char *field;
} places[OCI_RESOURCE_COUNT] = {
    [OCI_MEMORY_LIMIT] = {"memory.limit", LIMIT},
    [OCI_MEMORY_SWAP] = {"memory.swap", LIMIT},
    [OCI_MEMORY_RESERVATION] = {"memory.reservation", LIMIT},
    [OCI_MEMORY_KERNEL_TCP] = {"memory.kernelTCP", LIMIT},
    [OCI_MEMORY_SWAPPINESS] = {"memory.swappiness", NUMBER},
    [OCI_MEMORY_DISABLE_OOM_KILLER] = {"memory.disableOOMKiller", FLAG},
    [OCI_MEMORY_CHECK_BEFORE_UPDATE] = {"memory.checkBeforeUpdate", FLAG},
    [OCI_CPU_SHARES] = {"cpu.shares", AMOUNT},
    [OCI_CPU_PERIOD] = {"cpu.period", AMOUNT},
    [OCI_CPU_QUOTA] = {"cpu.quota", LIMIT},
    [OCI_CPU_BURST] = {"cpu.burst", NUMBER},
    [OCI_CPU_IDLE] = {"cpu.idle", NUMBER},
    [OCI_CPU_REALTIME_PERIOD] = {"cpu.realtimePeriod", AMOUNT},
    [OCI_CPU_REALTIME_RUNTIME] = {"cpu.realtimeRuntime", LIMIT},
    [OCI_CPUSET_CPUS] = {"cpu.cpus", TEXT},
    [OCI_CPUSET_MEMS] = {"cpu.mems", TEXT},
    [OCI_PIDS_LIMIT] = {"pids.limit", LIMIT},
    [OCI_IO_WEIGHT] = {"blockIO.weight", AMOUNT},
    [OCI_IO_LEAF_WEIGHT] = {"blockIO.leafWeight", AMOUNT},
    [OCI_NETWORK_CLASS] = {"network.classID", AMOUNT},
    [OCI_IO_DEVICE_WEIGHT] = {"blockIO.weightDevice", LIST, "weight"},
    [OCI_IO_DEVICE_LEAF_WEIGHT] = {"blockIO.weightDevice", LIST, "leafWeight"},
    [OCI_IO_READ_BYTES] = {"blockIO.throttleReadBpsDevice", LIST, "rate"},
    [OCI_IO_WRITE_BYTES] = {"blockIO.throttleWriteBpsDevice", LIST, "rate"},
    [OCI_IO_READ_OPERATIONS] = {"blockIO.throttleReadIOPSDevice", LIST, "rate"},
    [OCI_IO_WRITE_OPERATIONS] = {"blockIO.throttleWriteIOPSDevice", LIST, "rate"},
    [OCI_HUGE_PAGES] = {"hugepageLimits", LIST, "limit"},
    [OCI_NETWORK_PRIORITY] = {"network.priorities", LIST, "priority"},
    [OCI_UNIFIED] = {"unified"},
};

struct decoding {
    struct oci_resources *out;
    struct buffer *unknown;
};

void oci_resources_free(struct oci_resources *resources)
{
    memory_free(resources->items);
    *resources = (struct oci_resources){0};
}

const struct oci_setting *oci_resources_find(const struct oci_resources *resources,
                                             enum oci_resource resource)
{
    for (size_t i = 0; i < resources->count; i++)
        if (resources->items[i].resource == resource)
            return &resources->items[i];
    return NULL;
}

int64_t oci_resources_amount(const struct oci_resources *resources, enum oci_resource resource)
{
    const struct oci_setting *setting = oci_resources_find(resources, resource);
    return setting ? setting->amount : 0;
}

int oci_resources_set(struct oci_resources *resources, const struct oci_setting *setting)
{
    for (size_t i = 0; i < resources->count; i++) {
        struct oci_setting *old = &resources->items[i];
        if (old->resource == setting->resource && !strcmp(old->subject, setting->subject)) {
            *old = *setting;
            return 0;
        }
    }
    if (resources->count == MAX_SETTINGS)
        return -E2BIG;
    struct oci_setting *items = memory_resize(resources->items, (resources->count + 1) * sizeof(*items));
    if (!items)
        return -ENOMEM;
    items[resources->count++] = *setting;
    resources->items = items;
    return 0;
}

const char *oci_resource_name(enum oci_resource resource)
{
    return places[resource].name;
}

static void add(struct decoding *decoding, struct json value, const struct oci_setting *setting)
{
    int err = oci_resources_set(decoding->out, setting);
    if (err == -E2BIG)
        json_fail(value, "more than %d settings", MAX_SETTINGS);
    else if (err)
        json_fail_memory(value.document);
}

static void copy_text(struct json value, const char *text, char *out, size_t size)
{
    if ((size_t)snprintf(out, size, "%s", text) >= size)
        json_fail(value, "longer than %zu bytes", size - 1);
}

/* Whether `key` is among the space-separated `keys`. */
static bool is_among(const char *key, const char *keys)
{
    size_t length = strlen(key);
    for (const char *at = keys; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == length && !strncmp(at, key, length))
            return true;
    return false;
}

static void note_unknown_keys(struct decoding *decoding, struct json item, const char *list, const char *keys)
{
    json_for_each (member, item, JSON_OBJECT)
        if (!is_among(json_key(member), keys))
            buffer_printf(decoding->unknown, " %s[].%.80s", list, json_key(member));
}

/* Returns the keys that an item of this list has. */
static const char *decode_subject(struct json item, struct oci_setting *setting)
{
    if (setting->resource == OCI_HUGE_PAGES) {
        struct json size = json_require(json_member(item, "pageSize"));
        const char *text = json_string(size);
        size_t digits = strspn(text, "0123456789");
        if (!digits || !is_among(text + digits, "KB MB GB"))
            json_fail(size, "expected a size such as 2MB, found \"%.40s\"", text);
        copy_text(size, text, setting->subject, sizeof(setting->subject));
        return "pageSize limit";
    }
    if (setting->resource == OCI_NETWORK_PRIORITY) {
        struct json name = json_require(json_member(item, "name"));
        if (!*json_string(name) || strpbrk(json_string(name), "/ \n"))
            json_fail(name, "not the name of an interface");
        copy_text(name, json_string(name), setting->subject, IFNAMSIZ);
        return "name priority";
    }
    uint64_t major = json_unsigned(json_require(json_member(item, "major")), UINT32_MAX);
    uint64_t minor = json_unsigned(json_require(json_member(item, "minor")), UINT32_MAX);
    snprintf(setting->subject, sizeof(setting->subject), "%" PRIu64 ":%" PRIu64, major, minor);
    return strcmp(places[setting->resource].field, "rate") ? "major minor weight leafWeight"
                                                           : "major minor rate";
}

static void decode_list(struct decoding *decoding, struct json list, enum oci_resource resource)
{
    bool optional = resource == OCI_IO_DEVICE_WEIGHT || resource == OCI_IO_DEVICE_LEAF_WEIGHT;
    json_for_each (item, list, JSON_ARRAY) {
        struct oci_setting setting = {.resource = resource};
        const char *keys = decode_subject(json_require(item), &setting);
        if (resource != OCI_IO_DEVICE_LEAF_WEIGHT)
            note_unknown_keys(decoding, item, places[resource].name, keys);
        struct json field = json_member(item, places[resource].field);
        uint64_t amount = json_unsigned(optional ? field : json_require(field), UINT64_MAX);
        setting.amount = amount > INT64_MAX ? OCI_UNLIMITED : (int64_t)amount;
        if (amount || !optional)
            add(decoding, item, &setting);
    }
}

static void decode_value(struct decoding *decoding, struct json value, enum oci_resource resource)
{
    struct oci_setting setting = {.resource = resource};
    enum form form = places[resource].form;
    if (form == TEXT)
        copy_text(value, json_string(value), setting.text, sizeof(setting.text));
    else if (form == FLAG)
        setting.amount = json_boolean(value);
    else if (form == LIMIT)
        setting.amount = json_signed(value, OCI_UNLIMITED, INT64_MAX);
    else
        setting.amount = (int64_t)json_unsigned(value, UINT64_MAX);

    /* Engines write the largest number, which wraps, for the host's own swappiness. */
    if (form != LIMIT && setting.amount < 0)
        return;
    if (setting.amount || *setting.text ||
        ((form == NUMBER || resource == OCI_PIDS_LIMIT) && json_present(value)))
        add(decoding, value, &setting);
}

static void decode_member(struct decoding *decoding, struct json member, const char *group)
{
    char name[128];
    snprintf(name, sizeof(name), "%s%s%.80s", group, *group ? "." : "", json_key(member));
    /* Linux has dropped the kernel memory limit, and always accounts hierarchically. */
    bool known = is_among(name, "memory.kernel memory.useHierarchy");
    for (int resource = 0; resource < OCI_UNIFIED && !strchr(json_key(member), '.'); resource++) {
        if (strcmp(places[resource].name, name) != 0)
            continue;
        known = true;
        if (places[resource].form == LIST)
            decode_list(decoding, member, resource);
        else
            decode_value(decoding, member, resource);
    }
    if (!known)
        buffer_printf(decoding->unknown, " %s", name);
}

static void decode_unified(struct decoding *decoding, struct json files)
{
    json_for_each (file, files, JSON_OBJECT) {
        struct oci_setting setting = {.resource = OCI_UNIFIED};
        const char *name = json_key(file);
        if (strchr(name, '/') || !strchr(name, '.') || name[0] == '.')
            json_fail(file, "expected a name of the form CONTROLLER.FILE");
        if (is_among(name, "cgroup.procs cgroup.threads cgroup.kill cgroup.freeze"))
            json_fail(file, "this file is no limit");
        copy_text(file, name, setting.subject, sizeof(setting.subject));
        copy_text(file, json_string(json_require(file)), setting.text, sizeof(setting.text));
        add(decoding, file, &setting);
    }
}

/* Both limit what a guest cannot reach anyway: the host's devices. */
static void check_devices(struct decoding *decoding, struct json section)
{
    json_for_each (rule, json_member(section, "devices"), JSON_ARRAY) {
        json_boolean(json_member(rule, "allow"));
        note_unknown_keys(decoding, rule, "devices", "allow type major minor access");
    }
    json_for_each (device, json_member(section, "rdma"), JSON_OBJECT) {
        json_unsigned(json_member(device, "hcaHandles"), UINT32_MAX);
        json_unsigned(json_member(device, "hcaObjects"), UINT32_MAX);
        note_unknown_keys(decoding, device, "rdma", "hcaHandles hcaObjects");
    }
}

void oci_decode_resources(struct json section, struct oci_resources *out, struct buffer *unknown)
{
    struct decoding decoding = {out, unknown};
    check_devices(&decoding, section);
    decode_unified(&decoding, json_member(section, "unified"));
    json_for_each (member, section, JSON_OBJECT) {
        const char *key = json_key(member);
        if (is_among(key, "memory cpu pids blockIO network"))
            json_for_each (inner, member, JSON_OBJECT)
                decode_member(&decoding, inner, key);
        else if (!is_among(key, "devices rdma unified"))
            decode_member(&decoding, member, "");
    }
}

void oci_resources_settle_zero_pids(struct oci_resources *resources, const char *manager)
{
    for (size_t i = 0; i < resources->count; i++)
        if (resources->items[i].resource == OCI_PIDS_LIMIT && !resources->items[i].amount)
            resources->items[i].amount = manager && !strcmp(manager, "libpod") ? OCI_UNLIMITED : 1;
}

void oci_resources_warn(const char *source, const struct buffer *unknown)
{
    if (unknown->size)
        log_warning("%s: ignoring unknown keys, which set no limit:%s", source, buffer_text(unknown));
}
