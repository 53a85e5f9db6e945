#include "proxy/confinement.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/capabilities.h"
#include "base/mounts.h"

/* clang-format off */
static const int allowed[] = {
    /* The event loop */
    SCMP_SYS(ppoll), SCMP_SYS(epoll_wait), SCMP_SYS(epoll_ctl), SCMP_SYS(clock_gettime), SCMP_SYS(restart_syscall),
    /* The socket pairs and memfds that the broker has given it */
    SCMP_SYS(recvfrom), SCMP_SYS(sendto), SCMP_SYS(recvmsg), SCMP_SYS(sendmsg), SCMP_SYS(shutdown), SCMP_SYS(read),
    SCMP_SYS(close),
    /* Its own memory and exit, and OpenSSL's random numbers */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(futex), SCMP_SYS(getrandom), SCMP_SYS(getpid),
    SCMP_SYS(exit_group),
};
/* clang-format on */

/* Other calls fail instead of killing it, since the C library and OpenSSL probe for files and carry on. */
static int load_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    if (!filter)
        return -ENOMEM;
    int err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
                               SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    for (size_t i = 0; !err && i < ARRAY_SIZE(allowed); i++)
        err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    if (!err)
        err = seccomp_load(filter);
    seccomp_release(filter);
    return err;
}

int proxy_confine(struct error *error)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    /* A process that is not dumpable leaves no core, even to a piped core_pattern. */
    int err = prctl(PR_SET_DUMPABLE, 0) || setrlimit(RLIMIT_NOFILE, &files) ||
                      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)
                  ? -errno
                  : mounts_pivot_to_empty_root() ?: capabilities_limit(0) ?: load_filter();
    return err ? error_system(error, -err, "cannot confine it") : 0;
}
