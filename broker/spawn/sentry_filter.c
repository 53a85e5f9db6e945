#include "broker/spawn/sentry_filter.h"

#include <linux/fs.h>
#include <linux/sockios.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/net/host_socket.h"
#include "base/seccomp.h"
#include "broker/spawn/filter_assembler.h"

/* clang-format off */
static const uint32_t allowed[] = {
    /* Files, which it can name only inside its detached mounts */
    SYS_openat, SYS_close, SYS_read, SYS_write, SYS_pread64, SYS_pwritev2, SYS_lseek, SYS_statx, SYS_fstatfs,
    SYS_getdents64, SYS_readlinkat, SYS_mkdirat, SYS_mknodat, SYS_symlinkat, SYS_linkat, SYS_unlinkat,
    SYS_renameat, SYS_renameat2, SYS_fchownat, SYS_fchmodat, SYS_utimensat, SYS_truncate, SYS_ftruncate,
    SYS_fallocate, SYS_getxattr, SYS_listxattr, SYS_setxattr, SYS_removexattr, SYS_fcntl, SYS_flock, SYS_fsync,
    SYS_fdatasync, SYS_syncfs, SYS_memfd_create, SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch,
    /* The event loop */
    SYS_ppoll, SYS_epoll_ctl, SYS_epoll_wait, SYS_sched_yield, SYS_clock_gettime, SYS_restart_syscall,
    /* Guests, which are all that its pid namespace holds */
    SYS_wait4, SYS_waitid, SYS_process_vm_readv, SYS_process_vm_writev, SYS_kill, SYS_tgkill,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_prlimit64, SYS_sched_getaffinity, SYS_sched_setaffinity,
    SYS_sched_getscheduler, SYS_get_robust_list,
    /* Sockets that the broker has given it */
    SYS_recvmsg, SYS_accept4, SYS_shutdown, SYS_getsockopt, SYS_getsockname, SYS_getpeername,
    /* The sentry's own memory, signals and exit */
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_futex, SYS_getrandom, SYS_exit_group,
};

#define MASKED(index, mask, value) {index, SCMP_CMP_MASKED_EQ, mask, value}
#define WHEN(call, index, value) {SYS_##call, SCMP_ACT_ALLOW, {MASKED(index, UINT32_MAX, value)}}
#define UNLESS(call, index, bits) {SYS_##call, SCMP_ACT_ALLOW, {MASKED(index, bits, 0)}}

static const struct filter_entry allowed_if[] = {
    UNLESS(mmap, 2, PROT_EXEC), UNLESS(mprotect, 2, PROT_EXEC),
    /* MSG_FASTOPEN would make sendmsg a connect. */
    UNLESS(sendmsg, 2, MSG_FASTOPEN),
    WHEN(getpriority, 0, PRIO_PROCESS), WHEN(setpriority, 0, PRIO_PROCESS),
    WHEN(ioctl, 1, SECCOMP_IOCTL_NOTIF_RECV), WHEN(ioctl, 1, SECCOMP_IOCTL_NOTIF_SEND),
    WHEN(ioctl, 1, SECCOMP_IOCTL_NOTIF_ADDFD), WHEN(ioctl, 1, FIONREAD), WHEN(ioctl, 1, TIOCGWINSZ),
    WHEN(ioctl, 1, FICLONE), WHEN(ioctl, 1, SIOCOUTQ), WHEN(ioctl, 1, SECCOMP_IOCTL_NOTIF_SET_FLAGS),
    WHEN(ptrace, 0, PTRACE_CONT), WHEN(ptrace, 0, PTRACE_SYSCALL), WHEN(ptrace, 0, PTRACE_INTERRUPT),
    WHEN(ptrace, 0, PTRACE_LISTEN), WHEN(ptrace, 0, PTRACE_GETREGS), WHEN(ptrace, 0, PTRACE_SETREGS),
    WHEN(ptrace, 0, PTRACE_GETSIGINFO), WHEN(ptrace, 0, PTRACE_SETSIGINFO), WHEN(ptrace, 0, PTRACE_GETSIGMASK),
    WHEN(ptrace, 0, PTRACE_SETSIGMASK), WHEN(ptrace, 0, PTRACE_GETEVENTMSG), WHEN(ptrace, 0, PTRACE_POKETEXT),
    WHEN(ptrace, 0, PTRACE_GET_RSEQ_CONFIGURATION), WHEN(ptrace, 0, PTRACE_GET_SYSCALL_INFO),
    /* For guests that trace guests, and for core dumps */
    WHEN(ptrace, 0, PTRACE_PEEKTEXT), WHEN(ptrace, 0, PTRACE_PEEKUSER), WHEN(ptrace, 0, PTRACE_POKEUSER),
    WHEN(ptrace, 0, PTRACE_GETREGSET), WHEN(ptrace, 0, PTRACE_SETREGSET), WHEN(ptrace, 0, PTRACE_PEEKSIGINFO),
    WHEN(ptrace, 0, PTRACE_SYSEMU_SINGLESTEP),
};
/* clang-format on */

int sentry_filter_compile(struct buffer *program)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(MIB);
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
        buffer_append(&entries, &(struct filter_entry){.number = allowed[i], .action = SCMP_ACT_ALLOW},
                      sizeof(struct filter_entry));
    buffer_append(&entries, allowed_if, sizeof(allowed_if));
    /* Only listed options: with SO_LINGER, for one, a socket sent to the broker would block it in close(). */
    for (size_t i = 0; i < host_options_allowed_count; i++) {
        const struct filter_entry option = {SYS_setsockopt,
                                            SCMP_ACT_ALLOW,
                                            {MASKED(1, UINT32_MAX, (uint32_t)host_options_allowed[i].level),
                                             MASKED(2, UINT32_MAX, (uint32_t)host_options_allowed[i].name)}};
        buffer_append(&entries, &option, sizeof(option));
    }
    return filter_assemble(&entries, (struct filter_defaults){SCMP_ACT_KILL_PROCESS, SCMP_ACT_KILL_PROCESS},
                           program);
}
