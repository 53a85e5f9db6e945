/* The runtime specification's features document. Its lists come from the tables that decode config.json. */
#include <ctype.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/capability.h>

#include "base/arch/cpu.h"
#include "oci/json_writer.h"
#include "runtime/cli/cli.h"

static const char help[] = "Usage: csbx features\n"
                           "\n"
                           "Prints, as JSON, what of the runtime specification csbx supports.\n";

static const char *hook_name(size_t index)
{
    return index < OCI_HOOK_STAGE_COUNT ? oci_hook_stage_name(index) : NULL;
}

static const char *namespace_name(size_t index)
{
    return index < OCI_NAMESPACE_COUNT ? oci_namespace_name(index) : NULL;
}

/* The result lasts until the next call. */
static const char *capability_name(size_t index)
{
    static char upper[64];
    char *name = index <= CAP_LAST_CAP ? cap_to_name((cap_value_t)index) : NULL;
    snprintf(upper, sizeof(upper), "%s", name ? name : "");
    cap_free(name);
    for (char *letter = upper; *letter; letter++)
        *letter = (char)toupper(*letter);
    return oci_capability_bit(upper) ? upper : NULL;
}

static void put_names(struct json_writer *writer, const char *key, const char *(*name)(size_t index))
{
    json_open_array(writer, key);
    for (size_t i = 0; name(i); i++)
        json_put_string(writer, NULL, name(i));
    json_close_array(writer);
}

static void put_enabled(struct json_writer *writer, const char *key, bool enabled)
{
    json_open_object(writer, key);
    json_put_boolean(writer, "enabled", enabled);
    json_close_object(writer);
}

static void put_cgroup(struct json_writer *writer)
{
    json_open_object(writer, "cgroup");
    json_put_boolean(writer, "v1", true);
    json_put_boolean(writer, "v2", true);
    json_put_boolean(writer, "systemd", true);
    json_put_boolean(writer, "systemdUser", true);
    json_put_boolean(writer, "rdma", false);
    json_close_object(writer);
}

static void put_seccomp(struct json_writer *writer)
{
    json_open_object(writer, "seccomp");
    json_put_boolean(writer, "enabled", true);
    put_names(writer, "actions", oci_seccomp_action_name);
    put_names(writer, "operators", oci_seccomp_operator_name);
    json_put_strings(writer, "archs", (const char *[]){CPU_SECCOMP_NAME}, 1);
    put_names(writer, "knownFlags", oci_seccomp_flag_name);
    put_names(writer, "supportedFlags", oci_seccomp_flag_name);
    json_close_object(writer);
}

static void put_linux(struct json_writer *writer)
{
    json_open_object(writer, "linux");
    put_names(writer, "namespaces", namespace_name);
    put_names(writer, "capabilities", capability_name);
    put_cgroup(writer);
    put_seccomp(writer);
    put_enabled(writer, "apparmor", false);
    put_enabled(writer, "selinux", false);
    put_enabled(writer, "intelRdt", false);
    json_open_object(writer, "mountExtensions");
    put_enabled(writer, "idmap", true);
    json_close_object(writer);
    json_close_object(writer);
}

static void put_annotations(struct json_writer *writer)
{
    const struct scmp_version *library = seccomp_version();
    char version[32];
    snprintf(version, sizeof(version), "%u.%u.%u", library->major, library->minor, library->micro);
    json_open_object(writer, "annotations");
    json_put_string(writer, "io.github.seccomp.libseccomp.version", version);
    json_put_string(writer, "org.opencontainers.runc.checkpoint.enabled", "false");
    json_close_object(writer);
}

int cli_features(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){.help = help}, error);
    if (err)
        return MIN(err, 0);

    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct json_writer writer = json_writer_start(&text, true);
    json_open_object(&writer, NULL);
    json_put_string(&writer, "ociVersionMin", "1.0.0");
    json_put_string(&writer, "ociVersionMax", OCI_VERSION);
    put_names(&writer, "hooks", hook_name);
    put_names(&writer, "mountOptions", oci_mount_option_name);
    put_linux(&writer);
    put_annotations(&writer);
    json_close_object(&writer);
    return cli_print_json(&writer, error);
}
