/*
 * Calls behave the same once a thread has made many, which is when csbx rewrites them to take its fast path.
 */
#include <sched.h>
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "tests/abi/support.h"

#define STREAM_BYTES (24 * MIB)
/* A storm then ends, for a host that is too slow to do anything but take signals. */
#define MAX_SIGNALS 3000
#define PATTERN_PERIOD 251
#define LONGEST_PIECE (200 * KIB)

/* libc has other call sites for a process with threads, so a test starts those first. */
static void heat(void)
{
    struct pipe loop = make_pipe(0);
    int pair[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    for (int i = 0; i < 60; i++) {
        char byte;
        post(loop);
        CHECK_EQ(events_now(loop.reader, POLLIN), POLLIN);
        await(loop);
        CHECK_EQ(send(pair[0], "x", 1, 0), 1);
        CHECK_EQ(recv(pair[1], &byte, 1, 0), 1);
        CHECK_OK(stat(".", &(struct stat){0}));
        CHECK_ERRNO(readlink(".", &byte, 1), EINVAL);
        CHECK_OK(syscall(SYS_getuid));
    }
    close(pair[0]), close(pair[1]), close(loop.reader), close(loop.writer);
}

static void handle(int signal, void (*handler)(int), int flags)
{
    CHECK_OK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static timer_t ignored_timer;

static void make_calls(int signal)
{
    int saved = errno;
    if (++caught[signal] == MAX_SIGNALS) {
        tick_every(0);
        timer_delete(ignored_timer);
    }
    CHECK_ERRNO(write(CLOSED_FD, "handler", 7), EBADF);
    errno = saved;
}

/* A signal that is ignored, which only csbx interrupts a call for, and one whose handler makes calls. */
static void start_storm(int flags)
{
    struct timespec interval = time_to_timespec(310 * MICROSECOND);
    handle(SIGALRM, make_calls, flags);
    CHECK_OK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGWINCH}, &ignored_timer));
    CHECK_OK(timer_settime(ignored_timer, 0, &(struct itimerspec){interval, interval}, NULL));
    tick_every(370 * MICROSECOND);
}

static const char *pattern_at(size_t offset)
{
    static char pattern[LONGEST_PIECE + PATTERN_PERIOD];
    if (!pattern[1])
        for (size_t i = 0; i < sizeof(pattern); i++)
            pattern[i] = (char)(i % PATTERN_PERIOD);
    return pattern + offset % PATTERN_PERIOD;
}

static size_t piece_bytes(unsigned turn)
{
    static const size_t sizes[] = {1, 120 * KIB, 17, 4096, 100 * KIB, 300, LONGEST_PIECE};
    return sizes[turn % ARRAY_SIZE(sizes)];
}

static size_t moved_unless_interrupted(ssize_t result, int flags)
{
    CHECK(result > 0 || (result < 0 && errno == EINTR && !(flags & SA_RESTART)));
    return (size_t)MAX(result, 0);
}

static void send_stream(int fd, int flags)
{
    heat();
    start_storm(flags);
    for (size_t done = 0, turn = 0; done < STREAM_BYTES; turn++)
        done += moved_unless_interrupted(
            write(fd, pattern_at(done), MIN(piece_bytes(turn), STREAM_BYTES - done)), flags);
}

static void stream_through_storm(int reader, int writer, int flags)
{
    bool is_socket = S_ISSOCK(fd_status(reader).st_mode);
    pid_t child = SPAWN(send_stream(writer, flags));
    close(writer);
    heat();
    start_storm(flags);
    for (size_t done = 0, turn = 3; done < STREAM_BYTES; turn++) {
        size_t size = MIN(piece_bytes(turn), STREAM_BYTES - done);
        size = moved_unless_interrupted(
            is_socket ? recv(reader, scratch, size, MSG_WAITALL) : read(reader, scratch, size), flags);
        CHECK(!memcmp(scratch, pattern_at(done), size));
        done += size;
    }
    tick_every(0);
    CHECK_EQ(read(reader, scratch, 1), 0);
    CHECK_EQ(outcome(child), 0);
}

static void stream_through_pipe(int flags)
{
    struct pipe data = make_pipe(0);
    stream_through_storm(data.reader, data.writer, flags);
}

