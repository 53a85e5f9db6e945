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

/* Mirrors one host descriptor table. A thread without it maps by injection alone, which needs no records. */
struct loans {
    unsigned references;
    bool lent[GUEST_FD_LIMIT];
    int latest_number;
    uint64_t latest_file, latest_generation;
};

/* Lent over a loan to take it back, since a notification can replace a descriptor but not close one. */
static int dead_fd = -1;
static int loan_sockets[2] = {-1, -1};
static uint64_t generation;

int loans_init(const int sockets[2])
{
    memcpy(loan_sockets, sockets, sizeof(loan_sockets));
    dead_fd = eventfd(0, EFD_CLOEXEC);
    return dead_fd < 0 ? -errno : 0;
}

void loans_release(struct thread *thread)
{
    if (thread->loans && !--thread->loans->references)
        memory_free(thread->loans);
    thread->loans = NULL;
}

void loans_reset(struct thread *thread)
{
    loans_release(thread);
    thread->loans = memory_alloc(sizeof(*thread->loans));
    if (thread->loans)
        thread->loans->references = 1;
}

void loans_inherit(struct thread *child, const struct thread *parent, bool shares_table)
{
    if (!parent->loans)
        return;
    if (shares_table) {
        child->loans = parent->loans;
        child->loans->references++;
        return;
    }
    loans_reset(child);
    if (!child->loans)
        return;
    memcpy(child->loans->lent, parent->loans->lent, sizeof(child->loans->lent));
    /* The host copied the table at some moment, perhaps while a sibling was in the middle of a loan. */
    if (!platform.options.notify && parent->loans->references > 1)
        child->loans->lent[RECEIVED_FD] = true;
}

void thread_leave_shared_numbers(struct thread *thread)
{
    loans_release(thread);
}

void loans_outdate_all(void)
{
    generation++;
}

/* The number at which the thread's mmap can be lent its file, or -1. */
static int lendable_number(const struct thread *thread)
{
    uint32_t number = (uint32_t)thread->call.arg[4];
    bool usable = thread->state == THREAD_NOTIFIED && thread->loans && !platform.options.report_results;
    return usable && number < GUEST_FD_LOAN_SOCKET ? (int)number : -1;
}

bool thread_has_loan(const struct thread *thread, uint64_t file_id)
{
    int number = lendable_number(thread);
    return number >= 0 && thread->loans->latest_number == number && thread->loans->latest_file == file_id &&
           thread->loans->latest_generation == generation;
}

bool thread_lend(struct thread *thread, int host_fd, uint64_t file_id, bool lasting)
{
    int number = lendable_number(thread);
    if (number < 0 || !notify_add_fd(thread, host_fd, number))
        return false;
    thread->loans->lent[number] = !lasting;
    thread->loans->latest_number = number;
    thread->loans->latest_file = file_id;
    thread->loans->latest_generation = generation;
    return true;
}

static void revoke_number(struct thread *thread, int number)
{
    struct loans *loans = thread->loans;
    if (!loans->lent[number] || !notify_add_fd(thread, dead_fd, number))
        return;
    loans->lent[number] = false;
    if (loans->latest_number == number)
        loans->latest_file = 0;
}

bool loans_are_due_back(const struct thread *thread, int number)
{
    const struct loans *loans = thread->loans;
    return loans && (loans->lent[GUEST_FD_INJECTED] ||
                     ((unsigned)number < GUEST_FD_LOAN_SOCKET && loans->lent[number]));
}

void thread_revoke(struct thread *thread, int number)
{
    if (thread->state != THREAD_NOTIFIED || !thread->loans)
        return;
    if ((unsigned)number < GUEST_FD_LOAN_SOCKET)
        revoke_number(thread, number);
    revoke_number(thread, GUEST_FD_INJECTED);
}

static long map_notified(struct thread *thread, int host_fd, struct call *mmap)
{
    bool lent = thread->state == THREAD_NOTIFIED
                    ? notify_add_fd(thread, host_fd, GUEST_FD_INJECTED)
                    : thread_is_held(thread) && inject_add_fd(thread, host_fd, GUEST_FD_INJECTED);
    if (!lent)
        return -EBADF;
    if (thread->loans)
        thread->loans->lent[GUEST_FD_INJECTED] = true;
    mmap->arg[4] = INJECTED_MMAP_FD;
    return thread_inject(thread, mmap);
}

/*
 * Siblings keep running and can rewrite the message header. That can only make the loan fail: nothing is read
 * back from it, the flags are in a register, and the sentry makes one loan at a time.
 */
static long receive_loan(struct thread *thread, int host_fd)
{
    struct msghdr header = {
        .msg_control = (void *)(thread->scratch + sizeof(header)),
        .msg_controllen = CMSG_SPACE(sizeof(int)),
    };
    struct call receive = {
        SYS_recvmsg, {GUEST_FD_LOAN_SOCKET, thread->scratch, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}, 0};
    if (guest_write(&thread->memory, thread->scratch, &header, sizeof(header)) ||
        fd_send(loan_sockets[0], "", 0, host_fd))
        return -ENOMEM;
    long result = thread_inject(thread, &receive);
    /* All guests share the socket: a loan that was not taken must not wait there for the next. */
    if (result < 0)
        fd_receive(loan_sockets[1], NULL, 0, NULL);
    return result < 0 ? -ENOMEM : 0;
}

static long map_traced(struct thread *thread, int host_fd, struct call *mmap)
{
    const struct call close = {SYS_close, {RECEIVED_FD}, 0};
    if (!thread->loans || thread->loans->lent[RECEIVED_FD])
        thread_inject(thread, &close);
    if (thread->loans)
        thread->loans->lent[RECEIVED_FD] = false;
    long result = receive_loan(thread, host_fd);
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
        thread->loans)
        thread->loans->lent[GUEST_FD_INJECTED] = false;
    return result;
}
