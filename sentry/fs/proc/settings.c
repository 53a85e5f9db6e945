/* /proc/sys, which is read-only. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>

#include "protocol/tunables.h"
#include "sentry/arch/machine.h"
#include "sentry/fs/devices.h"
#include "sentry/fs/notify/inotify.h"
#include "sentry/fs/pipe.h"
#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/aio/context.h"
#include "sentry/kernel/ipc/shared_memory.h"
#include "sentry/kernel/leases.h"

#define UUID_BYTES 16

static int show_number(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%lu\n", (unsigned long)key->entry->variant);
    return 0;
}

static int show_tunable(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    tunable_show(key->entry->name, out);
    return 0;
}

static int show_hostname(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%s\n", kernel.hostname);
    return 0;
}

static int show_domainname(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%s\n", kernel.domainname);
    return 0;
}

static int show_last_pid(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%d\n", kernel.last_pid);
    return 0;
}

static int show_aio_events(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%u\n", aio_asked_events);
    return 0;
}

static int show_uuid(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    uint8_t bytes[UUID_BYTES];
    if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
        return -EIO;
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* version 4 */
    bytes[8] = (bytes[8] & 0x3f) | 0x80; /* the standard variant */
    for (size_t i = 0; i < sizeof(bytes); i++)
        buffer_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes[i]);
    buffer_printf(out, "\n");
    return 0;
}

static struct buffer boot_id = {.limit = 64};

void procfs_renew_boot_id(void)
{
    buffer_truncate(&boot_id, 0);
}

static int show_boot_id(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    if (!boot_id.size || boot_id.failed) {
        buffer_truncate(&boot_id, 0);
        int err = show_uuid(caller, key, &boot_id);
        if (err || boot_id.failed)
            return err ? err : -ENOMEM;
    }
    buffer_append(out, boot_id.data, boot_id.size);
    return 0;
}

#define NUMBER(label, value) \
    { \
        label, SYNTHETIC_FILE, .variant = (value), .show = show_number \
    }
#define TEXT(label, value) \
    { \
        label, SYNTHETIC_FILE, .text = value "\n" \
    }

