/* ptrace's requests. sentry/kernel/ptrace/tracee.h has the model. */
#include <elf.h>
#include <string.h>

#include "sentry/kernel/ptrace/memory.h"
#include "sentry/kernel/ptrace/tracee.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/inspect.h"
#include "sentry/syscalls/handlers.h"

#define PTRACE_OLDSETOPTIONS 21
/* How much of a siginfo Linux keeps. */
#define KERNEL_SIGINFO_BYTES 48
#define MAX_ERRNO 4095
/* How often an attach looks whether its target's exec is over. */
#define EXEC_CHECK_INTERVAL MILLISECOND

/* One request, with its last two arguments under the names that ptrace(2) gives them. */
struct request {
    struct task *tracer;
    struct tracee *tracee;
    struct thread *thread;
    uint64_t address, data;
};

static long attach(struct task *task, const struct call *call)
{
    bool seize = call->arg[0] == PTRACE_SEIZE;
    struct task *target = task_find(call->arg[1]);
    if (!target)
        return process_find(call->arg[1]) ? -EPERM : -ESRCH;
    if (seize && (call->arg[2] || call->arg[3] & ~(uint64_t)PTRACE_O_MASK))
        return -EIO;
    int err = seize ? ptrace_check_options(call->arg[3]) : 0;
    if (!err)
        err = ptrace_attach(task, target, seize, seize ? (unsigned)call->arg[3] : 0);
    if (err != -EAGAIN)
        return err;
    task_retry_after(task, EXEC_CHECK_INTERVAL);
    return -ERESTARTNOINTR;
}

static long write_word(const struct request *request, uint64_t word)
{
    return task_write(request->tracer, request->data, &word, sizeof(word));
}

static long copy_word(const struct request *request, enum guest_direction direction)
{
    const struct tracee *tracee = request->tracee;
    uint64_t word = request->data;
    /* A sibling's exec kills the tracee, whose tid may already stand for a more privileged program. */
    if (tracee->process->execing && tracee->process->execing != tracee->task)
        return -ESRCH;
    if (!tracee->process->dumpable && !tracee->privileged)
        return -EIO;
    if (ptrace_copy(request->tracer, tracee->task, direction, request->address,
                    (struct iovec){&word, sizeof(word)}) != sizeof(word))
        return -EIO;
    return direction == FROM_GUEST ? write_word(request, word) : 0;
}

static long peek_user(const struct request *request)
{
    uint64_t word;
    int err = thread_get_user_word(request->thread, request->address, &word);
    return err ? err : write_word(request, word);
}

/* Returns the bytes moved. */
static long move_regset(const struct request *request, enum guest_direction direction, unsigned type,
                        struct guest_range buffer)
{
    static uint64_t set[THREAD_MAX_REGSET_BYTES / sizeof(uint64_t)];
    if (buffer.size % sizeof(*set))
        return -EINVAL;
    long size = thread_get_regset(request->thread, type, set, MIN(buffer.size, sizeof(set)));
    if (size < 0)
        return size;
    if (direction == FROM_GUEST)
        return task_write(request->tracer, buffer.start, set, (size_t)size) ?: size;
    return task_read(request->tracer, buffer.start, set, (size_t)size)
               ?: thread_set_regset(request->thread, type, set, (size_t)size);
}

static long move_whole_regset(const struct request *request, enum guest_direction direction, unsigned type)
{
    return MIN(
        move_regset(request, direction, type, (struct guest_range){request->data, THREAD_MAX_REGSET_BYTES}),
        0);
}

static long move_chosen_regset(const struct request *request, enum guest_direction direction)
{
    struct guest_range buffer;
    long size = task_read(request->tracer, request->data, &buffer, sizeof(buffer));
    if (!size)
        size = move_regset(request, direction, (unsigned)request->address, buffer);
    buffer.size = (uint64_t)size;
    return size < 0 ? size : task_write(request->tracer, request->data, &buffer, sizeof(buffer));
}

