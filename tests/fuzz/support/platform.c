#include "tests/fuzz/support/platform.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/fastpath/stub_cache.h"
#include "sentry/kernel/call.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/hold.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/memory/mappings.h"
#include "sentry/kernel/memory/remap.h"
#include "sentry/kernel/process.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/platform/platform.h"
#include "tests/fuzz/support/target.h"
#include "tests/fuzz/support/watch.h"

/* Linux has no pid this high, so a host call that names one reaches no process. */
#define HOST_ID_BASE 0x7000000
#define MEMORY_END (FAKE_MEMORY_START + FAKE_MEMORY_BYTES)

char fake_memory[FAKE_MEMORY_BYTES];

static const struct platform_callbacks *callbacks;
static pid_t last_id, last_reaped;
static long last_result;
/* What the host is to run for each task once the handler has returned. */
static struct call passed_on[FAKE_LAST_ID + 1];

static struct task *task_for(const struct thread *thread)
{
    return container_of(thread, struct task, thread);
}

static ssize_t copy(struct guest_memory *unused, enum guest_direction direction, struct iovec local,
                    const struct guest_range *ranges, size_t count)
{
    size_t done = 0;
    for (size_t i = 0; i < count && done < local.iov_len; i++) {
        size_t wanted = MIN(ranges[i].size, local.iov_len - done);
        uint64_t offset = MIN(ranges[i].start - FAKE_MEMORY_START, FAKE_MEMORY_BYTES);
        size_t size = MIN(wanted, FAKE_MEMORY_BYTES - offset);
        char *own = (char *)local.iov_base + done, *theirs = fake_memory + offset;
        memcpy(direction == TO_GUEST ? theirs : own, direction == TO_GUEST ? own : theirs, size);
        done += size;
        if (size < wanted)
            return done ? (ssize_t)done : -EFAULT;
    }
    return (ssize_t)done;
}

static void adopt(struct thread *thread, pid_t id)
{
    *thread =
        (struct thread){HOST_ID_BASE + id, .memory.copy = copy, .scratch = MEMORY_END - THREAD_SCRATCH_BYTES};
}

struct task *fake_spawn(const struct fs_context *fs)
{
    struct rlimit limits[RLIM_NLIMITS];
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        limits[resource] = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};
    limits[RLIMIT_NOFILE] = (struct rlimit){64, 1024};
    const struct creds creds = {
        .effective = ALL_CAPABILITIES, .permitted = ALL_CAPABILITIES, .bounding = ALL_CAPABILITIES};
    last_id++;
    struct task *task = task_create_parentless(last_id, HOST_ID_BASE + last_id, &creds, fs, limits);
    REQUIRE(task);
    adopt(&task->thread, last_id);
    /* Pid 1 makes no calls, so as an orphan's tracer it would never collect the exit. */
    task->thread.idle = last_id == 1;
    return task;
}

/* The host reports a leader's exit last. */
static void end_threads(struct process *process, const struct task *spared)
{
    pid_t pid = process->pid;
    for (pid_t id = last_id; id >= pid; id--) {
        struct task *task = task_find(id);
        if (task && task != spared && task->process == process)
            callbacks->exited(&task->thread, 0);
    }
}

static long host_clone(struct thread *parent)
{
    if (last_id == FAKE_LAST_ID)
        return -EAGAIN;
    last_id++;
    struct thread *child = callbacks->cloned(parent, last_id, HOST_ID_BASE + last_id);
    if (child) {
        adopt(child, last_id);
        fake_inherit_tracer(task_for(parent), child);
    }
    return last_id;
}

/* What the stub takes on trust. */
static void check_image(const struct stub_image *image)
{
    REQUIRE(image->segment_count <= STUB_MAX_SEGMENTS);
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct stub_segment *segment = &image->segments[i];
        REQUIRE(!(image->start % PAGE_BYTES) && !(image->end % PAGE_BYTES) &&
                image->end <= UINT64_C(1) << 47);
        REQUIRE(image->alignment >= PAGE_BYTES && !(image->alignment & (image->alignment - 1)));
        REQUIRE(segment->address >= (i ? segment[-1].address : image->start) &&
                segment->address < image->end);
        REQUIRE(segment->memory_bytes <= image->end - segment->address);
        REQUIRE(segment->file_bytes <= segment->memory_bytes);
        REQUIRE(!segment->file_bytes || segment->offset % PAGE_BYTES == segment->address % PAGE_BYTES);
    }
}

static void host_exec(struct thread *thread)
{
    const guest_address host_stack = MEMORY_END - PAGE_BYTES;
    struct stub_plan plan;
    end_threads(task_for(thread)->process, task_for(thread));
    memset(fake_memory, 0, sizeof(fake_memory));
    thread->state = THREAD_RUNNING;
    REQUIRE(
        !guest_read(&thread->memory, callbacks->execed(thread, host_stack, host_stack), &plan, sizeof(plan)));
    REQUIRE(plan.images[STUB_PROGRAM].segment_count && !(plan.stack_bytes % 16));
    check_image(&plan.images[STUB_PROGRAM]);
    check_image(&plan.images[STUB_INTERPRETER]);
    fake_call(task_for(thread), &(struct call){MACHINE_STUB_REPORT_CALL, {host_stack}, 0});
    REQUIRE(last_result > 0 ? !(last_result % 16) : last_result == -EFAULT || last_result == -ENOMEM);
}

