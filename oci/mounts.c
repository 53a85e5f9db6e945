#include <string.h>

#include "oci/decode.h"

static const char *const type_names[] = {
    [OCI_MOUNT_BIND] = "bind",     [OCI_MOUNT_TMPFS] = "tmpfs",   [OCI_MOUNT_PROC] = "proc",
    [OCI_MOUNT_SYSFS] = "sysfs",   [OCI_MOUNT_DEVPTS] = "devpts", [OCI_MOUNT_MQUEUE] = "mqueue",
    [OCI_MOUNT_CGROUP] = "cgroup",
};

const struct oci_mount oci_default_dev_mount = {OCI_MOUNT_TMPFS, "/dev",       "tmpfs",
                                                MS_NOSUID,       .mode = 0755, .size = 64 * MIB};

const char *oci_mount_type_name(enum oci_mount_type type)
{
    return type_names[type];
}

/* A bind option overrides any type, as in mount(2). */
static bool has_bind_option(struct json item)
{
    json_for_each (option, json_member(item, "options"), JSON_ARRAY)
        if (!strcmp(json_string(option), "bind") || !strcmp(json_string(option), "rbind"))
            return true;
    return false;
}

static bool is_overlay(struct json item)
{
    return !strcmp(json_string(json_member(item, "type")), "overlay") && !has_bind_option(item);
}

/* Returns an oci_mount_type, or -1 after a failure. */
static int decode_type(struct json item)
{
    struct json type = json_member(item, "type");
    const char *name = json_string(type);
    if (has_bind_option(item) || is_overlay(item))
        return OCI_MOUNT_BIND;
    if (!strcmp(name, "cgroup2"))
        return OCI_MOUNT_CGROUP;
    return json_choice(type, "mount type", type_names, ARRAY_SIZE(type_names));
}

static char *decode_source(struct oci_decoder *decoder, struct json source, enum oci_mount_type type)
{
    if (type == OCI_MOUNT_BIND)
        return oci_copy_path(decoder, source, decoder->config->bundle);
    return json_string(source)[0] ? oci_copy(decoder, source) : oci_copy_text(decoder, type_names[type]);
}

/*
 * An engine that may not mount one of these binds the host's in its place. The host's describe the host, and
 * the sentry can serve its own to anybody.
 */
static void replace_kernel_bind(struct oci_decoder *decoder, struct oci_mount *mount)
{
    static const char *const usual_places[] = {
        [OCI_MOUNT_PROC] = "/proc",
        [OCI_MOUNT_SYSFS] = "/sys",
        [OCI_MOUNT_DEVPTS] = "/dev/pts",
        [OCI_MOUNT_MQUEUE] = "/dev/mqueue",
        [OCI_MOUNT_CGROUP] = "/sys/fs/cgroup",
    };
    for (size_t type = OCI_MOUNT_PROC; type < ARRAY_SIZE(usual_places); type++) {
        if (strcmp(mount->source, usual_places[type]) != 0 || strcmp(mount->destination, mount->source) != 0)
            continue;
        *mount = (struct oci_mount){type,
                                    mount->destination,
                                    oci_copy_text(decoder, type_names[type]),
                                    mount->flags & OCI_MOUNT_FLAGS,
                                    .mode = 0600,
                                    .ptmx_mode = 0666};
        return;
    }
}

/* Gives its flags to the last mount on the same destination. */
static void remount(struct oci_decoder *decoder, struct json item, const struct oci_mount *change)
{
    const struct oci_config *config = decoder->config;
    for (size_t i = config->mount_count; i--;) {
        struct oci_mount *earlier = &config->mounts[i];
        if (!strcmp(earlier->destination, change->destination)) {
            earlier->flags = (earlier->flags & ~OCI_MOUNT_FLAGS) | (change->flags & OCI_MOUNT_FLAGS);
            earlier->size = change->size ? change->size : earlier->size;
            return;
        }
    }
    json_fail(json_member(item, "options"), "\"remount\" needs an earlier mount on %s", change->destination);
}

static void decode_id_mappings(struct oci_decoder *decoder, struct json item, struct oci_mount *mount)
{
    mount->uid_mappings = oci_decode_id_mappings(decoder, json_member(item, "uidMappings"));
    mount->gid_mappings = oci_decode_id_mappings(decoder, json_member(item, "gidMappings"));
    if (!mount->uid_mappings.count != !mount->gid_mappings.count)
        json_fail(item, "uidMappings and gidMappings have to be given together");
    if (mount->uid_mappings.count && !mount->idmap)
        mount->idmap = OCI_IDMAP_TOP;
    if (mount->idmap && (mount->type != OCI_MOUNT_BIND || mount->overlay_options))
        json_fail(item, "only a bind can have its ids mapped");
}

static void decode_mount(struct oci_decoder *decoder, struct json item)
{
    struct oci_config *config = decoder->config;
    struct oci_mount mount = {.destination = oci_copy_path(decoder, json_member(item, "destination"), "/")};
    int type = decode_type(item);
    if (type < 0)
        return;
    mount.type = type;
    if (is_overlay(item)) {
        mount.overlay_options = oci_allocate(decoder, OCI_OVERLAY_OPTIONS_SIZE, 1);
        mount.source = oci_copy_text(decoder, "");
    } else {
        mount.source = decode_source(decoder, json_member(item, "source"), type);
    }
    mount.mode = type == OCI_MOUNT_DEVPTS ? 0600 : 01777;
    json_for_each (option, json_member(item, "options"), JSON_ARRAY)
        oci_decode_mount_option(decoder, json_require(option), &mount);
    decode_id_mappings(decoder, item, &mount);
    if (json_result(&decoder->document))
        return;

    if (mount.flags & MS_REMOUNT) {
        remount(decoder, item, &mount);
        return;
    }
    if (mount.overlay_options && !*mount.source)
        mount.flags |= MS_RDONLY;
    else if (type == OCI_MOUNT_BIND)
        replace_kernel_bind(decoder, &mount);
    config->mounts[config->mount_count++] = mount;
}

/* An engine that binds the host's /dev counts on the host's terminals in it, which a guest cannot use. */
static bool lacks_devpts(const struct oci_config *config)
{
    bool lacks = false;
    for (const struct oci_mount *mount = config->mounts; mount < config->mounts + config->mount_count;
         mount++)
        if (!strcmp(mount->destination, "/dev"))
            lacks = mount->type == OCI_MOUNT_BIND && !strcmp(mount->source, "/dev");
        else if (!strcmp(mount->destination, "/dev/pts"))
            lacks = false;
    return lacks;
}

void oci_decode_mounts(struct oci_decoder *decoder, struct json mounts)
{
    struct oci_config *config = decoder->config;
    config->mounts = oci_allocate(decoder, json_count(mounts) + 1, sizeof(*config->mounts));
    json_for_each (item, mounts, JSON_ARRAY)
        decode_mount(decoder, json_require(item));
    if (!json_result(&decoder->document) && lacks_devpts(config))
        config->mounts[config->mount_count++] =
            (struct oci_mount){OCI_MOUNT_DEVPTS, "/dev/pts", "devpts", .mode = 0600, .ptmx_mode = 0666};
}
