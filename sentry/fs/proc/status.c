/* What /proc says of a task's state. The host gives the figures; the ids and names are the sentry's. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sentry/fs/proc/files.h"
#include "sentry/kernel/ptrace/tracee.h"
#include "sentry/kernel/seccomp/filter.h"

/* Fields of the stat file, numbered as in proc(5). */
enum {
    STAT_FLAGS = 9,
    STAT_RSS_LIMIT = 25,
    STAT_START_CODE = 26,
    STAT_INSTRUCTION = 30,
    STAT_WAIT_CHANNEL = 35,
    STAT_START_DATA = 45,
    STAT_START_ARGUMENTS = 48,
    STAT_END_ARGUMENTS,
    STAT_START_ENVIRONMENT,
    STAT_END_ENVIRONMENT,
    STAT_EXIT_CODE,
};

/* To the host every guest is traced, and one that waits for the sentry is stopped or in disk sleep. */
static char guest_state(struct caller *caller, const struct synthetic_key *key, char host_state)
{
    const struct task *task = synthetic_task(key);
    if (!task || host_state == 'Z' || host_state == 'X')
        return 'Z';
    if (task == task_of(caller))
        return 'R';
    if (task->tracee && (task->tracee->stopped || (host_state == 't' && task->thread.in_group_stop)))
        return 't';
    if (key->process->stopped && !task->tracee)
        return 'T';
    if (task->state.parked)
        return 'S';
    if (host_state == 't')
        return 'R';
    return host_state;
}

static const char *state_name(char state)
{
    static const char *const names[] = {"R (running)", "D (disk sleep)", "T (stopped)", "t (tracing stop)",
                                        "Z (zombie)"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (names[i][0] == state)
            return names[i];
    return "S (sleeping)";
}

static const char *name_of(const struct synthetic_key *key)
{
    const struct task *task = synthetic_task(key);
    return task ? task->name : process_name(key->process);
}

static pid_t id_of(const struct synthetic_key *key)
{
    return key->tid ? key->tid : key->process->pid;
}

static pid_t parent_of(const struct process *process)
{
    return process->parent ? process->parent->pid : 0;
}

/* Reads the host's stat file into `text`, and points `*fields` at the state, which follows the name. */
static int read_host_stat(const struct synthetic_key *key, struct buffer *text, char **fields)
{
    int err = proc_read_host_file(key, HOST_TASK_STAT, text);
    if (err)
        return err;
    char *name_end = text->size ? strrchr(text->data, ')') : NULL;
    if (!name_end || !name_end[1])
        return -ESRCH;
    *fields = name_end + 2;
    return 0;
}

size_t proc_count_running(struct caller *caller)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    size_t count = 0;
    list_for_each (process, &kernel.processes, struct process, link) {
        list_for_each (task, &process->tasks, struct task, link) {
            struct synthetic_key key = {.process = process, .tid = task->tid};
            char *fields;
            buffer_truncate(&text, 0);
            if (!task->state.parked && !read_host_stat(&key, &text, &fields))
                count += guest_state(caller, &key, *fields) == 'R';
        }
    }
    return count;
}

/* Replaces `*value` and returns true, unless the host's field is right as it is. */
static bool correct_field(const struct process *process, bool inspectable, int field, uint64_t *value)
{
    const struct image *image = &process->image;
    const uint64_t bounds[] = {image->arguments.start, image->arguments.start + image->arguments.size,
                               image->environment.start, image->environment.start + image->environment.size};
    bool secret = (field >= STAT_START_CODE && field <= STAT_INSTRUCTION) || field == STAT_WAIT_CHANNEL ||
                  field >= STAT_START_DATA;
    /* The host gives the cause of a ptrace stop as an exit code. */
    if ((secret && !inspectable) || (field == STAT_EXIT_CODE && !process->zombie))
        *value = 0;
    else if (field == STAT_RSS_LIMIT)
        *value = process->limits[RLIMIT_RSS].rlim_cur;
    else if (field >= STAT_START_ARGUMENTS && field <= STAT_END_ENVIRONMENT)
        *value = process->zombie ? 0 : bounds[field - STAT_START_ARGUMENTS];
    else
        return false;
    return true;
}

int proc_show_stat(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    char *fields;
    int err = read_host_stat(key, &text, &fields);
    if (err)
        return err;

    const struct process *process = key->process;
    const struct controlling_terminal *terminal = process_terminal(process);
    dev_t device = terminal ? terminal->device : 0;
    buffer_printf(out, "%d (%s) %c %d %d %d %d %d", id_of(key), name_of(key),
                  guest_state(caller, key, *fields), parent_of(process), process->group, process->session->id,
                  (int)device, device ? terminal->foreground : -1);

    bool inspectable = synthetic_may_inspect(caller, key);
    const char *word;
    for (int field = 3; field <= STAT_EXIT_CODE && (word = strsep(&fields, " \n")); field++) {
        uint64_t value = strtoull(word, NULL, 10);
        if (correct_field(process, inspectable, field, &value))
            buffer_printf(out, " %" PRIu64, value);
        else if (field >= STAT_FLAGS)
            buffer_printf(out, " %s", word);
    }
    buffer_printf(out, "\n");
    return 0;
}

