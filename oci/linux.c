#include <sys/mount.h>

#include "oci/decode.h"

/* The most lines that the kernel takes in a uid_map. */
#define MOST_ID_MAPPINGS 340

static const char *const namespace_names[OCI_NAMESPACE_COUNT] = {
    [OCI_NAMESPACE_USER] = "user",       [OCI_NAMESPACE_PID] = "pid",   [OCI_NAMESPACE_MOUNT] = "mount",
    [OCI_NAMESPACE_NETWORK] = "network", [OCI_NAMESPACE_IPC] = "ipc",   [OCI_NAMESPACE_UTS] = "uts",
    [OCI_NAMESPACE_CGROUP] = "cgroup",   [OCI_NAMESPACE_TIME] = "time",
};

static const struct oci_undecoded undecoded[] = {
    {"seccomp", JSON_OBJECT},      {"mountLabel", JSON_STRING},
    {"intelRdt", JSON_OBJECT},     {"personality", JSON_OBJECT},
    {"timeOffsets", JSON_OBJECT},  {"netDevices", JSON_OBJECT},
    {"memoryPolicy", JSON_OBJECT}, {0},
};

const char *oci_namespace_name(enum oci_namespace_type type)
{
    return namespace_names[type];
}

static void decode_namespace(struct oci_decoder *decoder, struct json item)
{
    struct json type = json_member(item, "type"), path = json_member(item, "path");
    int index = json_choice(type, "namespace", namespace_names, ARRAY_SIZE(namespace_names));
    if (index < 0)
        return;
    struct oci_namespace *out = &decoder->config->namespaces[index];
    if (out->given)
        json_fail(type, "the %s namespace is given twice", namespace_names[index]);
    out->given = true;
    if (json_string(path)[0])
        out->path = oci_copy_absolute_path(decoder, path);
}

static struct oci_id_mapping decode_id_mapping(struct json item)
{
    struct oci_id_mapping mapping;
    mapping.container_id =
        (uint32_t)json_unsigned(json_require(json_member(item, "containerID")), OCI_MOST_ID);
    mapping.host_id = (uint32_t)json_unsigned(json_require(json_member(item, "hostID")), OCI_MOST_ID);
    struct json size = json_require(json_member(item, "size"));
    mapping.size = (uint32_t)json_unsigned(size, UINT32_MAX - MAX(mapping.container_id, mapping.host_id));
    if (!mapping.size)
        json_fail(size, "a mapping needs at least one id");
    return mapping;
}

static struct oci_id_mappings decode_id_mappings(struct oci_decoder *decoder, struct json array)
{
    size_t count = json_count(array);
    if (count > MOST_ID_MAPPINGS)
        json_fail(array, "more than %d mappings", MOST_ID_MAPPINGS);
    struct oci_id_mappings mappings = {.items = oci_allocate(decoder, count, sizeof(*mappings.items))};
    json_for_each (item, array, JSON_ARRAY)
        mappings.items[mappings.count++] = decode_id_mapping(json_require(item));
    return mappings;
}

/* Rules that only deny devices ask for nothing: a guest reaches no device of the host. */
static bool asks_for_resources(struct json resources)
{
    struct json devices = json_member(resources, "devices");
    bool asks = false;
    json_for_each (rule, devices, JSON_ARRAY)
        asks |= json_boolean(json_member(rule, "allow"));
    json_for_each (member, resources, JSON_OBJECT)
        asks |= member.node != devices.node && !json_is_blank(member);
    return asks;
}

static unsigned long decode_propagation(struct json name)
{
    static const char *const names[] = {"shared",  "slave",  "private",  "unbindable",
                                        "rshared", "rslave", "rprivate", "runbindable"};
    static const unsigned long flags[] = {MS_SHARED, MS_SLAVE, MS_PRIVATE, MS_UNBINDABLE};
    int index = json_string(name)[0] ? json_choice(name, "propagation", names, ARRAY_SIZE(names)) : -1;
    if (index < 0)
        return 0;
    return flags[index % ARRAY_SIZE(flags)] | (names[index][0] == 'r' ? MS_REC : 0);
}

void oci_decode_linux(struct oci_decoder *decoder, struct json section)
{
    struct oci_config *config = decoder->config;
    json_for_each (item, json_member(section, "namespaces"), JSON_ARRAY)
        decode_namespace(decoder, json_require(item));
    config->uid_mappings = decode_id_mappings(decoder, json_member(section, "uidMappings"));
    config->gid_mappings = decode_id_mappings(decoder, json_member(section, "gidMappings"));
    config->masked_paths =
        oci_copy_each(decoder, json_member(section, "maskedPaths"), oci_copy_absolute_path);
    config->readonly_paths =
        oci_copy_each(decoder, json_member(section, "readonlyPaths"), oci_copy_absolute_path);
    config->sysctls = oci_copy_pairs(decoder, json_member(section, "sysctl"));
    struct json cgroups_path = json_member(section, "cgroupsPath");
    config->cgroups_path = json_string(cgroups_path)[0] ? oci_copy(decoder, cgroups_path) : NULL;
    config->root_propagation = decode_propagation(json_member(section, "rootfsPropagation"));
    oci_decode_devices(decoder, json_member(section, "devices"));

    if (asks_for_resources(json_member(section, "resources")))
        oci_note_undecoded(decoder, "linux.", "resources");
    oci_check_undecoded(decoder, section, "linux.", undecoded);
}