static long set_siginfo(const struct request *request)
{
    siginfo_t info = {0};
    int err = task_read(request->tracer, request->data, &info, KERNEL_SIGINFO_BYTES);
    if (err || !request->tracee->info.si_signo)
        return err ? err : -EINVAL;
    request->tracee->info = info;
    return 0;
}

static long peek_signals(const struct request *request)
{
    struct __ptrace_peeksiginfo_args which;
    int err = task_read(request->tracer, request->address, &which, sizeof(which)), count = 0;
    if (err || which.flags & ~PTRACE_PEEKSIGINFO_SHARED || which.nr < 0)
        return err ? err : -EINVAL;
    for (siginfo_t info; count < which.nr && thread_peek_signal(request->thread, which.off + (unsigned)count,
                                                                which.flags, &info) > 0;
         count++) {
        signal_correct_queued_info(request->tracee->task, &info);
        if (task_write(request->tracer, request->data + (size_t)count * sizeof(info), &info, sizeof(info)))
            return count ? count : -EFAULT;
    }
    return count;
}

static long move_signal_mask(const struct request *request, enum guest_direction direction)
{
    uint64_t mask;
    if (request->address != sizeof(mask))
        return -EINVAL;
    if (direction == FROM_GUEST)
        return thread_get_signal_mask(request->thread, &mask) ?: write_word(request, mask);
    return task_read(request->tracer, request->data, &mask, sizeof(mask))
               ?: thread_set_signal_mask(request->thread, mask);
}

/* Writes as much as `address` has room for, and returns the whole size. */
static long write_up_to(const struct request *request, const void *data, size_t size)
{
    return task_write(request->tracer, request->data, data, MIN(size, request->address)) ?: (long)size;
}

static long get_call_info(const struct request *request)
{
    const struct tracee *tracee = request->tracee;
    registers now = {0};
    long err = thread_get_regset(request->thread, NT_PRSTATUS, &now, sizeof(now));
    if (err < 0)
        return err;
    struct seccomp_data call = thread_trapped_call(request->thread);
    struct __ptrace_syscall_info info;
    memset(&info, 0, sizeof(info));
    info.arch = call.arch;
    info.instruction_pointer = registers_instruction(&now);
    info.stack_pointer = registers_stack(&now);
    bool is_call_stop = tracee->info.si_code == (SIGTRAP | 0x80);
    if (is_call_stop && tracee->trap == TRAP_CALL_EXIT) {
        info.op = PTRACE_SYSCALL_INFO_EXIT;
        info.exit.rval = registers_result(&now);
        info.exit.is_error = info.exit.rval < 0 && info.exit.rval >= -MAX_ERRNO;
        return write_up_to(request, &info,
                           offsetof(typeof(info), exit.is_error) + sizeof(info.exit.is_error));
    }
    if (!is_call_stop && tracee->trap != TRAP_SECCOMP)
        return write_up_to(request, &info, offsetof(typeof(info), entry));
    info.op = is_call_stop ? PTRACE_SYSCALL_INFO_ENTRY : PTRACE_SYSCALL_INFO_SECCOMP;
    info.seccomp.nr = (uint64_t)call.nr;
    memcpy(info.seccomp.args, call.args, sizeof(call.args));
    info.seccomp.ret_data = (uint32_t)tracee->message;
    return write_up_to(request, &info,
                       offsetof(typeof(info), seccomp.ret_data) +
                           (is_call_stop ? 0 : sizeof(info.seccomp.ret_data)));
}

static long get_rseq(const struct request *request)
{
    struct __ptrace_rseq_configuration rseq = {0};
    long size = thread_get_rseq(request->thread, &rseq, sizeof(rseq));
    return size < 0 ? size : write_up_to(request, &rseq, sizeof(rseq));
}

static long set_options(const struct request *request)
{
    int err = ptrace_check_options(request->data);
    if (!err)
        request->tracee->options = (unsigned)request->data;
    return err;
}