static void append_name(struct buffer *out, const char *name)
{
    buffer_printf(out, "Name:\t");
    for (; *name; name++) {
        if (*name == '\n' || *name == '\\')
            buffer_printf(out, "\\%c", *name == '\n' ? 'n' : '\\');
        else
            buffer_append(out, name, 1);
    }
    buffer_printf(out, "\n");
}

static void append_ids(struct buffer *out, const char *label, const struct ids *ids)
{
    buffer_printf(out, "%s:\t%u\t%u\t%u\t%u\n", label, ids->real, ids->effective, ids->saved,
                  ids->filesystem);
}

static void append_identity(struct buffer *out, const struct synthetic_key *key, const struct creds *creds)
{
    const struct process *process = key->process;
    const struct task *task = synthetic_task(key);
    buffer_printf(out, "Tgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n", process->pid, id_of(key),
                  parent_of(process), task && task->tracee ? task->tracee->tracer->tid : 0);
    append_ids(out, "Uid", &creds->user);
    append_ids(out, "Gid", &creds->group);
    buffer_printf(out, "FDSize:\t%d\nGroups:\t", task ? task->files->size : 0);
    for (size_t i = 0; creds->groups && i < creds->groups->count; i++)
        buffer_printf(out, "%s%u", i ? " " : "", creds->groups->ids[i]);
    buffer_printf(out, " \nNStgid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nNSsid:\t%d\n", process->pid, id_of(key),
                  process->group, process->session->id);
}

static void append_privileges(struct buffer *out, const struct task *task, const struct creds *creds)
{
    const uint64_t sets[] = {creds->inheritable, creds->permitted, creds->effective, creds->bounding,
                             creds->ambient};
    static const char *const labels[] = {"Inh", "Prm", "Eff", "Bnd", "Amb"};
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
        buffer_printf(out, "Cap%s:\t%016" PRIx64 "\n", labels[i], sets[i]);
    buffer_printf(out, "NoNewPrivs:\t%d\nSeccomp:\t%d\nSeccomp_filters:\t%u\n", creds->no_new_privileges,
                  filter_mode(task), filter_count(task));
}

int proc_show_status(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    static const char *const passed_on[] = {
        "Vm",           "Rss",          "HugetlbPages:", "Threads:",      "Sig", "ShdPnd:",
        "Cpus_allowed", "Mems_allowed", "voluntary_",    "nonvoluntary_", NULL};
    static const char state_label[] = "\nState:\t";
    AUTO_BUFFER struct buffer text = SYNTHETIC_BUFFER;
    int err = proc_read_host_file(key, HOST_TASK_STATUS, &text);
    const char *state = strstr(buffer_text(&text), state_label);
    if (err || !state)
        return err ? err : -ESRCH;

    const struct task *task = synthetic_task(key);
    const struct creds *creds = task ? &task->caller.creds : process_creds(key->process);
    append_name(out, name_of(key));
    if (task)
        buffer_printf(out, "Umask:\t%04o\n", task->caller.fs->umask);
    buffer_printf(out, "State:\t%s\n", state_name(guest_state(caller, key, state[strlen(state_label)])));
    append_identity(out, key, creds);
    for (char *line = NULL; proc_next_line(&text, &line);) {
        if (proc_line_is_among(line, passed_on))
            buffer_printf(out, "%s\n", line);
        else if (!strncmp(line, "CapInh:", strlen("CapInh:")))
            append_privileges(out, task, creds);
    }
    return 0;
}

int proc_show_comm(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    buffer_printf(out, "%s\n", name_of(key));
    return 0;
}

static void append_limit(struct buffer *out, rlim_t limit)
{
    if (limit == RLIM_INFINITY)
        buffer_printf(out, "%-20s ", "unlimited");
    else
        buffer_printf(out, "%-20" PRIu64 " ", (uint64_t)limit);
}

int proc_show_limits(struct caller *caller, const struct synthetic_key *key, struct buffer *out)
{
    static const struct {
        const char *name, *unit;
    } labels[RLIM_NLIMITS] = {
        [RLIMIT_CPU] = {"cpu time", "seconds"},         [RLIMIT_FSIZE] = {"file size", "bytes"},
        [RLIMIT_DATA] = {"data size", "bytes"},         [RLIMIT_STACK] = {"stack size", "bytes"},
        [RLIMIT_CORE] = {"core file size", "bytes"},    [RLIMIT_RSS] = {"resident set", "bytes"},
        [RLIMIT_NPROC] = {"processes", "processes"},    [RLIMIT_NOFILE] = {"open files", "files"},
        [RLIMIT_MEMLOCK] = {"locked memory", "bytes"},  [RLIMIT_AS] = {"address space", "bytes"},
        [RLIMIT_LOCKS] = {"file locks", "locks"},       [RLIMIT_SIGPENDING] = {"pending signals", "signals"},
        [RLIMIT_MSGQUEUE] = {"msgqueue size", "bytes"}, [RLIMIT_NICE] = {"nice priority", NULL},
        [RLIMIT_RTPRIO] = {"realtime priority", NULL},  [RLIMIT_RTTIME] = {"realtime timeout", "us"},
    };
    buffer_printf(out, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
    for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
        buffer_printf(out, "Max %-21s ", labels[i].name);
        append_limit(out, key->process->limits[i].rlim_cur);
        append_limit(out, key->process->limits[i].rlim_max);
        if (labels[i].unit)
            buffer_printf(out, "%-10s", labels[i].unit);
        buffer_printf(out, "\n");
    }
    return 0;
}
