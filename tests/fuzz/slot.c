/*
 * A libFuzzer target for the memory that a thread shares with the sentry. An input is a series of steps: the
 * guest changes its slot, the sentry looks at it, the stub notifies, a signal comes, or a waiting call goes
 * on. The handler is a stand-in that copies to and from guest memory, with more changes in between.
 */
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/arch/registers.h"
#include "sentry/fastpath/space.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/platform/internal.h"
#include "sentry/syscalls/dispatch.h"

#define STUB_START 0x1000
#define STUB_END 0x1100
#define GUEST_BYTES (2 * SLOT_LARGE_BYTES)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct reader input;
static struct slot shared;
static struct thread thread;
static registers stopped_registers;
static bool in_handler, waiting;

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* Small numbers, those near the windows' sizes, and any. */
static uint64_t take_number(void)
{
    uint8_t kind = reader_u8(&input) % 5, low = reader_u8(&input);
    if (kind == 4)
        return (uint64_t)reader_be32(&input) << 32 | reader_be32(&input);
    const uint64_t bases[] = {0, SLOT_SMALL_BYTES - 128, SLOT_LARGE_BYTES - 128, (uint64_t)-128};
    return bases[kind] + low;
}

/* No host is involved: the thread has registers here, and every other request succeeds. */
long ptrace(enum __ptrace_request request, ...)
{
    va_list list;
    va_start(list, request);
    va_arg(list, pid_t);
    va_arg(list, void *);
    void *data = va_arg(list, void *);
    va_end(list);
    if (request == PTRACE_GETREGS)
        memcpy(data, &stopped_registers, sizeof(stopped_registers));
    if (request == PTRACE_GETSIGINFO)
        *(siginfo_t *)data = (siginfo_t){.si_signo = SIGUSR1};
    return 0;
}

/* The linker puts this in place of the poller's, which goes by the clock. */
bool is_polling(void) __asm__("__wrap_poller_is_polling");
bool is_polling(void)
{
    return reader_u8(&input) % 2;
}

static ssize_t copy(struct guest_memory *unused, enum guest_direction direction, struct iovec local,
                    const struct guest_range *ranges, size_t count)
{
    static char guest[GUEST_BYTES];
    ssize_t moved;
    if (fast_copy(&thread, direction, local, ranges, count, &moved)) {
        require(moved == -EFAULT || (moved > 0 && (size_t)moved <= MIN(local.iov_len, ranges->size)));
        return moved;
    }
    size_t size = MIN(local.iov_len, ranges->size);
    if (ranges->start > GUEST_BYTES || size > GUEST_BYTES - ranges->start)
        return -EFAULT;
    char *own = guest + ranges->start;
    memcpy(direction == TO_GUEST ? own : local.iov_base, direction == TO_GUEST ? local.iov_base : own, size);
    return (ssize_t)size;
}

static void scribble(void)
{
    uint8_t field = reader_u8(&input) % 16;
    uint64_t value = take_number();
    if (field < 6)
        shared.registers.arg[field] = value;
    else if (field < 8)
        shared.covered[field % SLOT_WINDOWS] = (uint32_t)value;
    else if (field < 10)
        shared.registers.number = field == 8 ? value : value + 256;
    else if (field < 13)
        shared.state = field == 10 ? (uint32_t)value : SLOT_ASKED;
    else if (field == 13)
        ((uint32_t *)shared.posted)[reader_u8(&input)] = (uint32_t)value;
    else
        ((char *)&shared)[value % offsetof(struct slot, large)] = (char)reader_u8(&input);
}

static void access_guest(void)
{
    uint8_t how = reader_u8(&input);
    guest_address address = thread.call.arg[how % 6] + (how & 8 ? take_number() : 0);
    size_t size = take_number() % GUEST_BYTES + 1;
    char *own = calloc(1, size);
    struct guest_range ranges[] = {{address, size}, {thread.call.arg[0], 1}};
    if (how & 16)
        require(guest_read_string(&thread.memory, address, own, size) < (ssize_t)size);
    else
        copy(&thread.memory, how & 32 ? TO_GUEST : FROM_GUEST, (struct iovec){own, size}, ranges,
             how & 64 ? 2 : 1);
    free(own);
}

static void run_handler(void)
{
    const struct call call = thread.call;
    uint8_t step;
    in_handler = true;
    while ((step = reader_u8(&input) % 8) > 3)
        step == 4 ? scribble() : access_guest();
    require(!memcmp(&call, &thread.call, sizeof(call)));

    if (thread_repeats_lookup(&thread))
        thread_cache_answer(&thread);
    struct slot_posted posted;
    static char written[SLOT_POSTED_BYTES];
    for (size_t i = 0, count = thread_recall_descriptors(&thread).posted; i < count; i++)
        if (thread_read_posted(&thread, i, &posted))
            memcpy(written, thread_posted_bytes(&thread, &posted), posted.bytes_end - posted.bytes_start);

    waiting = step == 3;
    if (step == 2 && thread.state == THREAD_POLLED)
        require(thread_inject(&thread, &call) == RESTART_IF_ALLOWED);
    if (!step)
        thread_return(&thread, (long)take_number());
    else if (!waiting)
        waiting = thread_park(&thread, 0);
    in_handler = false;
}

