#include "broker/limits/usage_sampler.h"

#include <dirent.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mounts.h"
#include "broker/spawn/outer_procfs.h"
#include "protocol/host_files.h"

/* A guest has a pid in the broker's namespace, in the sentry's and in its own. */
#define GUEST_DEPTH 3

struct member {
    pid_t pid, parent;
    pid_t entry;  /* its number in `procfs` */
    pid_t thread; /* one that has not exited, or 0: an exited leader shows no memory */
    bool is_guest;
    uint64_t cpu_time;
    uint64_t own_pages, shared_pages, page_tables; /* in bytes */
};

static int procfs = -1;
static int depth;                              /* 0 unless `procfs` is the outer one */
static struct buffer members = {.limit = GIB}; /* in the order of their entries */

int usage_sampler_prepare(void)
{
    procfs = mounts_create("proc", (const char *[]){"subset", "pid", NULL},
                           MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    if (procfs == -EPERM) {
        procfs = outer_procfs_open();
        depth = outer_procfs_depth(procfs);
    }
    return procfs;
}

/* 0 for a process outside the broker's pid namespace. */
static pid_t pid_of(pid_t entry)
{
    return depth ? outer_procfs_pid(procfs, depth, entry) : entry;
}

static void close_directory(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

static DIR *open_directory(const char *path)
{
    AUTO_CLOSE int fd = openat(procfs, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (directory)
        fd_take(&fd);
    return directory;
}

/* The next entry that is a number, or 0. */
static pid_t next_id(DIR *directory)
{
    pid_t id = 0;
    for (const struct dirent *entry; !id && directory && (entry = readdir(directory));)
        id = (pid_t)strtol(entry->d_name, NULL, 10);
    return id;
}

static uint64_t size_field(const char *text, const char *key)
{
    return host_text_field(text, key, 10) * KIB;
}

static int count_pids(const char *status)
{
    int count = 0;
    const char *line = strstr(status, "\nNSpid:");
    for (const char *at = line ? line + 1 : ""; *at && *at != '\n'; at++)
        count += *at == '\t';
    return count;
}

static bool read_thread(struct member *member, pid_t thread)
{
    char path[64], status[8 * KIB];
    snprintf(path, sizeof(path), "%d/task/%d/status", member->entry, thread);
    if (fd_read_text(procfs, path, status, sizeof(status)) <= 0 || !strstr(status, "\nRssAnon:"))
        return false;
    member->thread = thread;
    member->parent = pid_of((pid_t)host_text_field(status, "PPid", 10));
    member->is_guest = count_pids(status) >= depth + GUEST_DEPTH;
    member->own_pages = size_field(status, "RssAnon") + size_field(status, "VmSwap");
    member->shared_pages = size_field(status, "RssShmem");
    member->page_tables = size_field(status, "VmPTE");
    return true;
}

static void read_member(struct member *member)
{
    if (read_thread(member, member->entry))
        return;
    char path[32];
    snprintf(path, sizeof(path), "%d/task", member->entry);
    CLEANUP(close_directory) DIR *threads = open_directory(path);
    for (pid_t thread; (thread = next_id(threads)) && !read_thread(member, thread);)
        continue;
}

static uint64_t resident(const struct member *member)
{
    return member->own_pages + member->shared_pages + member->page_tables;
}

int usage_sampler_take(struct usage_sample *out)
{
    CLEANUP(close_directory) DIR *processes = open_directory(".");
    if (!processes)
        return -errno;
    AUTO_BUFFER struct buffer earlier = members;
    struct reader rest = READER_INIT(earlier.data, earlier.size);
    struct member known = {0};
    uint64_t maximum = 0;
    members = BUFFER_INIT(earlier.limit);
    *out = (struct usage_sample){0};
    for (pid_t entry; (entry = next_id(processes));) {
        pid_t pid = pid_of(entry);
        if (pid <= 1)
            continue;
        while (known.entry < entry && reader_copy(&rest, &known, sizeof(known)))
            continue;
        struct member member = {
            .pid = pid, .entry = entry, .cpu_time = (uint64_t)clock_read(clock_of_process(pid))};
        if (known.entry == entry && known.cpu_time == member.cpu_time)
            member = known;
        else
            read_member(&member);
        buffer_append(&members, &member, sizeof(member));
        out->cpu_time += member.thread ? member.cpu_time : 0;
        out->memory += resident(&member);
        if (member.is_guest && resident(&member) > maximum) {
            maximum = resident(&member);
            out->largest = pid;
        }
    }
    return members.failed ? -ENOMEM : 0;
}

uint64_t usage_sampler_exact_memory(uint64_t stored)
{
    uint64_t own = 0, mapped = 0;
    struct member member;
    for (struct reader rest = READER_INIT(members.data, members.size);
         reader_copy(&rest, &member, sizeof(member));) {
        /*
         * Between vfork and exec a child shares its parent's address space, which must be counted only once.
         */
        if (!member.thread || !syscall(SYS_kcmp, member.pid, member.parent, KCMP_VM, 0, 0))
            continue;
        char path[64], rollup[4 * KIB];
        snprintf(path, sizeof(path), "%d/task/%d/smaps_rollup", member.entry, member.thread);
        if (fd_read_text(procfs, path, rollup, sizeof(rollup)) <= 0) {
            /* The process has exited, or it is the sentry, whose /proc files are unreadable. */
            member = (struct member){.pid = member.pid, .entry = member.entry};
            read_member(&member);
            own += resident(&member);
            continue;
        }
        own += size_field(rollup, "Pss_Anon") + size_field(rollup, "SwapPss") + member.page_tables;
        mapped += size_field(rollup, "Pss_Shmem");
    }
    /* Mapped pages can be more: memfds are measured a little later, and a mount may lie on a host's tmpfs. */
    return own + MAX(mapped, stored);
}
