#include "runtime/cgroups/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/log.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/scope_weights.h"

/* Above this, pids.max takes only "max". */
#define MAX_PIDS (4 * 1024 * 1024)

/* What happens to a setting that has no controller. */
enum fallback {
    REFUSE,
    SANDBOX, /* the broker or the sentry enforces it */
    WARN,    /* it is advice, and no limit */
};

/* Each resource's file in either version, if it has one. They are written in the order of the enumeration. */
static const struct target {
    enum cgroup_controller controller;
    enum fallback fallback;
    const char *v1, *v2;
    const char *v2_key;
} targets[OCI_RESOURCE_COUNT] = {
    [OCI_MEMORY_LIMIT] = {CGROUP_MEMORY, SANDBOX, "memory.limit_in_bytes", "memory.max"},
    [OCI_MEMORY_SWAP] = {CGROUP_MEMORY, SANDBOX, "memory.memsw.limit_in_bytes", "memory.swap.max"},
    [OCI_MEMORY_RESERVATION] = {CGROUP_MEMORY, WARN, "memory.soft_limit_in_bytes", "memory.low"},
    [OCI_MEMORY_KERNEL_TCP] = {CGROUP_MEMORY, WARN, "memory.kmem.tcp.limit_in_bytes"},
    [OCI_MEMORY_SWAPPINESS] = {CGROUP_MEMORY, WARN, "memory.swappiness"},
    [OCI_MEMORY_DISABLE_OOM_KILLER] = {CGROUP_MEMORY, WARN, "memory.oom_control"},
    [OCI_MEMORY_CHECK_BEFORE_UPDATE] = {CGROUP_MEMORY, SANDBOX},
    [OCI_CPU_SHARES] = {CGROUP_CPU, WARN, "cpu.shares", "cpu.weight"},
    [OCI_CPU_PERIOD] = {CGROUP_CPU, SANDBOX, "cpu.cfs_period_us", "cpu.max"},
    [OCI_CPU_QUOTA] = {CGROUP_CPU, SANDBOX, "cpu.cfs_quota_us", "cpu.max"},
    [OCI_CPU_BURST] = {CGROUP_CPU, WARN, "cpu.cfs_burst_us", "cpu.max.burst"},
    [OCI_CPU_IDLE] = {CGROUP_CPU, WARN, "cpu.idle", "cpu.idle"},
    [OCI_CPU_REALTIME_PERIOD] = {CGROUP_CPU, REFUSE, "cpu.rt_period_us"},
    [OCI_CPU_REALTIME_RUNTIME] = {CGROUP_CPU, REFUSE, "cpu.rt_runtime_us"},
    [OCI_CPUSET_CPUS] = {CGROUP_CPUSET, REFUSE, "cpuset.cpus", "cpuset.cpus"},
    [OCI_CPUSET_MEMS] = {CGROUP_CPUSET, REFUSE, "cpuset.mems", "cpuset.mems"},
    [OCI_PIDS_LIMIT] = {CGROUP_PIDS, SANDBOX, "pids.max", "pids.max"},
    [OCI_IO_WEIGHT] = {CGROUP_IO, REFUSE, "blkio.bfq.weight", "io.weight"},
    [OCI_IO_LEAF_WEIGHT] = {CGROUP_IO, WARN},
    [OCI_NETWORK_CLASS] = {CGROUP_NET_CLS, REFUSE, "net_cls.classid"},
    [OCI_IO_DEVICE_WEIGHT] = {CGROUP_IO, REFUSE, "blkio.bfq.weight_device", "io.weight"},
    [OCI_IO_DEVICE_LEAF_WEIGHT] = {CGROUP_IO, WARN},
    [OCI_IO_READ_BYTES] = {CGROUP_IO, REFUSE, "blkio.throttle.read_bps_device", "io.max", "rbps="},
    [OCI_IO_WRITE_BYTES] = {CGROUP_IO, REFUSE, "blkio.throttle.write_bps_device", "io.max", "wbps="},
    [OCI_IO_READ_OPERATIONS] = {CGROUP_IO, REFUSE, "blkio.throttle.read_iops_device", "io.max", "riops="},
    [OCI_IO_WRITE_OPERATIONS] = {CGROUP_IO, REFUSE, "blkio.throttle.write_iops_device", "io.max", "wiops="},
    /* Guests cannot map huge pages. */
    [OCI_HUGE_PAGES] = {CGROUP_HUGETLB, SANDBOX, "limit_in_bytes", "max"},
    [OCI_NETWORK_PRIORITY] = {CGROUP_NET_PRIO, REFUSE, "net_prio.ifpriomap"},
    [OCI_UNIFIED] = {CGROUP_UNIFIED, REFUSE},
};

