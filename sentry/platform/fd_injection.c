#include "sentry/platform/fd_injection.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/platform/held.h"
#include "sentry/platform/internal.h"

/* A received descriptor gets the lowest free number. On the ptrace platform nothing else is ever so low. */
#define RECEIVED_FD 0

/*
 * Mirrors one host descriptor table. A thread that lacks one always maps by an injected mmap, which needs no
 * records.
 */
struct injected_fds {
    unsigned references;
    bool must_revoke[GUEST_FD_LIMIT];
    int latest_number;
    uint64_t latest_file, latest_generation;
};

/*
 * Injected over a descriptor to revoke it, since a notification can replace a descriptor but not close one.
 */
static int dead_fd = -1;
static int injection_sockets[2] = {-1, -1};
static uint64_t generation;

int fd_injection_init(const int sockets[2])
{
    memcpy(injection_sockets, sockets, sizeof(injection_sockets));
    dead_fd = eventfd(0, EFD_CLOEXEC);
    return dead_fd < 0 ? -errno : 0;
}

void fd_injection_release(struct thread *thread)
{
    if (thread->injected_fds && !--thread->injected_fds->references)
        memory_free(thread->injected_fds);
    thread->injected_fds = NULL;
}

void fd_injection_reset(struct thread *thread)
{
    fd_injection_release(thread);
    thread->injected_fds = memory_alloc(sizeof(*thread->injected_fds));
    if (thread->injected_fds)
        thread->injected_fds->references = 1;
}

void fd_injection_inherit(struct thread *child, const struct thread *parent, bool shares_table)
{
    if (!parent->injected_fds)
        return;
    if (shares_table) {
        child->injected_fds = parent->injected_fds;
        child->injected_fds->references++;
        return;
    }
    fd_injection_reset(child);
    if (!child->injected_fds)
        return;
    memcpy(child->injected_fds->must_revoke, parent->injected_fds->must_revoke,
           sizeof(child->injected_fds->must_revoke));
    /* The host copied the table at some moment, perhaps while a sibling had a descriptor injected. */
    if (!platform.options.notify && parent->injected_fds->references > 1)
        child->injected_fds->must_revoke[RECEIVED_FD] = true;
}

void thread_unshare_fds(struct thread *thread)
{
    fd_injection_release(thread);
}

void fd_injection_invalidate_all(void)
{
    generation++;
}

/* The number at which a descriptor can be injected for the thread's own mmap, or -1. */
static int injectable_number(const struct thread *thread)
{
    uint32_t number = (uint32_t)thread->call.arg[4];
    bool usable =
        thread->state == THREAD_NOTIFIED && thread->injected_fds && !platform.options.report_results;
    return usable && number < GUEST_FD_INJECTION_SOCKET ? (int)number : -1;
}

bool thread_has_injected_fd(const struct thread *thread, uint64_t file_id)
{
    int number = injectable_number(thread);
    return number >= 0 && thread->injected_fds->latest_number == number &&
           thread->injected_fds->latest_file == file_id &&
           thread->injected_fds->latest_generation == generation;
}

bool thread_inject_fd(struct thread *thread, int host_fd, uint64_t file_id, bool lasting)
{
    int number = injectable_number(thread);
    if (number < 0 || !notify_add_fd(thread, host_fd, number))
        return false;
    thread->injected_fds->must_revoke[number] = !lasting;
    thread->injected_fds->latest_number = number;
    thread->injected_fds->latest_file = file_id;
    thread->injected_fds->latest_generation = generation;
    return true;
}

static void revoke_number(struct thread *thread, int number)
{
    struct injected_fds *injected_fds = thread->injected_fds;
    if (!injected_fds->must_revoke[number] || !notify_add_fd(thread, dead_fd, number))
        return;
    injected_fds->must_revoke[number] = false;
    if (injected_fds->latest_number == number)
        injected_fds->latest_file = 0;
}

bool fd_injection_must_close(const struct thread *thread, int number)
{
    const struct injected_fds *injected_fds = thread->injected_fds;
    return injected_fds &&
           (injected_fds->must_revoke[GUEST_FD_INJECTED] ||
            ((unsigned)number < GUEST_FD_INJECTION_SOCKET && injected_fds->must_revoke[number]));
}

void thread_revoke_fd(struct thread *thread, int number)
{
    if (thread->state != THREAD_NOTIFIED || !thread->injected_fds)
        return;
    if ((unsigned)number < GUEST_FD_INJECTION_SOCKET)
        revoke_number(thread, number);
    revoke_number(thread, GUEST_FD_INJECTED);
}

static long map_notified(struct thread *thread, int host_fd, struct call *mmap)
{
    bool added = thread->state == THREAD_NOTIFIED
                     ? notify_add_fd(thread, host_fd, GUEST_FD_INJECTED)
                     : thread_is_held(thread) && inject_add_fd(thread, host_fd, GUEST_FD_INJECTED);
    if (!added)
        return -EBADF;
    if (thread->injected_fds)
        thread->injected_fds->must_revoke[GUEST_FD_INJECTED] = true;
    mmap->arg[4] = INJECTED_MMAP_FD;
    return thread_inject(thread, mmap);
}

/*
 * Siblings keep running and can rewrite the message header. That can only make the injection fail: nothing is
 * read back from it, the flags are in a register, and the sentry injects one descriptor at a time.
 */
static long receive_injected_fd(struct thread *thread, int host_fd)
{
    struct msghdr header = {
        .msg_control = (void *)(thread->scratch + sizeof(header)),
        .msg_controllen = CMSG_SPACE(sizeof(int)),
    };
    struct call receive = {
        SYS_recvmsg, {GUEST_FD_INJECTION_SOCKET, thread->scratch, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}, 0};
    if (guest_write(&thread->memory, thread->scratch, &header, sizeof(header)) ||
        fd_send(injection_sockets[0], "", 0, host_fd))
        return -ENOMEM;
    long result = thread_inject(thread, &receive);
    /* All guests share the socket, so a descriptor that was not received must not stay there for the next. */
    if (result < 0)
        fd_receive(injection_sockets[1], NULL, 0, NULL);
    return result < 0 ? -ENOMEM : 0;
}

static long map_traced(struct thread *thread, int host_fd, struct call *mmap)
{
    const struct call close = {SYS_close, {RECEIVED_FD}, 0};
    if (!thread->injected_fds || thread->injected_fds->must_revoke[RECEIVED_FD])
        thread_inject(thread, &close);
    if (thread->injected_fds)
        thread->injected_fds->must_revoke[RECEIVED_FD] = false;
    long result = receive_injected_fd(thread, host_fd);
    if (result)
        return result;
    mmap->arg[4] = RECEIVED_FD;
    result = thread_inject(thread, mmap);
    thread_inject(thread, &close);
    return result;
}

long thread_map(struct thread *thread, int host_fd, struct call mmap)
{
    /* The sentry waits for this call, so it must not take as long as reading the file. */
    mmap.arg[3] &= ~(uint64_t)MAP_POPULATE;
    return platform.options.notify ? map_notified(thread, host_fd, &mmap)
                                   : map_traced(thread, host_fd, &mmap);
}

long thread_map_and_close(struct thread *thread, int host_fd, struct call mmap)
{
    const struct call close = {SYS_close_range, {INJECTED_MMAP_FD, GUEST_FD_INJECTED}, 0};
    long result = thread_map(thread, host_fd, mmap);
    if (platform.options.notify && thread->state == THREAD_BORROWED && !thread_inject(thread, &close) &&
        thread->injected_fds)
        thread->injected_fds->must_revoke[GUEST_FD_INJECTED] = false;
    return result;
}
