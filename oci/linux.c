#include <string.h>
#include <sys/mount.h>
#include <sys/personality.h>

#include "base/clock.h"
#include "oci/decode.h"

/* The most lines that the kernel takes in a uid_map. */
#define MAX_ID_MAPPINGS 340

static const char *const namespace_names[OCI_NAMESPACE_COUNT] = {
    [OCI_NAMESPACE_USER] = "user",       [OCI_NAMESPACE_PID] = "pid",   [OCI_NAMESPACE_MOUNT] = "mount",
    [OCI_NAMESPACE_NETWORK] = "network", [OCI_NAMESPACE_IPC] = "ipc",   [OCI_NAMESPACE_UTS] = "uts",
    [OCI_NAMESPACE_CGROUP] = "cgroup",   [OCI_NAMESPACE_TIME] = "time",
};

static const struct oci_undecoded undecoded[] = {{"memoryPolicy", JSON_OBJECT}, {0}};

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
        (uint32_t)json_unsigned(json_require(json_member(item, "containerID")), OCI_MAX_ID);
    mapping.host_id = (uint32_t)json_unsigned(json_require(json_member(item, "hostID")), OCI_MAX_ID);
    struct json size = json_require(json_member(item, "size"));
    mapping.size = (uint32_t)json_unsigned(size, UINT32_MAX - MAX(mapping.container_id, mapping.host_id));
    if (!mapping.size)
        json_fail(size, "a mapping needs at least one id");
    return mapping;
}

struct oci_id_mappings oci_decode_id_mappings(struct oci_decoder *decoder, struct json array)
{
    size_t count = json_count(array);
    if (count > MAX_ID_MAPPINGS)
        json_fail(array, "more than %d mappings", MAX_ID_MAPPINGS);
    struct oci_id_mappings mappings = {.items = oci_allocate(decoder, count, sizeof(*mappings.items))};
    json_for_each (item, array, JSON_ARRAY)
        mappings.items[mappings.count++] = decode_id_mapping(json_require(item));
    return mappings;
}

static struct oci_time_offset decode_time_offset(struct json clock)
{
    struct oci_time_offset offset;
    offset.seconds = json_signed(json_member(clock, "secs"), INT64_MIN, INT64_MAX);
    offset.nanoseconds = (uint32_t)json_unsigned(json_member(clock, "nanosecs"), SECOND - 1);
    return offset;
}

static void decode_time_offsets(struct oci_config *config, struct json section)
{
    const struct oci_namespace *time = &config->namespaces[OCI_NAMESPACE_TIME];
    json_for_each (clock, section, JSON_OBJECT) {
        if (!time->given || time->path)
            json_fail(section, "this needs a new time namespace in linux.namespaces");
        else if (!strcmp(json_key(clock), "monotonic"))
            config->monotonic_offset = decode_time_offset(clock);
        else if (!strcmp(json_key(clock), "boottime"))
            config->boottime_offset = decode_time_offset(clock);
        else
            json_fail(clock, "unknown clock (known: monotonic, boottime)");
    }
}

static unsigned decode_personality(struct json section)
{
    static const char *const domains[] = {"LINUX", "LINUX32"};
    if (!json_present(section))
        return PER_LINUX;
    if (json_count(json_member(section, "flags")))
        json_fail(json_member(section, "flags"), "the specification defines none");
    return json_choice(json_member(section, "domain"), "domain", domains, ARRAY_SIZE(domains)) == 1
               ? PER_LINUX32
               : PER_LINUX;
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
    config->uid_mappings = oci_decode_id_mappings(decoder, json_member(section, "uidMappings"));
    config->gid_mappings = oci_decode_id_mappings(decoder, json_member(section, "gidMappings"));
    config->masked_paths =
        oci_copy_each(decoder, json_member(section, "maskedPaths"), oci_copy_absolute_path);
    config->readonly_paths =
        oci_copy_each(decoder, json_member(section, "readonlyPaths"), oci_copy_absolute_path);
    config->sysctls = oci_copy_pairs(decoder, json_member(section, "sysctl"));
    struct json cgroups_path = json_member(section, "cgroupsPath");
    config->cgroups_path = json_string(cgroups_path)[0] ? oci_copy(decoder, cgroups_path) : NULL;
    config->root_propagation = decode_propagation(json_member(section, "rootfsPropagation"));
    oci_decode_devices(decoder, json_member(section, "devices"));
    oci_decode_resources(json_member(section, "resources"), &config->resources, &decoder->unknown_resources);
    oci_resources_settle_zero_pids(&config->resources,
                                   oci_pairs_find(&config->annotations, OCI_MANAGER_ANNOTATION));
    oci_decode_seccomp(decoder, json_member(section, "seccomp"));
    decode_time_offsets(config, json_member(section, "timeOffsets"));
    config->personality = decode_personality(json_member(section, "personality"));

    /* It labels the file systems that the runtime makes, and those exist only in the sentry. */
    json_expect(json_member(section, "mountLabel"), JSON_STRING);
    /* These ask for something even with nothing inside. */
    if (json_expect(json_member(section, "intelRdt"), JSON_OBJECT))
        oci_note_undecoded(decoder, "linux.", "intelRdt");
    json_for_each (device, json_member(section, "netDevices"), JSON_OBJECT) {
        json_expect(json_member(device, "name"), JSON_STRING);
        oci_note_undecoded(decoder, "linux.", "netDevices");
    }
    oci_check_undecoded(decoder, section, "linux.", undecoded);
}
