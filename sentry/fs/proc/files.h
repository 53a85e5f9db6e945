/*
 * The handlers and tables from which /proc and /sys are assembled, grouped by the source file that defines
 * them.
 */
#pragma once

#include "sentry/fs/proc/synthetic.h"
#include "sentry/kernel/host_view.h"

/* The unit of times in /proc, USER_HZ. */
#define PROC_TICK (SECOND / 100)

typedef int proc_show(struct caller *caller, const struct synthetic_key *key, struct buffer *out);

/* text.c */

/* Steps through the lines of `text`, which it cuts up. `*line` starts as NULL. False after the last. */
bool proc_next_line(struct buffer *text, char **line);
/* True if `line` starts with one of `prefixes`, which end with NULL. */
bool proc_line_is_among(const char *line, const char *const *prefixes);
/* Appends `text` with each of the `special` characters as a backslash and three octal digits. */
void proc_append_escaped(struct buffer *out, const char *text, const char *special);

/* process.c */
void proc_offer_processes(struct synthetic_scan *scan, struct synthetic_key child);
bool proc_find_process(int pid, struct synthetic_key *child);
/* Appends the host's file for the key's process or thread. Returns 0 or -errno, -ESRCH if that is gone. */
int proc_read_host_file(const struct synthetic_key *key, enum host_task_file file, struct buffer *out);

/* status.c */
proc_show proc_show_stat, proc_show_status, proc_show_comm, proc_show_limits;
/* How many tasks are running or ready to. */
size_t proc_count_running(struct caller *caller);

/* memory.c. The variant of a maps file is its host_task_file. */
proc_show proc_show_cmdline, proc_show_environ, proc_show_auxv, proc_show_maps;
extern const struct file_ops proc_memory_ops;

/* descriptors.c. The variant of the directory says which of the two it is. */
enum {
    PROC_FD_LINKS,
    PROC_FD_INFO,
};
void proc_offer_descriptors(struct synthetic_scan *scan, struct synthetic_key child);
bool proc_find_descriptor(int fd, struct synthetic_key *child);

/* ipc.c */
proc_show proc_show_message_queues, proc_show_segments, proc_show_semaphore_sets;

/* kernel_config.c */
proc_show proc_show_kernel_config;
void proc_size_kernel_config(const struct synthetic_key *key, struct inode *inode);

/* locks.c */
proc_show proc_show_locks;

/* mounts.c */
proc_show proc_show_mounts, proc_show_mountinfo, proc_show_filesystems;

/* namespaces.c */
extern const struct synthetic_entry proc_namespace_entries[];

/* network.c */
void proc_offer_net_files(struct synthetic_scan *scan, struct synthetic_key child);
void proc_offer_net_settings(struct synthetic_scan *scan, struct synthetic_key child);
void proc_offer_interfaces(struct synthetic_scan *scan, struct synthetic_key child);

/* settings.c */
extern const struct synthetic_entry proc_setting_entries[];

/* processors.c */
extern const struct synthetic_entry proc_processor_entries[], proc_node_entries[];
void proc_offer_processors(struct synthetic_scan *scan, struct synthetic_key child);
proc_show proc_show_cpuinfo, proc_show_online_processors;
/* Whether guests see the processor whose number is at the start of `digits`. */
bool proc_shows_processor(const char *digits);

/* cgroup.c */
extern const struct synthetic_entry proc_cgroup_entries[];