/* One setting on its way to a file. */
struct change {
    const struct oci_resources *all;
    const struct oci_setting *setting;
    const char *directory, *file;
    bool v2;
};

/* A new cpu cgroup may take no such process. */
static bool is_real_time(void)
{
    int policy = sched_getscheduler(0);
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

unsigned cgroup_limits_controllers(const struct oci_resources *resources,
                                   const struct policy_ceilings *ceilings)
{
    CLEANUP(oci_resources_free) struct oci_resources limits;
    if (cgroup_limits_tighten(resources, ceilings, NULL, &limits))
        return UINT32_MAX;
    unsigned controllers = ceilings->cpu_time || limits.count ? 1U << CGROUP_CPUACCT : 0;
    /*
     * Outside a cpu cgroup the host may schedule each session as a group (autogroup in sched(7)). A yield
     * then does not hand the processor from a guest to the sentry, and each setsid() gains the job a share.
     */
    if (controllers && !is_real_time())
        controllers |= 1U << CGROUP_CPU;
    for (size_t i = 0; i < limits.count; i++)
        controllers |= 1U << targets[limits.items[i].resource].controller;
    return controllers;
}

bool cgroup_limits_need_controller(const struct oci_resources *resources)
{
    for (size_t i = 0; i < resources->count; i++)
        if (targets[resources->items[i].resource].fallback == REFUSE)
            return true;
    return false;
}

static int write_amount(const struct change *change, const char *prefix, int64_t amount)
{
    if (amount == OCI_UNLIMITED && (change->v2 || change->setting->resource == OCI_PIDS_LIMIT))
        return cgroup_write(change->directory, change->file, "%smax", prefix);
    return cgroup_write(change->directory, change->file, "%s%" PRId64, prefix, amount);
}

static int write_memory_limit(const struct change *change)
{
    int64_t limit = change->setting->amount, swap = oci_resources_amount(change->all, OCI_MEMORY_SWAP);
    if (limit > 0 && swap > 0 && swap < limit)
        return -ERANGE;
    /* Version 1 refuses by itself. */
    if (change->v2 && oci_resources_find(change->all, OCI_MEMORY_CHECK_BEFORE_UPDATE) &&
        (uint64_t)limit <= cgroup_number(change->directory, "memory.current", NULL))
        return -EBUSY;
    /* In version 1 the limit can never pass the one with swap, so to raise both that one goes first. */
    if (!change->v2 && (swap || limit == OCI_UNLIMITED))
        cgroup_write(change->directory, targets[OCI_MEMORY_SWAP].v1, "%" PRId64, swap ? swap : limit);
    return write_amount(change, "", limit);
}

static int write_swap(const struct change *change)
{
    int64_t amount = change->setting->amount;
    if (change->v2 && amount > 0) {
        uint64_t memory = cgroup_number(change->directory, "memory.max", NULL);
        if (memory > (uint64_t)amount)
            return -ERANGE;
        amount = ROUND_DOWN(amount - (int64_t)memory, PAGE_BYTES);
    }
    int err = write_amount(change, "", amount);
    struct sysinfo host;
    bool is_moot = amount == OCI_UNLIMITED || (!sysinfo(&host) && !host.totalswap);
    return err == -ENOENT && is_moot ? 0 : err;
}

/*
 * Version 1 refuses a larger share of time than an ancestor has, where version 2 takes it and keeps the
 * smaller. `period` is the one that the quota is for.
 */
static int write_v1_quota(const char *directory, int64_t quota, uint64_t period)
{
    const char *file = targets[OCI_CPU_QUOTA].v1;
    for (const char *slash = directory; quota > 0 && (slash = strchr(slash + 1, '/'));) {
        char ancestor[PATH_MAX];
        snprintf(ancestor, sizeof(ancestor), "%.*s", (int)(slash - directory), directory);
        int64_t their_quota = (int64_t)cgroup_number(ancestor, file, NULL);
        uint64_t their_period =
            their_quota > 0 ? cgroup_number(ancestor, targets[OCI_CPU_PERIOD].v1, NULL) : 0;
        if (their_period)
            quota = (int64_t)MIN((__int128)quota, (__int128)their_quota * period / their_period);
    }
    return cgroup_write(directory, file, "%" PRId64, quota);
}

static int write_quota(const struct change *change)
{
    if (change->v2)
        return write_amount(change, "", change->setting->amount);
    uint64_t period = cgroup_number(change->directory, targets[OCI_CPU_PERIOD].v1, NULL);
    return write_v1_quota(change->directory, change->setting->amount, period);
}

/* In version 1, a shorter period with the old quota may be more than the parent allows. */
static int write_period(const struct change *change)
{
    int64_t quota = oci_resources_amount(change->all, OCI_CPU_QUOTA), period = change->setting->amount;
    if (!change->v2) {
        int err = write_amount(change, "", period);
        if (err == -EINVAL && quota && !write_v1_quota(change->directory, quota, (uint64_t)period))
            err = write_amount(change, "", period);
        return err;
    }
    if (!quota)
        quota = (int64_t)cgroup_number(change->directory, change->file, NULL);
    if (quota == OCI_UNLIMITED)
        return cgroup_write(change->directory, change->file, "max %" PRId64, period);
    return cgroup_write(change->directory, change->file, "%" PRId64 " %" PRId64, quota, period);
}

/* The host refuses a quota below the burst, so a new burst goes first if it can. */
static void lower_burst(const struct change *change)
{
    const struct oci_setting *burst = oci_resources_find(change->all, OCI_CPU_BURST);
    const struct target *target = &targets[OCI_CPU_BURST];
    if (burst)
        cgroup_write(change->directory, change->v2 ? target->v2 : target->v1, "%" PRId64, burst->amount);
}

/* An idle cgroup takes no weight, and gets the default one when it stops being idle. */
static int write_shares(const struct change *change)
{
    const struct oci_setting *idle = oci_resources_find(change->all, OCI_CPU_IDLE);
    int64_t shares = change->setting->amount;
    if (idle && !idle->amount)
        cgroup_write(change->directory, targets[OCI_CPU_IDLE].v1, "0");
    return write_amount(change, "", change->v2 ? (int64_t)cgroup_weight_of_shares(shares) : shares);
}

/* BFQ has version 1's range of weights. */
static int write_io_weight(const struct change *change, const char *device)
{
    int64_t weight = change->setting->amount;
    if (weight < 10 || weight > 1000)
        return -ERANGE;
    if (!change->v2)
        return write_amount(change, device, weight);
    if (!cgroup_write(change->directory, "io.bfq.weight", "%s%" PRId64, device, weight))
        return 0;
    return write_amount(change, device, 1 + (weight - 10) * 9999 / 990);
}

/* No limit is "max" in version 2, and zero in version 1. */
static int write_io_rate(const struct change *change, const char *device)
{
    int64_t rate = change->setting->amount;
    return write_amount(change, device, rate > 0 ? rate : change->v2 ? OCI_UNLIMITED : 0);
}

/* A file takes one key in a write. An empty line empties a list, which no bytes at all would leave alone. */
static int write_lines(const struct change *change)
{
    const char *line = change->setting->text;
    int err;
    do {
        int length = (int)strcspn(line, "\n");
        err = cgroup_write(change->directory, change->file, "%.*s\n", length, line);
        line += length + strspn(line + length, "\n");
    } while (!err && *line);
    return err;
}

static int write_setting(const struct change *change)
{
    const struct oci_setting *setting = change->setting;
    const char *key = change->v2 ? targets[setting->resource].v2_key : NULL;
    int64_t amount = setting->amount;
    char prefix[sizeof(setting->subject) + 16] = "";
    if (*setting->subject)
        snprintf(prefix, sizeof(prefix), "%s %s", setting->subject, key ? key : "");

    switch (setting->resource) {
    case OCI_MEMORY_LIMIT:
        return write_memory_limit(change);
    case OCI_MEMORY_SWAP:
        return write_swap(change);
    case OCI_CPU_SHARES:
        return write_shares(change);
    case OCI_CPU_PERIOD:
        lower_burst(change);
        return write_period(change);
    case OCI_CPU_QUOTA:
        lower_burst(change);
        return write_quota(change);
    case OCI_PIDS_LIMIT:
        amount =
            amount < 0 || amount > MAX_PIDS - CGROUP_OWN_TASKS ? OCI_UNLIMITED : amount + CGROUP_OWN_TASKS;
        return write_amount(change, "", amount);
    case OCI_IO_WEIGHT:
    case OCI_IO_DEVICE_WEIGHT:
        return write_io_weight(change, prefix);
    case OCI_IO_READ_BYTES:
    case OCI_IO_WRITE_BYTES:
    case OCI_IO_READ_OPERATIONS:
    case OCI_IO_WRITE_OPERATIONS:
        return write_io_rate(change, prefix);
    case OCI_HUGE_PAGES:
        return write_amount(change, "", amount);
    case OCI_CPUSET_CPUS:
    case OCI_CPUSET_MEMS:
    case OCI_UNIFIED:
        return write_lines(change);
    default:
        return write_amount(change, prefix, amount);
    }
}

static void enable_for_unified(const struct cgroups *cgroups, const char *file)
{
    for (int controller = 0; controller < CGROUP_CONTROLLER_COUNT; controller++) {
        const char *name = cgroup_controller_names[controller].v2;
        if (name && strcspn(file, ".") == strlen(name) && !strncmp(file, name, strlen(name)))
            cgroup_enable(cgroups, controller);
    }
}

static int do_without(const struct oci_setting *setting, bool has_controller, struct error *error)
{
    const struct target *target = &targets[setting->resource];
    const char *name = oci_resource_name(setting->resource);
    if (target->fallback == WARN)
        log_warning("linux.resources.%s has no effect here", name);
    if (target->fallback != REFUSE)
        return 0;
    if (has_controller)
        return error_set(error, EOPNOTSUPP, "linux.resources.%s: cgroup v2 has no such limit", name);
    return error_set(error, EOPNOTSUPP,
                     "linux.resources.%s cannot be enforced: this user has no cgroup with the %s controller; "
                     "delegate one, or leave the limit out",
                     name, cgroup_controller_names[target->controller].v1);
}

static int apply(const struct cgroups *cgroups, const struct oci_resources *all,
                 const struct oci_setting *setting, struct error *error)
{
    const struct target *target = &targets[setting->resource];
    bool v2 = cgroup_is_v2(cgroups, target->controller);
    struct change change = {all, setting, cgroups->directories[target->controller],
                            v2 ? target->v2 : target->v1, v2};
    char file[sizeof(setting->subject) + 32];
    if (setting->resource == OCI_HUGE_PAGES) {
        snprintf(file, sizeof(file), "hugetlb.%s.%s", setting->subject, change.file);
        change.file = file;
    } else if (setting->resource == OCI_UNIFIED) {
        change.file = setting->subject;
        enable_for_unified(cgroups, change.file);
    }
    bool has_controller = cgroup_enable(cgroups, target->controller);
    if (!has_controller || !change.file)
        return do_without(setting, has_controller, error);

    int err = write_setting(&change);
    const char *name = oci_resource_name(setting->resource);
    if (err == -ERANGE && target->controller == CGROUP_MEMORY)
        return error_set(error, EINVAL,
                         "linux.resources.memory.swap counts memory and swap together, so it "
                         "needs a memory.limit that is no larger");
    if (err == -EBUSY && target->controller == CGROUP_MEMORY)
        return error_set(error, EBUSY, "linux.resources.%s: the container already uses more", name);
    /* A kernel can be built without these, and a real-time one refuses a reservation. */
    bool is_optional =
        target->fallback == WARN || (target->fallback == SANDBOX && target->controller == CGROUP_CPU);
    if (is_optional && (err == -ENOENT || err == -EOPNOTSUPP))
        return do_without(setting, true, error);
    return err ? error_system(error, -err, "linux.resources.%s: %s/%s", name, change.directory, change.file)
               : 0;
}

static int apply_all(const struct cgroups *cgroups, const struct oci_resources *given,
                     const struct resource_limits *present, struct resource_limits *applied,
                     struct error *error)
{
    CLEANUP(oci_resources_free) struct oci_resources limits;
    int err = cgroup_limits_tighten(given, &cgroups->ceilings, present, &limits);
    if (err)
        return error_system(error, -err, "linux.resources.unified: memory.max, cpu.max or pids.max");
    for (enum oci_resource resource = 0; resource < OCI_RESOURCE_COUNT; resource++) {
        for (size_t i = 0; i < limits.count; i++) {
            if (limits.items[i].resource != resource)
                continue;
            if (apply(cgroups, &limits, &limits.items[i], error))
                return -error->code;
            cgroup_set_limits(applied, &limits.items[i]);
        }
    }
    return cgroups->unit ? scope_weights_copy(cgroups, &limits, error) : 0;
}

int cgroup_limits_set(const struct cgroups *cgroups, const struct oci_resources *given, struct error *error)
{
    return apply_all(cgroups, given, NULL, &(struct resource_limits){0}, error);
}

int cgroups_update(const struct cgroups *cgroups, const struct oci_resources *resources,
                   const struct resource_limits *present, struct resource_limits *change, struct error *error)
{
    *change = (struct resource_limits){0};
    return apply_all(cgroups, resources, present, change, error);
}
