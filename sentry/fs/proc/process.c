/* /proc/PID and /proc/PID/task/TID. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sentry/fs/proc/files.h"
#include "sentry/kernel/coredump/coredump.h"

#define OOM_ADJUSTMENT_MAX 1000
#define NO_AUDIT_ID "4294967295"

int proc_read_host_file(const struct synthetic_key *key, enum host_task_file file, struct buffer *out)
{
    int err = host_read_task_file(key->process->pid, key->tid, file, out);
    return err == -ENOENT ? -ESRCH : err;
}

static int show_host_file(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    return proc_read_host_file(key, (enum host_task_file)key->entry->variant, out);
}

static void append_id_mapping(struct buffer *out, struct oci_id_mapping row)
{
    buffer_printf(out, "%10u %10u %10u\n", row.container_id, row.host_id, row.size);
}

/* The entry's variant chooses between uid_map and gid_map. */
static int show_id_map(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct oci_id_mappings *map = key->entry->variant ? &kernel.gid_mappings : &kernel.uid_mappings;
    for (size_t i = 0; i < map->count; i++)
        append_id_mapping(out, map->items[i]);
    if (!map->count)
        append_id_mapping(out, (struct oci_id_mapping){.size = UINT32_MAX});
    return 0;
}

static int store_comm(struct caller *caller, const struct synthetic_key *key, const char *text)
{
    struct task *task = synthetic_task(key), *writer = task_of(caller);
    if (!task || !writer || writer->process != key->process)
        return -EINVAL;
    memset(task->name, 0, sizeof(task->name));
    memcpy(task->name, text, strnlen(text, sizeof(task->name) - 1));
    return 0;
}

static int show_oom_adjustment(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%d\n", key->process->oom_score_adjustment);
    return 0;
}

static int store_oom_adjustment(struct caller *caller, const struct synthetic_key *key, const char *text)
{
    char *end;
    long value = strtol(text, &end, 0);
    if (end == text || end[strspn(end, " \t\n")] || value < -OOM_ADJUSTMENT_MAX || value > OOM_ADJUSTMENT_MAX)
        return -EINVAL;
    return host_set_oom_score_adjustment(key->process, (int)value);
}

static int show_coredump_filter(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%08x\n", key->process->coredump_filter);
    return 0;
}

static int store_coredump_filter(struct caller *caller, const struct synthetic_key *key, const char *text)
{
    char *end;
    unsigned long value = strtoul(text, &end, 0);
    if (end == text || end[*end == '\n'] || *text == '-' || value > UINT32_MAX)
        return -EINVAL;
    key->process->coredump_filter = value & DUMP_ALL;
    return 0;
}

static int show_personality(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct task *task = synthetic_task(key);
    buffer_printf(out, "%08x\n", task ? task->personality : 0);
    return 0;
}

static int show_timer_slack(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    const struct task *task = synthetic_task(key);
    buffer_printf(out, "%" PRIu64 "\n", task ? task->timer_slack : 0);
    return 0;
}

/* The children of threads that have exited are listed under the leader. */
static pid_t parent_thread(const struct process *child)
{
    const struct task *maker = task_find(child->parent_tid);
    return maker && maker->process == child->parent ? maker->tid : child->parent->pid;
}

static int show_children(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    list_for_each (child, &key->process->children, struct process, sibling)
        if (parent_thread(child) == key->tid && process_exists(child))
            buffer_printf(out, "%d ", child->pid);
    return 0;
}

static int jump_to_file(const struct file *file, struct path *out)
{
    if (!file)
        return -ENOENT;
    *out = path_get(&file->path);
    return 0;
}

static int jump_to_executable(const struct synthetic_key *key, struct path *out)
{
    return jump_to_file(key->process->image.executable, out);
}

static int jump_to_cwd(const struct synthetic_key *key, struct path *out)
{
    const struct task *task = synthetic_task(key);
    return jump_to_file(task ? task->caller.fs->cwd : NULL, out);
}

static int jump_to_root(const struct synthetic_key *key, struct path *out)
{
    const struct task *task = synthetic_task(key);
    return jump_to_file(task ? task->caller.fs->root : NULL, out);
}

/* The sentry does all disk I/O, so it cannot be attributed to a guest. */
static int show_io(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    struct io_counts counts = key->tid ? (struct io_counts){0} : key->process->exited_io;
    list_for_each (task, &key->process->tasks, struct task, link) {
        stub_cache_settle(task);
        if (!key->tid || key->tid == task->tid)
            task_add_io_counts(task, &counts);
    }
    buffer_printf(out,
                  "rchar: %lu\nwchar: %lu\nsyscr: %lu\nsyscw: %lu\nread_bytes: 0\nwrite_bytes: "
                  "0\ncancelled_write_bytes: 0\n",
                  counts.bytes_read, counts.bytes_written, counts.reads, counts.writes);
    return 0;
}