TEST(a_pipe_under_a_storm_of_signals_loses_and_repeats_no_byte)
{
    IN_CHILD(stream_through_pipe(0));
    IN_CHILD(stream_through_pipe(SA_RESTART));
}

static void stream_through_sockets(int flags)
{
    int pair[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    stream_through_storm(pair[0], pair[1], flags);
}

TEST(a_socket_under_a_storm_of_signals_loses_and_repeats_no_byte)
{
    IN_CHILD(stream_through_sockets(0));
    IN_CHILD(stream_through_sockets(SA_RESTART));
}

TEST(synchronous_writes_under_a_storm_each_happen_once)
{
    int fd = (int)CHECK_OK(open("log", O_WRONLY | O_CREAT | O_APPEND | O_DSYNC, 0600));
    heat();
    start_storm(0);
    for (int i = 1; i <= 30; i++) {
        heat();
        CHECK_EQ(write(fd, "x", 1), 1);
        CHECK_EQ(fd_status(fd).st_size, i);
    }
}

TEST(a_signalfd_with_a_signal_waiting_is_never_interrupted)
{
    sigset_t set = signal_set(SIGRTMIN);
    block_signal(SIGRTMIN);
    int fd = (int)CHECK_OK(signalfd(-1, &set, SFD_NONBLOCK));
    heat();
    start_storm(0);
    for (int i = 0; i < 400; i++) {
        struct signalfd_siginfo info;
        CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
        for (int j = 0; j < 40; j++)
            CHECK_OK(syscall(SYS_getuid));
        CHECK_EQ(read(fd, &info, sizeof(info)), sizeof(info));
        CHECK_EQ(info.ssi_int, i);
    }
}

TEST(sigpipe_is_handled_before_the_write_returns)
{
    struct pipe broken = make_pipe(0);
    close(broken.reader);
    handle(SIGPIPE, make_calls, 0);
    for (int i = 1; i <= 30; i++) {
        heat();
        CHECK_ERRNO(write(broken.writer, "x", 1), EPIPE);
        CHECK_EQ(caught[SIGPIPE], i);
    }
}

static sigjmp_buf way_out;
static char other_stack[64 * KIB];

static void fork_and_jump(int signal)
{
    CHECK((uintptr_t)__builtin_frame_address(0) - (uintptr_t)other_stack < sizeof(other_stack));
    tick_every(0);
    IN_CHILD(heat());
    siglongjmp(way_out, 1);
}

TEST(a_handler_on_its_own_stack_forks_and_jumps_out_of_a_read)
{
    struct pipe data = make_pipe(0);
    CHECK_OK(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL));
    handle(SIGALRM, fork_and_jump, SA_ONSTACK | SA_RESTART);
    for (volatile int i = 0; i < 5; i++) {
        heat();
        if (!sigsetjmp(way_out, 1)) {
            ualarm(2000, 0);
            read_text(data.reader, 10);
            CHECK(!"the read returned");
        }
        write_text(data.writer, "later");
        CHECK_STR(read_text(data.reader, 10), "later");
    }
}

static struct pipe ready, never;

static void note_cleanup(void *done)
{
    *(bool *)done = true;
}

static void *read_until_cancelled(void *done)
{
    pthread_cleanup_push(note_cleanup, done);
    heat();
    post(ready);
    await(never);
    pthread_cleanup_pop(0);
    return NULL;
}

TEST(a_thread_is_cancelled_in_its_read)
{
    ready = make_pipe(0), never = make_pipe(0);
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        bool cleaned = false;
        void *result;
        CHECK_EQ(pthread_create(&thread, NULL, read_until_cancelled, &cleaned), 0);
        await(ready);
        if (i % 2)
            linger();
        CHECK_EQ(pthread_cancel(thread), 0);
        CHECK_EQ(pthread_join(thread, &result), 0);
        CHECK(result == PTHREAD_CANCELED && cleaned);
    }
}