static void run_on_host(struct task *task)
{
    struct thread *thread = &task->thread;
    long number = passed_on[task->tid].number, result = 0;
    if (number == SYS_execveat)
        return host_exec(thread);
    if (number == SYS_exit && task->tid != task->process->pid)
        return callbacks->exited(thread, 0);
    if (number == SYS_exit || number == SYS_exit_group)
        return end_threads(task->process, NULL);
    if (number == SYS_clone || number == SYS_fork || number == SYS_vfork)
        result = host_clone(thread);
    if (number == SYS_wait4 || number == SYS_waitid)
        last_reaped = last_id;
    last_result = callbacks->returned(thread, result);
    thread->state = THREAD_RUNNING;
}

/* Any task's handler may have run again meanwhile. */
static void settle(void)
{
    loop_run_jobs();
    for (pid_t id = 2; id <= last_id; id++) {
        struct task *task = task_find(id);
        if (task && task->thread.state == THREAD_REDIRECTED)
            run_on_host(task);
    }
}

static void arrive(struct thread *thread, bool again)
{
    thread->state = THREAD_STOPPED;
    callbacks->call(thread, again);
    REQUIRE(thread->state != THREAD_STOPPED || task_for(thread)->state.parked);
    settle();
}

/* Returns whether the call is to be made again. */
static bool leave_call(struct thread *thread, int signal)
{
    long result = callbacks->woken(thread);
    bool restarts = result == -ERESTARTSYS || result == -ERESTARTNOHAND;
    thread->state = THREAD_RUNNING;
    return restarts && !callbacks->interrupted(thread, signal, &result);
}

void fake_interrupt(struct task *task, int signal)
{
    if (task->thread.state == THREAD_SLEEPING && leave_call(&task->thread, signal))
        arrive(&task->thread, true);
}

void fake_call(struct task *task, const struct call *call)
{
    if (task->thread.state == THREAD_SLEEPING)
        leave_call(&task->thread, SIGINT);
    /* Nothing takes a task out of a wait for a helper thread. */
    while (task->thread.state == THREAD_STOPPED)
        loop_turn();
    /* The last argument, which few calls have, chooses a traced task's trap. */
    if (fake_trap(task, call->arg[5]) || !fake_filter(task, call, &last_result))
        return;
    task->thread.call = *call;
    arrive(&task->thread, false);
}

long fake_result(void)
{
    return last_result;
}

void fake_end_all(void)
{
    for (pid_t id = last_id; id > 1; id--) {
        struct task *task = task_find(id);
        while (task && task->thread.state == THREAD_STOPPED)
            loop_turn();
        if (task)
            callbacks->exited(&task->thread, 0);
    }
    for (; last_id > 1; last_id--)
        process_free_id(last_id);
    last_reaped = 0;
    memset(fake_memory, 0, sizeof(fake_memory));
}

/* What the sentry calls */

int platform_init(const struct platform_options *options, const struct platform_callbacks *given,
                  const int injection_sockets[2])
{
    callbacks = given;
    return 0;
}

void thread_return(struct thread *thread, long result)
{
    REQUIRE(thread->state == THREAD_STOPPED || thread->state == THREAD_SLEEPING);
    thread->state = THREAD_RUNNING;
    last_result = result;
}

void thread_interrupt(struct thread *thread, long restart_code)
{
    thread_return(thread, restart_code);
}

void thread_redirect(struct thread *thread, const struct call *instead)
{
    REQUIRE(thread->state == THREAD_STOPPED);
    thread->state = THREAD_REDIRECTED;
    passed_on[task_for(thread)->tid] = *instead;
}

void thread_continue(struct thread *thread)
{
    thread_redirect(thread, &thread->call);
}

bool thread_park(struct thread *thread, guest_address signal_mask)
{
    thread->state = THREAD_SLEEPING;
    return true;
}

/* The sentry follows the host in groups and sessions, so those keep Linux's rules. */
long thread_inject(struct thread *thread, const struct call *call)
{
    const struct process *own = task_for(thread)->process;
    if (call->number == SYS_setsid)
        return process_group_member(own->pid) ? -EPERM : own->pid;
    if (call->number != SYS_setpgid)
        return call->number == SYS_rt_sigtimedwait ? SIGUSR1 : 0;
    pid_t group = (pid_t)call->arg[1] ?: own->pid;
    const struct process *member = group == own->pid ? own : process_group_member(group);
    return !call->arg[0] && own->session->id != own->pid && member && member->session == own->session
               ? 0
               : -EPERM;
}

struct call platform_exec_call(guest_address empty, guest_address argv)
{
    return (struct call){.number = SYS_execveat};
}

/* The guest sees the start of the file as it is now. An AIO context is found by the id at its ring's start.
 */
