/* The texts here have single quotes for JSON's double ones, so that they can be read. */
#include <errno.h>
#include <unistd.h>

#include "base/buffer.h"
#include "oci/config.h"

#define CAPABILITIES "['CAP_AUDIT_WRITE', 'CAP_KILL', 'CAP_NET_BIND_SERVICE']"

#define MOUNT(destination, type, source, options) \
    "    {\n" \
    "      'destination': '" destination "',\n" \
    "      'type': '" type "',\n" \
    "      'source': '" source "',\n" \
    "      'options': [" options "]\n" \
    "    }"

#define DEVPTS_OPTIONS "'nosuid', 'noexec', 'newinstance', 'ptmxmode=0666', 'mode=0620'"
#define INERT_OPTIONS "'nosuid', 'noexec', 'nodev'"

static void append_process(struct buffer *out)
{
    buffer_printf(out, "  'process': {\n"
                       "    'terminal': true,\n"
                       "    'user': {'uid': 0, 'gid': 0},\n"
                       "    'args': ['sh'],\n"
                       "    'env': [\n"
                       "      'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',\n"
                       "      'TERM=xterm'\n"
                       "    ],\n"
                       "    'cwd': '/',\n"
                       "    'capabilities': {\n"
                       "      'bounding': " CAPABILITIES ",\n"
                       "      'effective': " CAPABILITIES ",\n"
                       "      'permitted': " CAPABILITIES ",\n"
                       "      'ambient': " CAPABILITIES "\n"
                       "    },\n"
                       "    'rlimits': [{'type': 'RLIMIT_NOFILE', 'hard': 1024, 'soft': 1024}],\n"
                       "    'noNewPrivileges': true\n"
                       "  },\n");
}

/* Without root there is no group 5 to give terminals to, and no right to mount a sysfs. */
static void append_mounts(struct buffer *out, bool rootless)
{
    const char *const mounts[] = {
        "    {'destination': '/proc', 'type': 'proc', 'source': 'proc'}",
        MOUNT("/dev", "tmpfs", "tmpfs", "'nosuid', 'strictatime', 'mode=755', 'size=65536k'"),
        rootless ? MOUNT("/dev/pts", "devpts", "devpts", DEVPTS_OPTIONS)
                 : MOUNT("/dev/pts", "devpts", "devpts", DEVPTS_OPTIONS ", 'gid=5'"),
        MOUNT("/dev/shm", "tmpfs", "shm", INERT_OPTIONS ", 'mode=1777', 'size=65536k'"),
        MOUNT("/dev/mqueue", "mqueue", "mqueue", INERT_OPTIONS),
        rootless ? MOUNT("/sys", "none", "/sys", "'rbind', " INERT_OPTIONS ", 'ro'")
                 : MOUNT("/sys", "sysfs", "sysfs", INERT_OPTIONS ", 'ro'"),
        MOUNT("/sys/fs/cgroup", "cgroup", "cgroup", INERT_OPTIONS ", 'relatime', 'ro'"),
    };
    buffer_printf(out, "  'mounts': [");
    for (size_t i = 0; i < ARRAY_SIZE(mounts); i++)
        buffer_printf(out, "%s\n%s", i ? "," : "", mounts[i]);
    buffer_printf(out, "\n  ],\n");
}

static void append_linux(struct buffer *out, bool rootless)
{
    buffer_printf(out, "  'linux': {\n");
    if (rootless)
        buffer_printf(out,
                      "    'uidMappings': [{'containerID': 0, 'hostID': %u, 'size': 1}],\n"
                      "    'gidMappings': [{'containerID': 0, 'hostID': %u, 'size': 1}],\n",
                      geteuid(), getegid());
    else
        buffer_printf(out, "    'resources': {'devices': [{'allow': false, 'access': 'rwm'}]},\n");
    buffer_printf(out,
                  "    'namespaces': [\n"
                  "      {'type': 'pid'},\n"
                  "      {'type': '%s'},\n"
                  "      {'type': 'ipc'},\n"
                  "      {'type': 'uts'},\n"
                  "      {'type': 'mount'}\n"
                  "    ],\n"
                  "    'maskedPaths': [\n"
                  "      '/proc/acpi', '/proc/asound', '/proc/kcore', '/proc/keys', '/proc/latency_stats',\n"
                  "      '/proc/timer_list', '/proc/timer_stats', '/proc/sched_debug', '/sys/firmware',\n"
                  "      '/proc/scsi'\n"
                  "    ],\n"
                  "    'readonlyPaths': [\n"
                  "      '/proc/bus', '/proc/fs', '/proc/irq', '/proc/sys', '/proc/sysrq-trigger'\n"
                  "    ]\n"
                  "  }\n",
                  rootless ? "user" : "network");
}

int oci_config_template(struct buffer *out, bool rootless)
{
    size_t start = out->size;
    buffer_printf(out, "{\n  'ociVersion': '1.0.2',\n");
    append_process(out);
    buffer_printf(out, "  'root': {'path': 'rootfs', 'readonly': true},\n  'hostname': 'csbx',\n");
    append_mounts(out, rootless);
    append_linux(out, rootless);
    buffer_printf(out, "}\n");
    if (out->failed)
        return -ENOMEM;

    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == '\'')
            out->data[i] = '"';
    return 0;
}