TEST(a_stop_in_mid_write_repeats_no_byte)
{
    const size_t size = 120 * KIB;
    struct pipe data = make_pipe(0);
    pid_t child = SPAWN({
        heat();
        for (size_t done = 0; done < size;)
            done += (size_t)CHECK_OK(write(data.writer, pattern_at(done), size - done));
    });
    close(data.writer);
    for (size_t done = 0; done < size; done += 8 * KIB) {
        await_events(data.reader, POLLIN);
        if (done < 32 * KIB) {
            stop_child(child);
            CHECK_OK(kill(child, SIGCONT));
        }
        for (size_t got = 0; got < 8 * KIB;)
            got += (size_t)CHECK_OK(read(data.reader, scratch + got, 8 * KIB - got));
        CHECK(!memcmp(scratch, pattern_at(done), 8 * KIB));
    }
    CHECK_EQ(read(data.reader, scratch, 1), 0);
    CHECK_EQ(outcome(child), 0);
}

static void wait_in_read(void)
{
    CHECK_STR(read_text(never.reader, 10), "now");
}

static void wait_for_signal(void)
{
    sigset_t set = signal_set(SIGUSR1);
    CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR1);
}

static void wait_in_signalfd(void)
{
    sigset_t set = signal_set(SIGUSR2);
    struct signalfd_siginfo info;
    CHECK_EQ(read((int)CHECK_OK(signalfd(-1, &set, 0)), &info, sizeof(info)), sizeof(info));
    CHECK_EQ(info.ssi_signo, SIGUSR2);
}

static void sleep_a_while(void)
{
    CHECK_OK(syscall(SYS_nanosleep, &(struct timespec){0, 100 * MILLISECOND}, NULL));
}

TEST(threads_that_wait_do_not_notice_a_sibling_becoming_busy)
{
    never = make_pipe(0);
    block_signal(SIGUSR1);
    block_signal(SIGUSR2);
    pthread_t threads[] = {start_thread(wait_in_read), start_thread(wait_for_signal),
                           start_thread(wait_in_signalfd), start_thread(sleep_a_while)};
    linger();
    heat();
    write_text(never.writer, "now");
    CHECK_OK(kill(getpid(), SIGUSR1));
    CHECK_OK(kill(getpid(), SIGUSR2));
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        join_thread(threads[i]);
}

static void stay_busy(void)
{
    for (int64_t start = clock_now(); clock_now() - start < TIMEOUT_SECONDS * SECOND;)
        heat();
}

PROGRAM(is_busy_too)
{
    heat();
}

static void exec_when_hot(void)
{
    heat();
    EXEC(SELF, is_busy_too);
}

TEST(exec_and_sigkill_end_threads_in_mid_call)
{
    ready = make_pipe(0);
    for (int i = 0; i < 4; i++) {
        IN_CHILD(start_thread(stay_busy), start_thread(exec_when_hot), stay_busy(), exit(1));
        pid_t child = SPAWN(start_thread(stay_busy), heat(), post(ready), stay_busy());
        await(ready);
        kill_and_reap(child);
    }
}

static int heat_in_shared_memory(void *unused)
{
    heat();
    return 0;
}

static void fork_busy_children(void)
{
    for (int i = 0; i < 3; i++)
        IN_CHILD(heat());
}

TEST(children_of_busy_threads_make_calls_of_their_own_on_every_processor)
{
    cpu_set_t before, after;
    CHECK_OK(sched_getaffinity(0, sizeof(before), &before));
    pthread_t threads[] = {start_thread(fork_busy_children), start_thread(heat), start_thread(heat)};
    heat();
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        join_thread(threads[i]);
    int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
    CHECK_EQ(outcome((pid_t)CHECK_OK(clone(heat_in_shared_memory, scratch + MIB, flags, NULL))), 0);
    heat();
    IN_CHILD(CHECK_OK(sched_getaffinity(0, sizeof(after), &after)), CHECK(CPU_EQUAL(&before, &after)));
}

static cpu_set_t first_processors;

static void check_processors(void)
{
    cpu_set_t own;
    CHECK_OK(sched_getaffinity(0, sizeof(own), &own));
    CHECK(CPU_EQUAL(&own, &first_processors));
}

static const char *listed_processors(pid_t pid)
{
    sprintf(scratch, "/proc/%d/status", pid);
    return strtok(strdup(strstr(contents(scratch), "Cpus_allowed_list:")), "\n");
}