static long resume(const struct request *request, enum traced_calls calls, bool step)
{
    if (request->data > SIGNAL_MAX)
        return -EIO;
    tracee_resume(request->tracee, calls, step, (int)request->data);
    return 0;
}

static long control(const struct request *request, long number)
{
    struct tracee *tracee = request->tracee;
    switch (number) {
    case PTRACE_CONT:
    case PTRACE_SINGLESTEP:
        return resume(request, CALLS_UNSEEN, number == PTRACE_SINGLESTEP);
    case PTRACE_SYSCALL:
        return resume(request, CALLS_STOP, false);
    case PTRACE_SYSEMU:
    case PTRACE_SYSEMU_SINGLESTEP:
        return resume(request, CALLS_EMULATED, number == PTRACE_SYSEMU_SINGLESTEP);
    case PTRACE_LISTEN:
        if (!tracee->seized || (tracee->trap != TRAP_GROUP_STOP && tracee->trap != TRAP_INTERRUPT))
            return -EIO;
        tracee_listen(tracee);
        return 0;
    case PTRACE_DETACH:
        if (request->data > SIGNAL_MAX)
            return -EIO;
        tracee_detach(tracee, (int)request->data);
        return 0;
    case PTRACE_SETOPTIONS:
    case PTRACE_OLDSETOPTIONS:
        return set_options(request);
    default:
        return -EIO;
    }
}

static long serve_stopped(const struct request *request, long number)
{
    const struct tracee *tracee = request->tracee;
    switch (number) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
        return copy_word(request, FROM_GUEST);
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
        return copy_word(request, TO_GUEST);
    case PTRACE_PEEKUSER:
        return peek_user(request);
    case PTRACE_POKEUSER:
        return thread_set_user_word(request->thread, request->address, request->data);
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
        return move_whole_regset(request, number == PTRACE_GETREGS ? FROM_GUEST : TO_GUEST, NT_PRSTATUS);
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
        return move_whole_regset(request, number == PTRACE_GETFPREGS ? FROM_GUEST : TO_GUEST, NT_PRFPREG);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
        return move_chosen_regset(request, number == PTRACE_GETREGSET ? FROM_GUEST : TO_GUEST);
    case PTRACE_GETSIGINFO:
        return tracee->info.si_signo
                   ? task_write(request->tracer, request->data, &tracee->info, sizeof(tracee->info))
                   : -EINVAL;
    case PTRACE_SETSIGINFO:
        return set_siginfo(request);
    case PTRACE_PEEKSIGINFO:
        return peek_signals(request);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
        return move_signal_mask(request, number == PTRACE_GETSIGMASK ? FROM_GUEST : TO_GUEST);
    case PTRACE_GETEVENTMSG:
        return write_word(request, tracee->message);
    case PTRACE_GET_SYSCALL_INFO:
        return get_call_info(request);
    case PTRACE_GET_RSEQ_CONFIGURATION:
        return get_rseq(request);
    default:
        return control(request, number);
    }
}

long sys_ptrace(struct task *task, const struct call *call)
{
    long number = (long)call->arg[0];
    if (number == PTRACE_TRACEME)
        return ptrace_trace_me(task);
    if (number == PTRACE_ATTACH || number == PTRACE_SEIZE)
        return attach(task, call);
    struct task *target = task_find(call->arg[1]);
    struct tracee *tracee = target ? target->tracee : NULL;
    if (!tracee || tracee->tracer != task)
        return -ESRCH;
    if (number == PTRACE_KILL) {
        signal_send(target->process, SIGKILL);
        return 0;
    }
    if (number == PTRACE_INTERRUPT) {
        if (tracee->seized)
            tracee_interrupt(tracee);
        return tracee->seized ? 0 : -EIO;
    }
    if (!tracee->stopped || !thread_is_trapped(&target->thread) || target->process->was_killed)
        return -ESRCH;
    return serve_stopped(&(struct request){task, tracee, &target->thread, call->arg[2], call->arg[3]},
                         number);
}
