#include "sentry/fs/events/signalfd.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"
#include "sentry/vfs/anonymous.h"

/* The arguments and the result of the injected call, in the thread's scratch memory. */
struct exchange {
    uint64_t mask;
    struct timespec no_time;
    siginfo_t info;
};
_Static_assert(sizeof(struct exchange) <= THREAD_SCRATCH_BYTES, "the exchange fits in scratch memory");

static uint64_t pending_for(struct caller *caller, const struct file *file)
{
    struct signal_sets sets = host_read_signals(task_of(caller));
    return (sets.pending | sets.shared_pending) & *(const uint64_t *)file->data;
}

static int take_signal(struct task *task, uint64_t mask, siginfo_t *info)
{
    guest_address at = task->thread.scratch, info_at = at + offsetof(struct exchange, info);
    struct call wait = {
        SYS_rt_sigtimedwait, {at, info_at, at + offsetof(struct exchange, no_time), sizeof(mask)}, 0};
    long signal =
        guest_write(task->caller.memory, at, &(struct exchange){.mask = mask}, sizeof(struct exchange));
    if (!signal)
        signal = thread_inject(&task->thread, &wait);
    if (signal < 0 || guest_read(task->caller.memory, info_at, info, sizeof(*info)))
        return signal < 0 ? (int)signal : -EFAULT;
    info->si_signo = (int)signal;
    signal_correct_info(task, info);
    return 0;
}

static struct signalfd_siginfo record_for(const siginfo_t *info)
{
    struct signalfd_siginfo record = {
        .ssi_signo = (uint32_t)info->si_signo, .ssi_errno = info->si_errno, .ssi_code = info->si_code};
    bool specific = info->si_code > 0 && info->si_code != SI_KERNEL;
    if (info->si_code == SI_TIMER) {
        record.ssi_tid = (uint32_t)info->si_timerid;
        record.ssi_overrun = (uint32_t)info->si_overrun;
    } else if (specific && info->si_signo != SIGCHLD) {
        record.ssi_band = (uint32_t)info->si_band;
        record.ssi_fd = info->si_fd;
    } else {
        record.ssi_pid = (uint32_t)info->si_pid;
        record.ssi_uid = info->si_uid;
    }
    if (specific && info->si_signo == SIGCHLD) {
        record.ssi_status = info->si_status;
        record.ssi_utime = (uint64_t)info->si_utime;
        record.ssi_stime = (uint64_t)info->si_stime;
    } else if (info->si_code < 0) {
        record.ssi_int = info->si_int;
        record.ssi_ptr = (uintptr_t)info->si_ptr;
    }
    return record;
}

static ssize_t signalfd_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    const size_t size = sizeof(struct signalfd_siginfo);
    ssize_t done = 0;
    int err = io->left < size ? -EINVAL : 0;
    while (!err && io->left >= size) {
        siginfo_t info;
        uint64_t pending = pending_for(caller, file);
        err = pending ? take_signal(task_of(caller), pending, &info) : -EAGAIN;
        if (!err) {
            struct signalfd_siginfo record = record_for(&info);
            err = io_put_all(io, &record, size);
        }
        done += err ? 0 : (ssize_t)size;
    }
    return done ? done : err;
}

static uint32_t signalfd_poll(struct caller *caller, struct file *file)
{
    return pending_for(caller, file) ? EPOLLIN : 0;
}

static void signalfd_describe(struct file *file, struct buffer *out)
{
    buffer_printf(out, "sigmask:\t%016" PRIx64 "\n", *(uint64_t *)file->data);
}

static const struct file_ops signalfd_ops = {
    .read = signalfd_read,
    .seek = file_seek_nowhere,
    .poll = signalfd_poll,
    .describe = signalfd_describe,
    .release = anonymous_free_data,
};

int signalfd_set_mask(struct file *file, uint64_t mask)
{
    if (file->ops != &signalfd_ops)
        return -EINVAL;
    *(uint64_t *)file->data = mask & ~(SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP));
    wait_queue_wake(&signal_activity, EVENTS_READABLE);
    return 0;
}

struct file *signalfd_file_create(struct caller *caller, uint64_t mask, int flags)
{
    struct file *file = anonymous_file_with_data(caller, "anon_inode:[signalfd]", O_RDWR | flags,
                                                 &signalfd_ops, sizeof(mask));
    if (file) {
        file->queue = &signal_activity;
        signalfd_set_mask(file, mask);
    }
    return file;
}