long thread_map_and_close(struct thread *thread, int host_fd, struct call mmap)
{
    const size_t offset = 192 * KIB;
    if (pread(host_fd, fake_memory + offset, PAGE_BYTES, 0) < 0)
        memset(fake_memory + offset, 0, PAGE_BYTES);
    return FAKE_MEMORY_START + offset;
}

long thread_map(struct thread *thread, int host_fd, struct call mmap)
{
    return FAKE_MEMORY_START;
}

/* A zombie is there until some guest waits. */
int kill(pid_t pid, int signal)
{
    REQUIRE(pid > HOST_ID_BASE);
    errno = ESRCH;
    return pid - HOST_ID_BASE > last_reaped ? 0 : -1;
}

int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *wanted, struct rlimit *old)
{
    REQUIRE(pid > HOST_ID_BASE);
    if (old)
        *old = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};
    return 0;
}

/* clang-format off */
void thread_note_stub(struct thread *thread, const struct stub_resident *resident) {}
bool thread_has_stub_cache(const struct thread *thread) { return true; }
bool thread_repeats_lookup(const struct thread *thread) { return true; }
void thread_cache_answer(struct thread *thread) {}
void thread_cache_status(struct thread *thread, const struct stat *status) {}
void thread_cache_bytes(struct thread *thread, off_t start, size_t size, bool last) {}
void *thread_read_ahead_buffer(struct thread *thread) { static char room[SLOT_AHEAD_BYTES]; return room; }
void thread_invalidate_cache(struct thread *thread) {}
void thread_cache_facts(struct thread *thread, const struct slot_facts *facts) {}
unsigned thread_cache_descriptors(struct thread *thread, struct cached_descriptors cache) { return cache.what; }
/* The last argument, which few calls have, is what the thread claims. */
struct descriptor_uses thread_recall_descriptors(struct thread *thread)
{
    return (struct descriptor_uses){.closed = thread->call.arg[5] & 1, .position = (uint32_t)thread->call.arg[5] >> 1,
                                    .posted = thread->call.arg[5] >> 1 & 3};
}
void thread_allow_posting(struct thread *thread, const struct slot_postable *postable) {}
void thread_set_credit(struct thread *thread, int fd, struct slot_credit credit) { REQUIRE(fd >= 0 && fd < SLOT_KNOWN_FDS); }
size_t thread_count_posted(const struct thread *thread) { return thread->call.arg[5] >> 3 & 3; }
void thread_forbid_posting(struct thread *thread) {}
/* It claims to have posted its other arguments, as a call that the last one chooses. */
bool thread_read_posted(const struct thread *thread, size_t index, struct slot_posted *out)
{
    static const uint16_t numbers[] = {SYS_fcntl, SYS_epoll_ctl, SYS_read, SYS_write, SYS_pwrite64, SYS_sendto,
                                       SYS_fchmod, SYS_fchown, SYS_utimensat};
    const uint64_t *arg = thread->call.arg;
    uint16_t number = numbers[((arg[5] >> 5) + index) % ARRAY_SIZE(numbers)];
    *out = (struct slot_posted){number, (int16_t)(arg[1] + index), (int32_t)arg[number == SYS_epoll_ctl ? 2 : 0], 0,
                                arg[2] % SLOT_POSTED_BYTES, (uint32_t)arg[2],
                                {(int64_t)arg[3], (int64_t)arg[4], (int64_t)arg[1], (int64_t)arg[2]}};
    return true;
}
void *thread_posted_bytes(const struct thread *thread, const struct slot_posted *posted) { static char bytes[SLOT_POSTED_BYTES]; return bytes; }
void *thread_peek_buffer(struct thread *thread) { static char room[SLOT_PEEKED_BYTES]; return room; }
bool poller_is_polling(void) { return true; }
bool thread_has_closed(const struct thread *thread) { return thread->call.arg[5] & 1; }
void thread_expect_signal(struct thread *thread) {}
void thread_note_ignored_fault(struct thread *thread) {}
void thread_interrupt_host_call(struct thread *thread) {}
void thread_kill_by_seccomp(struct thread *thread, bool with_process) {}
void thread_revoke_fd(struct thread *thread, int number) {}
void thread_unshare_fds(struct thread *thread) {}
int thread_set_affinity(struct thread *thread, const cpu_set_t *processors) { return 0; }
bool thread_is_stopped(const struct thread *thread) { return false; }
bool thread_in_killable_wait(const struct thread *thread) { return false; }
bool thread_has_injected_fd(const struct thread *thread, uint64_t file_id) { return false; }
bool thread_inject_fd(struct thread *thread, int host_fd, uint64_t file_id, bool lasting) { return false; }
void platform_regain_processors(void) {}
bool platform_is_holding(void) { return false; }
size_t platform_clones_under_way(void) { return 0; }
int remap_file(int old_fd, int new_fd) { return 0; }
void hold_acquire(void (*stopped)(void)) { stopped(); }
void hold_release(void) {}
/* The real ones remember mappings for good, which would look like a leak. */
void mappings_remember(struct caller *caller, const struct file *file, int host_fd) {}
const struct mapped_file *mappings_find(dev_t host_device, uint64_t host_inode) { return NULL; }
/* clang-format on */
