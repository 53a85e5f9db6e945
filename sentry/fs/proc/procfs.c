/*
 * The top of /proc. Processors and memory are the host's, as far as the limits allow; the rest is the
 * sandbox's.
 */
#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/fs/proc/files.h"
#include "sentry/fs/proc/node.h"
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/limits/usage.h"

#define TICKS_PER_SECOND (SECOND / PROC_TICK)

static int show_self(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct task *task = task_of(caller);
    if (!task)
        return -ENOENT;
    buffer_printf(out, "%d", task->process->pid);
    return 0;
}

static int show_thread_self(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    int err = show_self(caller, key, out);
    if (!err)
        buffer_printf(out, "/task/%d", task_of(caller)->tid);
    return err;
}

static int show_host_file(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    return host_read_system_file((enum host_system_file)key->entry->variant, out);
}

static int show_meminfo(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    return usage_describe_memory(out);
}

/* The fourth figure of the "cpu" line, or 0. */
static int64_t host_idle_ticks(void)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    if (host_read_system_file(HOST_STAT, &text) || !text.size)
        return 0;
    char *rest = strchrnul(text.data, ' ');
    int64_t figure = 0;
    for (int i = 0; i < 4; i++)
        figure = strtoll(rest, &rest, 10);
    return figure;
}

/* The uptime is the host's, since ps subtracts start times from either this or CLOCK_BOOTTIME. */
static int show_uptime(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    int64_t up = clock_read(CLOCK_BOOTTIME) / PROC_TICK, idle = host_idle_ticks();
    buffer_printf(out, "%" PRId64 ".%02" PRId64 " %" PRId64 ".%02" PRId64 "\n", up / TICKS_PER_SECOND,
                  up % TICKS_PER_SECOND, idle / TICKS_PER_SECOND, idle % TICKS_PER_SECOND);
    return 0;
}

/*
 * Fixed at first use: programs identify a process by its pid and the start time that they work out from this.
 */
static int64_t boot_time(void)
{
    static int64_t seconds;
    if (!seconds)
        seconds = (clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME)) / SECOND;
    return seconds;
}

static int show_stat(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    static const char *const passed_on[] = {"cpu ", "ctxt ", "softirq ", NULL};
    static const char interrupts[] = "intr ";
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = host_read_system_file(HOST_STAT, &text);
    for (char *line = NULL; !err && proc_next_line(&text, &line);) {
        if (proc_line_is_among(line, passed_on) ||
            (!strncmp(line, "cpu", 3) && proc_shows_processor(line + 3)))
            buffer_printf(out, "%s\n", line);
        else if (!strncmp(line, interrupts, strlen(interrupts))) /* the total, without the host's devices */
            buffer_printf(out, "%s%llu\n", interrupts, strtoull(line + strlen(interrupts), NULL, 10));
        else if (!strncmp(line, "btime ", strlen("btime ")))
            buffer_printf(out,
                          "btime %" PRId64 "\nprocesses %" PRIu64 "\nprocs_running %zu\nprocs_blocked 0\n",
                          boot_time(), kernel.forks, proc_count_running(caller));
    }
    return err;
}

static int show_loadavg(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = host_read_system_file(HOST_LOADAVG, &text);
    if (err)
        return err;
    char *rest = text.data;
    for (int i = 0; i < 3 && rest; i++)
        buffer_printf(out, "%s ", strsep(&rest, " "));
    buffer_printf(out, "%zu/%zu %d\n", proc_count_running(caller), kernel.task_count, kernel.last_pid);
    return 0;
}

/* The JVM recognises cgroup version 2 by hierarchy 0. */
static const char controllers[] = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
                                  "cpuset\t0\t1\t1\n"
                                  "cpu\t0\t1\t1\n"
                                  "cpuacct\t0\t1\t1\n"
                                  "blkio\t0\t1\t1\n"
                                  "memory\t0\t1\t1\n"
                                  "pids\t0\t1\t1\n";

static const char devices[] = "Character devices:\n"
                              "  1 mem\n"
                              "  5 /dev/tty\n"
                              "  5 /dev/console\n"
                              "  5 /dev/ptmx\n"
                              "128 ptm\n"
                              "136 pts\n"
                              "\n"
                              "Block devices:\n";

static const char terminal_drivers[] = "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
                                       "/dev/console         /dev/console    5       1 system:console\n"
                                       "/dev/ptmx            /dev/ptmx       5       2 system\n"
                                       "pty_slave            /dev/pts      136 0-1048575 pty:slave\n"
                                       "pty_master           /dev/ptm      128 0-1048575 pty:master\n";

static const struct synthetic_entry top_entries[] = {
    {"cgroups", SYNTHETIC_FILE, .text = controllers},
    {"cmdline", SYNTHETIC_FILE, .text = "\n"},
    {"config.gz", SYNTHETIC_FILE, .show = proc_show_kernel_config, .refresh = proc_size_kernel_config},
    {"cpuinfo", SYNTHETIC_FILE, .show = proc_show_cpuinfo},
    {"devices", SYNTHETIC_FILE, .text = devices},
    {"diskstats", SYNTHETIC_FILE, .text = ""},
    {"filesystems", SYNTHETIC_FILE, .show = proc_show_filesystems},
    {"loadavg", SYNTHETIC_FILE, .show = show_loadavg},
    {"locks", SYNTHETIC_FILE, .show = proc_show_locks},
    {"meminfo", SYNTHETIC_FILE, .show = show_meminfo},
    {"modules", SYNTHETIC_FILE, .text = ""},
    {"mounts", SYNTHETIC_LINK, .text = "self/mounts"},
    {"net", SYNTHETIC_LINK, .text = "self/net"},
    {"partitions", SYNTHETIC_FILE, .text = "major minor  #blocks  name\n\n"},
    {"self", SYNTHETIC_LINK, .show = show_self},
    {"stat", SYNTHETIC_FILE, .show = show_stat},
    {"swaps", SYNTHETIC_FILE, .text = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"},
    {"sys", SYNTHETIC_DIRECTORY, .children = proc_setting_entries},
    {"sysvipc/msg", SYNTHETIC_FILE, .show = proc_show_message_queues},
    {"sysvipc/sem", SYNTHETIC_FILE, .show = proc_show_semaphore_sets},
    {"sysvipc/shm", SYNTHETIC_FILE, .show = proc_show_segments},
    {"thread-self", SYNTHETIC_LINK, .show = show_thread_self},
    {"tty/drivers", SYNTHETIC_FILE, .text = terminal_drivers},
    {"uptime", SYNTHETIC_FILE, .show = show_uptime},
    {"version", SYNTHETIC_FILE,
     .text = "Linux version " KERNEL_RELEASE " (csbx) (csbx) " KERNEL_VERSION "\n"},
    {"vmstat", SYNTHETIC_FILE, .variant = HOST_VMSTAT, .show = show_host_file},
    {0},
};

int procfs_create(struct dentry **root)
{
    static const struct synthetic_entry top = {
        .mode = SYNTHETIC_DIRECTORY,
        .children = top_entries,
        .offer = proc_offer_processes,
        .find = proc_find_process,
    };
    return synthetic_create("proc", PROC_SUPER_MAGIC, &top, root);
}

struct process *procfs_process_of(const struct file *file)
{
    const struct dentry *parent = file ? file->path.dentry->parent : NULL;
    if (!parent || parent->parent || file->inode->fs->host_backed ||
        file->inode->fs->magic != PROC_SUPER_MAGIC)
        return NULL;
    return synthetic_key_of(file->inode)->process;
}
