#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "oci/decode.h"

/* What fits the kernel's device numbers. */
#define MAX_MAJOR 0xfff
#define MAX_MINOR 0xfffff

static void decode_device(struct oci_decoder *decoder, struct json item, struct oci_device *device)
{
    static const char *const type_names[] = {"c", "u", "b", "p"};
    static const mode_t types[ARRAY_SIZE(type_names)] = {S_IFCHR, S_IFCHR, S_IFBLK, S_IFIFO};
    device->path = oci_copy_absolute_path(decoder, json_member(item, "path"));
    int type = json_choice(json_member(item, "type"), "device type", type_names, ARRAY_SIZE(type_names));
    if (type < 0)
        return;

    /* Some engines leave the type's bits in the mode. */
    struct json mode = json_member(item, "fileMode");
    device->mode = types[type] | (json_present(mode) ? json_unsigned(mode, UINT32_MAX) & ALLPERMS : 0666);
    device->uid = (uid_t)json_unsigned(json_member(item, "uid"), OCI_MAX_ID);
    device->gid = (gid_t)json_unsigned(json_member(item, "gid"), OCI_MAX_ID);
    if (S_ISFIFO(device->mode))
        return;
    unsigned major = (unsigned)json_unsigned(json_require(json_member(item, "major")), MAX_MAJOR);
    unsigned minor = (unsigned)json_unsigned(json_require(json_member(item, "minor")), MAX_MINOR);
    device->number = makedev(major, minor);
}

void oci_decode_devices(struct oci_decoder *decoder, struct json devices)
{
    struct oci_config *config = decoder->config;
    config->devices = oci_allocate(decoder, json_count(devices), sizeof(*config->devices));
    json_for_each (item, devices, JSON_ARRAY)
        decode_device(decoder, json_require(item), &config->devices[config->device_count++]);
}