const struct synthetic_entry proc_setting_entries[] = {
    NUMBER("fs/aio-max-nr", AIO_MAX_EVENTS),
    {"fs/aio-nr", SYNTHETIC_FILE, .show = show_aio_events},
    NUMBER("fs/inotify/max_queued_events", INOTIFY_MAX_QUEUED_EVENTS),
    NUMBER("fs/inotify/max_user_instances", INOTIFY_MAX_INSTANCES),
    NUMBER("fs/inotify/max_user_watches", INOTIFY_MAX_WATCHES),
    NUMBER("fs/dir-notify-enable", true),
    TEXT("fs/file-max", "9223372036854775807"),
    NUMBER("fs/lease-break-time", LEASE_BREAK_SECONDS),
    NUMBER("fs/leases-enable", true),
    {"fs/mqueue/msg_default", SYNTHETIC_FILE, .show = show_tunable},
    {"fs/mqueue/msg_max", SYNTHETIC_FILE, .show = show_tunable},
    {"fs/mqueue/msgsize_default", SYNTHETIC_FILE, .show = show_tunable},
    {"fs/mqueue/msgsize_max", SYNTHETIC_FILE, .show = show_tunable},
    {"fs/mqueue/queues_max", SYNTHETIC_FILE, .show = show_tunable},
    NUMBER("fs/nr_open", FD_TABLE_MAX),
    NUMBER("fs/overflowgid", 65534),
    NUMBER("fs/overflowuid", 65534),
    NUMBER("fs/pipe-max-size", PIPE_MAX_BYTES),
    NUMBER("fs/pipe-user-pages-soft", PIPE_SOFT_LIMIT_PAGES),
    NUMBER("fs/protected_fifos", false),
    NUMBER("fs/protected_hardlinks", true),
    NUMBER("fs/protected_regular", false),
    NUMBER("fs/protected_symlinks", false),
    NUMBER("fs/suid_dumpable", 0),

    TEXT("kernel/arch", MACHINE_NAME),
    NUMBER("kernel/cap_last_cap", CAP_LAST_CAP),
    TEXT("kernel/core_pattern", "core"),
    NUMBER("kernel/core_uses_pid", false),
    {"kernel/domainname", SYNTHETIC_FILE, .show = show_domainname},
    {"kernel/hostname", SYNTHETIC_FILE, .show = show_hostname},
    {"kernel/msgmax", SYNTHETIC_FILE, .show = show_tunable},
    {"kernel/msgmnb", SYNTHETIC_FILE, .show = show_tunable},
    {"kernel/msgmni", SYNTHETIC_FILE, .show = show_tunable},
    NUMBER("kernel/ngroups_max", NGROUPS_MAX),
    {"kernel/ns_last_pid", SYNTHETIC_FILE, .show = show_last_pid},
    TEXT("kernel/osrelease", KERNEL_RELEASE),
    TEXT("kernel/ostype", "Linux"),
    NUMBER("kernel/overflowgid", 65534),
    NUMBER("kernel/overflowuid", 65534),
    NUMBER("kernel/pid_max", 4194304), /* the most that any host allows */
    NUMBER("kernel/pty/max", TTY_MAX_PTYS),
    {"kernel/random/boot_id", SYNTHETIC_FILE, .show = show_boot_id},
    NUMBER("kernel/random/entropy_avail", DEVICE_ENTROPY_BITS),
    NUMBER("kernel/random/poolsize", DEVICE_ENTROPY_BITS),
    {"kernel/random/uuid", SYNTHETIC_FILE, .show = show_uuid},
    TEXT("kernel/seccomp/actions_avail", "kill_process kill_thread trap errno trace log allow"),
    TEXT("kernel/sem", "32000\t1024000000\t500\t32000"),
    NUMBER("kernel/shm_rmid_forced", false),
    NUMBER("kernel/shmall", (long)SHM_UNLIMITED),
    {"kernel/shmmax", SYNTHETIC_FILE, .show = show_tunable},
    {"kernel/shmmni", SYNTHETIC_FILE, .show = show_tunable},
    NUMBER("kernel/tainted", 0),
    NUMBER("kernel/threads-max", KERNEL_MAX_TASKS),
    TEXT("kernel/version", KERNEL_VERSION),

    {"net", SYNTHETIC_DIRECTORY, .offer = proc_offer_net_settings},

    /* What the sentry refuses to every guest. */
    NUMBER("kernel/dmesg_restrict", true),
    NUMBER("kernel/io_uring_disabled", 2),
    NUMBER("kernel/kexec_load_disabled", true),
    NUMBER("kernel/keys/maxbytes", 0),
    NUMBER("kernel/keys/maxkeys", 0),
    NUMBER("kernel/kptr_restrict", 2),
    NUMBER("kernel/modules_disabled", true),
    NUMBER("kernel/unprivileged_bpf_disabled", true),
    NUMBER("user/max_cgroup_namespaces", 0),
    NUMBER("user/max_ipc_namespaces", 0),
    NUMBER("user/max_mnt_namespaces", 0),
    NUMBER("user/max_net_namespaces", 0),
    NUMBER("user/max_pid_namespaces", 0),
    NUMBER("user/max_time_namespaces", 0),
    NUMBER("user/max_user_namespaces", 0),
    NUMBER("user/max_uts_namespaces", 0),
    NUMBER("vm/nr_hugepages", 0),
    NUMBER("vm/unprivileged_userfaultfd", false),

    /* Memory is the host's, whose settings the sentry cannot see. These are Linux's defaults. */
    NUMBER("kernel/randomize_va_space", 2),
    NUMBER("vm/max_map_count", 65530),
    NUMBER("vm/mmap_min_addr", 65536),
    NUMBER("vm/overcommit_memory", 0),
    NUMBER("vm/overcommit_ratio", 50),
    NUMBER("vm/swappiness", 60),
    {0},
};