/* What the directories of processes and of threads both have. */
static const struct synthetic_entry task_entries[] = {
    {"auxv", S_IFREG | 0400, .private = true, .show = proc_show_auxv},
    {"cgroup", SYNTHETIC_FILE, .text = "0::/\n"},
    {"cmdline", SYNTHETIC_FILE, .show = proc_show_cmdline},
    {"comm", S_IFREG | 0644, .own_access = R_OK | W_OK, .show = proc_show_comm, .store = store_comm},
    {"coredump_filter", S_IFREG | 0644, .show = show_coredump_filter, .store = store_coredump_filter},
    {"cpuset", SYNTHETIC_FILE, .text = "/\n"},
    {"cwd", SYNTHETIC_LINK, .private = true, .jump = jump_to_cwd},
    {"environ", S_IFREG | 0400, .private = true, .show = proc_show_environ},
    {"exe", SYNTHETIC_LINK, .private = true, .jump = jump_to_executable},
    {"fd", S_IFDIR | 0500, .own_access = R_OK | X_OK, .variant = PROC_FD_LINKS,
     .offer = proc_offer_descriptors, .find = proc_find_descriptor},
    {"fdinfo", SYNTHETIC_DIRECTORY, .private = true, .variant = PROC_FD_INFO, .offer = proc_offer_descriptors,
     .find = proc_find_descriptor},
    {"gid_map", SYNTHETIC_FILE, .variant = true, .show = show_id_map},
    {"io", S_IFREG | 0400, .private = true, .show = show_io},
    {"limits", SYNTHETIC_FILE, .show = proc_show_limits},
    {"loginuid", SYNTHETIC_FILE, .text = NO_AUDIT_ID},
    {"maps", SYNTHETIC_FILE, .private = true, .variant = HOST_TASK_MAPS, .show = proc_show_maps},
    {"mem", S_IFREG | 0600, .private = true, .ops = &proc_memory_ops},
    {"mountinfo", SYNTHETIC_FILE, .show = proc_show_mountinfo},
    {"mounts", SYNTHETIC_FILE, .show = proc_show_mounts},
    {"net", SYNTHETIC_DIRECTORY, .offer = proc_offer_net_files},
    {"ns", S_IFDIR | 0511, .children = proc_namespace_entries},
    {"oom_score", SYNTHETIC_FILE, .variant = HOST_TASK_OOM_SCORE, .show = show_host_file},
    {"oom_score_adj", S_IFREG | 0644, .show = show_oom_adjustment, .store = store_oom_adjustment},
    {"personality", S_IFREG | 0400, .private = true, .show = show_personality},
    {"root", SYNTHETIC_LINK, .private = true, .jump = jump_to_root},
    {"schedstat", SYNTHETIC_FILE, .variant = HOST_TASK_SCHEDSTAT, .show = show_host_file},
    {"sessionid", SYNTHETIC_FILE, .text = NO_AUDIT_ID},
    {"setgroups", SYNTHETIC_FILE, .text = "allow\n"},
    {"smaps", SYNTHETIC_FILE, .private = true, .variant = HOST_TASK_SMAPS, .show = proc_show_maps},
    {"smaps_rollup", SYNTHETIC_FILE, .private = true, .variant = HOST_TASK_SMAPS_ROLLUP,
     .show = proc_show_maps},
    {"stat", SYNTHETIC_FILE, .show = proc_show_stat},
    {"statm", SYNTHETIC_FILE, .variant = HOST_TASK_STATM, .show = show_host_file},
    {"status", SYNTHETIC_FILE, .show = proc_show_status},
    {"timerslack_ns", SYNTHETIC_FILE, .private = true, .show = show_timer_slack},
    {"uid_map", SYNTHETIC_FILE, .show = show_id_map},
    {"wchan", SYNTHETIC_FILE, .text = "0"},
    {0},
};

static void offer_children_file(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry entry = {"children", SYNTHETIC_FILE, .show = show_children};
    child.entry = &entry;
    synthetic_offer(scan, entry.name, &child);
}

static const struct synthetic_entry thread_directory = {
    .mode = SYNTHETIC_DIRECTORY,
    .children = task_entries,
    .offer = offer_children_file,
};

/* A zombie has no tasks left, and still shows its leader. */
static void offer_threads(struct synthetic_scan *scan, struct synthetic_key child)
{
    child.entry = &thread_directory;
    synthetic_offer_number(scan, child.process->pid, &child);
    list_for_each (task, &child.process->tasks, struct task, link)
        if (task->tid != child.process->pid)
            synthetic_offer_number(scan, task->tid, &child);
}

static bool find_thread(int tid, struct synthetic_key *child)
{
    child->entry = &thread_directory;
    child->tid = tid;
    return tid == child->process->pid || (tid && synthetic_task(child));
}

/* Programs tell from the link count whether they have other threads. */
static void count_threads(const struct synthetic_key *key, struct inode *inode)
{
    inode->links = key->process->zombie ? 3 : 2;
    list_for_each (task, &key->process->tasks, struct task, link)
        inode->links++;
}

static void offer_task_directory(struct synthetic_scan *scan, struct synthetic_key child)
{
    static const struct synthetic_entry entry = {"task", SYNTHETIC_DIRECTORY, .refresh = count_threads,
                                                 .offer = offer_threads, .find = find_thread};
    child.entry = &entry;
    synthetic_offer(scan, entry.name, &child);
}

static const struct synthetic_entry process_directory = {
    .mode = SYNTHETIC_DIRECTORY,
    .children = task_entries,
    .offer = offer_task_directory,
};

void proc_offer_processes(struct synthetic_scan *scan, struct synthetic_key child)
{
    child.entry = &process_directory;
    list_for_each (process, &kernel.processes, struct process, link)
        if (process_exists(process))
            synthetic_offer_number(scan, process->pid, &child);
}

/* A thread's id finds a directory too, though none is listed. */
bool proc_find_process(int pid, struct synthetic_key *child)
{
    const struct task *task = task_find(pid);
    child->entry = &process_directory;
    child->process = task ? task->process : process_find(pid);
    child->tid = task && pid != task->process->pid ? pid : 0;
    return child->process;
}
