#include "broker/confinement.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sockios.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/capabilities.h"
#include "base/seccomp.h"
#include "broker/spawn/guest_filter.h"

#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

/* clang-format off */
static const uint32_t allowed[] = {
    /* The event loop */
    SYS_ppoll, SYS_poll, SYS_epoll_wait, SYS_epoll_ctl, SYS_clock_gettime, SYS_restart_syscall,
    /* Sockets */
    SYS_recvfrom, SYS_sendto, SYS_recvmsg, SYS_sendmsg, SYS_socketpair, SYS_bind, SYS_listen, SYS_connect,
    SYS_accept4, SYS_shutdown, SYS_setsockopt, SYS_getsockopt, SYS_getsockname, SYS_getpeername,
    /* Files: the results, resolv.conf and hosts, procfs, and the process of an exec */
    SYS_read, SYS_write, SYS_pread64, SYS_writev, SYS_close, SYS_openat, SYS_openat2, SYS_fstat, SYS_newfstatat,
    SYS_fstatfs, SYS_lseek, SYS_getdents64, SYS_fcntl, SYS_fallocate, SYS_ftruncate, SYS_fsync, SYS_renameat,
    SYS_unlinkat, SYS_memfd_create, SYS_chdir, SYS_fchdir,
    /* Processes: its pid namespace holds only the sandbox */
    SYS_kill, SYS_wait4, SYS_kcmp, SYS_getrusage, SYS_pidfd_open,
    /* The broker's own memory, signals and exit */
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_futex, SYS_getrandom, SYS_getpid, SYS_timer_settime,
    SYS_rt_sigreturn, SYS_exit_group,
};

/*
 * Calls allowed only with certain arguments. The mask covers the low 32 bits, which are all that these calls
 * read.
 */
static const struct {
    uint32_t number, index, mask, value;
} allowed_if[] = {
    {SYS_mmap, 2, PROT_EXEC, 0},
    {SYS_ioctl, 1, UINT32_MAX, SIOCOUTQ}, {SYS_ioctl, 1, UINT32_MAX, SIOCGIFINDEX},
    {SYS_socket, 0, UINT32_MAX, AF_INET}, {SYS_socket, 0, UINT32_MAX, AF_INET6},
    {SYS_socket, 0, UINT32_MAX, AF_UNIX}, {SYS_socket, 0, UINT32_MAX, AF_NETLINK},
    {SYS_socket, 0, UINT32_MAX, AF_PACKET},
};
/* clang-format on */

/*
 * The BPF is assembled by hand: libseccomp would take several times as long as the kernel takes to load it.
 */
int confinement_compile(struct buffer *program)
{
    const struct sock_filter start[] = {
        /*
         * Loading an argument stops the kernel from emulating the filter for every call number (its action
         * cache), which is most of the time that a load takes.
         */
        LOAD(args), LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0),
        REFUSE,     LOAD(nr),
    };
    buffer_append(program, start, sizeof(start));
    /* A match jumps to the instruction after the list, and a mismatch of the last over it. */
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
        uint8_t rest = (uint8_t)(ARRAY_SIZE(allowed) - i - 1);
        const struct sock_filter test = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], rest, !rest);
        buffer_append(program, &test, sizeof(test));
    }
    buffer_append(program, &(struct sock_filter)ALLOW, sizeof(struct sock_filter));
    for (size_t i = 0; i < ARRAY_SIZE(allowed_if); i++) {
        const struct sock_filter test[] = {
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed_if[i].number, 0, 5),
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                     offsetof(struct seccomp_data, args) + allowed_if[i].index * sizeof(uint64_t)),
            BPF_STMT(BPF_ALU | BPF_AND | BPF_K, allowed_if[i].mask),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed_if[i].value, 0, 1),
            ALLOW,
            LOAD(nr),
        };
        buffer_append(program, test, sizeof(test));
    }
    buffer_append(program, &(struct sock_filter)REFUSE, sizeof(struct sock_filter));
    return program->failed ? -ENOMEM : 0;
}

/*
 * The broker needs no capability to control the sandbox: it owns the guests' user namespace, and shares the
 * sentry's user id.
 */
static uint64_t needed_capabilities(const struct network_settings *settings)
{
    bool may_relay = settings->automatic || settings->link == LINK_RELAY || settings->link == LINK_PACKET;
    uint64_t needed = 0;
    /* The results' directories and the sockets in the mounts may be any user's, and so may resolv.conf. */
    if (settings->policy->report || settings->policy->changes || settings->host_sockets ||
        settings->has_writable_bind || settings->in_pod)
        needed |= CAPABILITY(CAP_DAC_OVERRIDE);
    if (may_relay)
        needed |= CAPABILITY(CAP_DAC_READ_SEARCH) | CAPABILITY(CAP_NET_BIND_SERVICE);
    if (network_may_take_veth(settings))
        needed |= CAPABILITY(CAP_NET_RAW) | CAPABILITY(CAP_NET_ADMIN);
    return needed;
}

int confinement_enter(const struct network_settings *settings, struct error *error)
{
    AUTO_BUFFER struct buffer program = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    int err = capabilities_keep(needed_capabilities(settings));
    if (!err)
        err = confinement_compile(&program);
    if (!err)
        err = filter_load(&program, 0);
    return err ? error_system(error, -err, "cannot confine the broker") : 0;
}
