/* What a guest asks about the system and the time. */
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/times.h>
#include <sys/utsname.h>

#include "sentry/arch/machine.h"
#include "sentry/fs/devices.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/usage.h"
#include "sentry/kernel/signals.h"
#include "sentry/syscalls/handlers.h"

#define TICK (10 * MILLISECOND)

long sys_uname(struct task *task, const struct call *call)
{
    struct utsname name = {.sysname = "Linux", .release = KERNEL_RELEASE, .version = KERNEL_VERSION};
    memcpy(name.nodename, kernel.hostname, sizeof(name.nodename));
    memcpy(name.domainname, kernel.domainname, sizeof(name.domainname));
    strncpy(name.machine, (task->personality & PER_MASK) == PER_LINUX32 ? MACHINE_NAME_32 : MACHINE_NAME,
            sizeof(name.machine));
    return task_write(task, call->arg[0], &name, sizeof(name));
}

static long set_system_name(struct task *task, const struct call *call, char *name)
{
    char wanted[sizeof(kernel.hostname)] = "";
    if (!creds_capable(&task->caller.creds, CAP_SYS_ADMIN))
        return -EPERM;
    int err = (unsigned)call->arg[1] < sizeof(wanted)
                  ? task_read(task, call->arg[0], wanted, (unsigned)call->arg[1])
                  : -EINVAL;
    if (!err)
        memcpy(name, wanted, sizeof(wanted));
    return err;
}

long sys_sethostname(struct task *task, const struct call *call)
{
    return set_system_name(task, call, kernel.hostname);
}

long sys_setdomainname(struct task *task, const struct call *call)
{
    return set_system_name(task, call, kernel.domainname);
}

long sys_sysinfo(struct task *task, const struct call *call)
{
    AUTO_BUFFER struct buffer memory = BUFFER_INIT(64 * KIB);
    AUTO_BUFFER struct buffer loads = BUFFER_INIT(KIB);
    int err = usage_describe_memory(&memory) ?: host_read_system_file(HOST_LOADAVG, &loads);
    if (err)
        return err;
    /* Its padding goes to the guest too. */
    struct sysinfo info;
    memset(&info, 0, sizeof(info));
    info.uptime = (clock_read(CLOCK_BOOTTIME) + SECOND - 1) / SECOND;
    info.totalram = host_text_field(buffer_text(&memory), "MemTotal", 10) * KIB;
    info.freeram = host_text_field(buffer_text(&memory), "MemFree", 10) * KIB;
    info.sharedram = host_text_field(buffer_text(&memory), "Shmem", 10) * KIB;
    info.bufferram = host_text_field(buffer_text(&memory), "Buffers", 10) * KIB;
    info.totalswap = host_text_field(buffer_text(&memory), "SwapTotal", 10) * KIB;
    info.freeswap = host_text_field(buffer_text(&memory), "SwapFree", 10) * KIB;
    info.procs = (unsigned short)kernel.task_count;
    info.mem_unit = 1;
    char *next = (char *)buffer_text(&loads);
    for (size_t i = 0; i < ARRAY_SIZE(info.loads); i++)
        info.loads[i] = (unsigned long)(strtod(next, &next) * (1 << SI_LOAD_SHIFT));
    return task_write(task, call->arg[0], &info, sizeof(info));
}

long sys_getrandom(struct task *task, const struct call *call)
{
    unsigned flags = call->arg[2];
    struct guest_buffers buffers;
    if (flags & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE) ||
        (flags & GRND_RANDOM && flags & GRND_INSECURE))
        return -EINVAL;
    int err = guest_buffers_single(task, call->arg[0], MIN(call->arg[1], IO_MAX_BYTES), &buffers);
    return err ? err : device_put_random(&buffers.io);
}

long sys_times(struct task *task, const struct call *call)
{
    uint64_t ticks[4];
    host_read_stat_fields(task->process->pid, 0, STAT_FIELD_USER_TIME, ticks, ARRAY_SIZE(ticks));
    struct tms times = {(clock_t)ticks[0], (clock_t)ticks[1], (clock_t)ticks[2], (clock_t)ticks[3]};
    return task_write_optional(task, call->arg[0], &times, sizeof(times)) ?: clock_now() / TICK;
}

/* In a call through the vsyscall page, which lies above user memory, a bad pointer is a fault. */
static int write_time(struct task *task, guest_address to, const void *data, size_t size)
{
    int err = task_write_optional(task, to, data, size);
    if (err && task->thread.call.next_instruction > MACHINE_ADDRESS_END)
        signal_send_to_task(task, SIGSEGV);
    return err;
}

long sys_gettimeofday(struct task *task, const struct call *call)
{
    struct timeval now = time_to_timeval(clock_read(CLOCK_REALTIME));
    int err = write_time(task, call->arg[0], &now, sizeof(now));
    return err ? err : write_time(task, call->arg[1], &(struct timezone){0}, sizeof(struct timezone));
}

/* The coarse clock, as in the vDSO, so that the two never disagree. */
long sys_time(struct task *task, const struct call *call)
{
    time_t now = clock_read(CLOCK_REALTIME_COARSE) / SECOND;
    return write_time(task, call->arg[0], &now, sizeof(now)) ?: now;
}