static void on_call(struct thread *caller, bool again)
{
    require(!in_handler && !waiting);
    if (thread.state == THREAD_POLLED) {
        const struct syscall *syscall = syscall_find(thread.call.number);
        require(syscall && syscall->policy.class == CALL_SENTRY && syscall->policy.shape.windows[0].use);
        for (const struct filter_rule *rule = syscall->policy.rules; rule && rule->verdict; rule++)
            require(rule->verdict == VERDICT_INTERCEPT || !thread.call.arg[rule->tests[0].arg]);
    }
    run_handler();
}

static long on_woken(struct thread *caller)
{
    uint8_t step;
    require(!in_handler && waiting);
    waiting = false;
    while ((step = reader_u8(&input) % 8) > 3)
        step == 4 ? scribble() : access_guest();
    if (step == 2)
        require(thread_inject(&thread, &thread.call) == RESTART_IF_ALLOWED);
    return step ? RESTART_IF_ALLOWED : (long)take_number();
}

static void describe_signal(struct thread *caller, siginfo_t *info)
{
}

static bool on_signalled(struct thread *caller, siginfo_t *info)
{
    return true;
}

static bool on_interrupted(struct thread *caller, int signal, long *result)
{
    return reader_u8(&input) % 2;
}

static enum processor_supply one_processor(unsigned sharing)
{
    return PROCESSORS_ONE;
}

static bool collect_posted(bool last)
{
    return false;
}

static void notify(void)
{
    struct call call = {.number = reader_be16(&input) % CALL_NUMBERS, .next_instruction = STUB_START};
    memcpy(call.arg, shared.registers.arg, sizeof(call.arg));
    /* A call that has waited in the stub arrives again. */
    waiting &= !fast_is_waiting(&thread);
    require(fast_take_call(&thread, &call, THREAD_NOTIFIED));
}

static void take_signal(void)
{
    siginfo_t info = {.si_signo = reader_u8(&input) % 16, .si_code = reader_u8(&input) % 3};
    stopped_registers.rip = STUB_START + reader_u8(&input);
    fast_unwind(&thread, &info);
}

static void interrupt_wait(void)
{
    stopped_registers.rip = STUB_START + reader_u8(&input);
    thread.postponed_signal = SIGUSR1;
    tracer_resume_postponed(&thread);
    require(!waiting && !thread.postponed_signal);
}

static void take_step(struct slot_record *slot)
{
    uint8_t step = reader_u8(&input) % 8;
    if (step == 0)
        slot_serve(slot);
    else if (step == 1 && thread.state != THREAD_NOTIFIED)
        notify();
    else if (step == 2 && !waiting)
        take_signal();
    else if (step == 2 && fast_is_waiting(&thread))
        interrupt_wait();
    else if (step == 3 && waiting)
        run_handler();
    else
        scribble();
    require(waiting == (thread.state == THREAD_NOTIFIED || thread.state == THREAD_POLLED));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct platform_callbacks callbacks = {.call = on_call,
                                                        .woken = on_woken,
                                                        .describe_signal = describe_signal,
                                                        .signalled = on_signalled,
                                                        .interrupted = on_interrupted,
                                                        .collect_posted = collect_posted,
                                                        .processor_supply = one_processor};
    static struct sites sites = {.count = 1, .items = {{0x5000, 0x40, 0x80, 6}}};
    static struct space space = {.resident = {STUB_START, STUB_END, STUB_START + 16, STUB_START + 32},
                                 .sites = &sites};
    platform.callbacks = &callbacks;
    /* What follows the windows is no business of these calls. */
    char *end = shared.large + sizeof(shared.large), *tail = shared.posted_bytes + SLOT_POSTED_BYTES;
    ASAN_POISON_MEMORY_REGION(end, (char *)shared.posted - end);
    ASAN_POISON_MEMORY_REGION(tail, (char *)(&shared + 1) - tail);

    struct slot_record slot = {.shared = &shared, .thread = &thread};
    memset(&shared, 0, end - (char *)&shared);
    memset(shared.posted, 0, sizeof(shared.posted));
    thread = (struct thread){.host_tid = -1, .memory.copy = copy, .fast = {.space = &space, .slot = &slot}};
    list_init(&thread.narrowed_link);
    waiting = false;
    for (input = READER_INIT(data, size); input.size;)
        take_step(&slot);
    poller_forget(&slot);
    require(!memory_in_use());
    return 0;
}