TEST(new_threads_and_processes_may_use_every_processor)
{
    CHECK_OK(sched_getaffinity(0, sizeof(first_processors), &first_processors));
    const char *listed = listed_processors(getpid());
    for (int round = 0; round < 10; round++) {
        /* After a pause, csbx takes the work to be sequential. */
        usleep(15000);
        join_thread(start_thread(check_processors));
        usleep(15000);
        IN_CHILD(CHECK_STR(listed_processors(round % 2 ? getppid() : getpid()), listed));
        check_processors();
    }
}

TEST(bad_buffers_give_efault_and_take_nothing)
{
    struct pipe data = make_pipe(0);
    char *pages = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *edge = pages + PAGE_BYTES,
         *beyond_file = map_file(make_file("empty", ""), 1, PROT_READ, MAP_SHARED);
    CHECK_OK(mprotect(edge, PAGE_BYTES, PROT_NONE));
    catch_signal(SIGSEGV, 0);
    catch_signal(SIGBUS, 0);
    heat();
    write_text(data.writer, "kept");
    CHECK_ERRNO(read(data.reader, bad_address, 4), EFAULT);
    CHECK_ERRNO(syscall(SYS_read, data.reader, "read-only", 4), EFAULT);
    CHECK_ERRNO(syscall(SYS_read, data.reader, UINT64_C(1) << 62, 4), EFAULT);
    CHECK_EQ(read(data.reader, edge - 4, 100), 4);
    CHECK(!memcmp(edge - 4, "kept", 4));
    CHECK_ERRNO(stat(edge - 4, &(struct stat){0}), EFAULT);
    CHECK_ERRNO(stat(".", (struct stat *)(edge - 8)), EFAULT);
    CHECK_ERRNO(stat("missing", bad_address), ENOENT);
    CHECK_ERRNO(write(data.writer, beyond_file, 1), EFAULT);
    CHECK_ERRNO(write(CLOSED_FD, edge, 1), EBADF);
    CHECK_ERRNO(poll(bad_address, 1, 0), EFAULT);
    CHECK_EQ(caught[SIGSEGV] + caught[SIGBUS], 0);
}

static char *fresh_pages(size_t count)
{
    return map_file(-1, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
}

TEST(a_read_into_a_partly_writable_buffer_loses_no_byte)
{
    struct pipe data = make_pipe(O_NONBLOCK);
    const size_t pages = 8, size = pages * PAGE_BYTES;
    char *buffer = fresh_pages(pages);
    heat();
    for (size_t bad = 1; bad < pages; bad++) {
        CHECK_OK(mprotect(buffer + bad * PAGE_BYTES, PAGE_BYTES, PROT_READ));
        CHECK_EQ(write(data.writer, pattern_at(0), size), size);
        size_t got = (size_t)CHECK_OK(read(data.reader, buffer, size));
        CHECK_EQ(got, bad * PAGE_BYTES);
        CHECK_OK(mprotect(buffer, size, PROT_READ | PROT_WRITE));
        CHECK_EQ(read(data.reader, buffer + got, size - got), size - got);
        CHECK(!memcmp(buffer, pattern_at(0), size));
    }
}

static struct {
    struct pipe data;
    char *page;
    volatile pid_t reader;
} revoked;

static void read_into_revoked_page(void)
{
    heat();
    revoked.reader = gettid();
    CHECK_ERRNO(read(revoked.data.reader, revoked.page, 4), EFAULT);
}

TEST(a_sleeping_read_whose_buffer_is_protected_loses_no_byte)
{
    revoked.data = make_pipe(0);
    revoked.page = fresh_pages(1);
    pthread_t reader = start_thread(read_into_revoked_page);
    WAIT_UNTIL(revoked.reader);
    sprintf(scratch, "/proc/self/task/%d/status", revoked.reader);
    WAIT_UNTIL(strstr(contents(scratch), "sleep"));
    linger();
    CHECK_OK(mprotect(revoked.page, PAGE_BYTES, PROT_READ));
    write_text(revoked.data.writer, "kept");
    join_thread(reader);
    CHECK_EQ(bytes_waiting(revoked.data.reader), 4);
}

static void protect_on_and_off(void)
{
    for (;;) {
        CHECK_OK(mprotect(revoked.page, PAGE_BYTES, PROT_READ));
        CHECK_OK(mprotect(revoked.page, PAGE_BYTES, PROT_READ | PROT_WRITE));
        sched_yield();
    }
}

TEST(a_read_whose_buffer_is_being_protected_loses_no_byte)
{
    struct pipe data = make_pipe(O_NONBLOCK);
    revoked.page = fresh_pages(1);
    heat();
    start_thread(protect_on_and_off);
    for (int number = 0; number < 5000; number++) {
        CHECK_EQ(write(data.writer, &number, sizeof(number)), sizeof(number));
        while (read(data.reader, revoked.page, sizeof(number)) < 0) {
            CHECK_EQ(errno, EFAULT);
            sched_yield();
        }
        CHECK(!memcmp(revoked.page, &number, sizeof(number)));
    }
}

TEST(a_write_that_waits_takes_the_rest_of_its_bytes_as_they_are_then)
{
    const size_t size = 96 * KIB;
    struct pipe data = make_pipe(0);
    char *bytes = shared_memory(size);
    pid_t writer = SPAWN(heat(); CHECK_EQ(write(data.writer, bytes, size), size));
    await_events(data.reader, POLLIN);
    bytes[size - 1] = 'x';
    for (size_t got = 0; got < size;)
        got += (size_t)CHECK_OK(read(data.reader, scratch + got, size - got));
    CHECK_EQ(scratch[size - 1], 'x');
    CHECK_EQ(outcome(writer), 0);
}

static void pass_bad_pointer(int number, void *bad)
{
    struct pipe data = make_pipe(0);
    heat();
    catch_signal(number, 0);
    block_signal(number);
    CHECK_ERRNO(write(data.writer, bad, 1), EFAULT);
    CHECK_ERRNO(stat(bad, &(struct stat){0}), EFAULT);
    CHECK(is_blocked(number) && signal(number, SIG_IGN) != SIG_DFL);
    unblock_signal(number);
    CHECK_ERRNO(write(data.writer, bad, 1), EFAULT);
    CHECK(signal(number, SIG_IGN) == SIG_IGN);
}

TEST(a_bad_pointer_leaves_a_blocked_or_ignored_fault_signal_as_it_is)
{
    IN_CHILD(pass_bad_pointer(SIGSEGV, bad_address));
    IN_CHILD(pass_bad_pointer(SIGBUS, map_file(make_file("empty", ""), 1, PROT_READ, MAP_SHARED)));
}

PROGRAM(passes_a_bad_pointer)
{
    heat();
    CHECK_ERRNO(stat(bad_address, &(struct stat){0}), EFAULT);
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_IGN);
}

TEST(a_bad_pointer_leaves_a_fault_signal_ignored_that_was_so_before_fork_and_exec)
{
    signal(SIGSEGV, SIG_IGN);
    IN_CHILD(EXEC(SELF, passes_a_bad_pointer));
}

TEST(arguments_may_overlap_and_be_long)
{
    union {
        char text[PATH_MAX];
        struct stat status;
    } both = {"link"};
    int fd = make_file("file", "");
    CHECK_OK(symlink("file", "link"));
    heat();
    CHECK_EQ(syscall(SYS_readlink, both.text, both.text, 100), 4);
    CHECK_OK(syscall(SYS_stat, both.text, both.text));
    CHECK(same_file(both.status, fd_status(fd)));

    for (int length = 250; length < 2100; length += length % 256 == 2 ? 248 : 1) {
        memset(both.text, '/', sizeof(both.text));
        both.text[0] = '.';
        memcpy(both.text + length - 4, "file", sizeof("file"));
        CHECK_OK(stat(both.text, &(struct stat){0}));
    }
    for (size_t size = 128 * KIB - 1; size <= LONGEST_PIECE; size += size > 128 * KIB ? 64 * KIB : 1) {
        CHECK_OK(lseek(fd, 0, SEEK_SET));
        CHECK_EQ(write(fd, pattern_at(size), size), size);
        CHECK_OK(lseek(fd, 0, SEEK_SET));
        memset(scratch, 'z', sizeof(scratch));
        CHECK_EQ(read(fd, scratch, sizeof(scratch)), size);
        CHECK(!memcmp(scratch, pattern_at(size), size) && scratch[size] == 'z');
    }
}
