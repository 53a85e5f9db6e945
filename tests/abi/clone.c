/* fork, vfork, clone and threads. */
#include "tests/abi/support.h"

#include <sched.h>
#include <spawn.h>

static struct pipe gate;
static pthread_t leader;

static int change_everything(void *unused)
{
    CHECK_OK(dup2(STDOUT_FILENO, 50));
    CHECK_OK(chdir("/"));
    umask(077);
    return 0;
}

static pid_t clone_child(int flags)
{
    return CHECK_OK(clone(change_everything, scratch + sizeof(scratch), flags, NULL));
}

static bool is_in_root(void)
{
    return same_file(path_status("."), path_status("/"));
}

PROGRAM(exits_with_five)
{
    _exit(5);
}

TEST(a_forked_child_changes_only_its_own_state)
{
    pid_t parent = getpid();
    IN_CHILD({
        CHECK(getppid() == parent && getpid() != parent && gettid() == getpid());
        change_everything(NULL);
    });
    CHECK_ERRNO(close(50), EBADF);
    CHECK(!is_in_root() && umask(0) == 022);
}

TEST(a_child_inherits_the_mask_but_no_signal_or_alarm)
{
    block_signal(SIGUSR1);
    CHECK_OK(kill(getpid(), SIGUSR1));
    alarm(1000);
    IN_CHILD(CHECK(is_blocked(SIGUSR1) && !is_pending(SIGUSR1) && alarm(0) == 0));
}

TEST(clone_shares_descriptors_and_directories_separately)
{
    CHECK_EQ(outcome(clone_child(CLONE_FILES | SIGCHLD)), 0);
    CHECK_OK(close(50));
    CHECK(!is_in_root());
    CHECK_EQ(outcome(clone_child(CLONE_FS | SIGCHLD)), 0);
    CHECK_ERRNO(close(50), EBADF);
    CHECK(is_in_root() && umask(0) == 077);
}

TEST(clone_refuses_inconsistent_flags)
{
    CHECK_ERRNO(clone(change_everything, scratch + MIB, CLONE_SIGHAND, NULL), EINVAL);
    CHECK_ERRNO(clone(change_everything, scratch + MIB, CLONE_THREAD | CLONE_VM, NULL), EINVAL);
}

TEST(vfork_shares_memory_and_holds_the_parent)
{
    pid_t child = clone_child(CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD);
    CHECK_OK(close(50));
    CHECK_EQ(outcome(child), 0);
    static volatile int written;
    child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): the call under test
    if (!child) {
        written = 1; // NOLINT(clang-analyzer-unix.Vfork): Linux shares the memory
        _exit(3);
    }
    CHECK_EQ(written, 1);
    CHECK_EQ(outcome(child), 3);
}

TEST(posix_spawn_runs_a_program_or_reports_why_not)
{
    pid_t child;
    CHECK_EQ(posix_spawn(&child, SELF, NULL, NULL, WORDS("name"), WORDS(AS_PROGRAM(exits_with_five))), 0);
    CHECK_EQ(outcome(child), 5);
    CHECK_EQ(posix_spawn(&child, "missing", NULL, NULL, WORDS("name"), environ), ENOENT);
}

static void change_as_thread(void)
{
    CHECK(gettid() != getpid());
    change_everything(NULL);
}

static void change_after_unsharing(void)
{
    CHECK_OK(unshare(CLONE_FILES | CLONE_FS));
    change_everything(NULL);
}

TEST(threads_share_descriptors_and_directories_until_they_unshare)
{
    join_thread(start_thread(change_after_unsharing));
    CHECK_ERRNO(close(50), EBADF);
    CHECK(!is_in_root());
    join_thread(start_thread(change_as_thread));
    CHECK_OK(close(50));
    CHECK(is_in_root());
}

static void block_in_read(void)
{
    CHECK_STR(read_text(gate.reader, 1), "!");
}

static void outlive_the_leader(void)
{
    join_thread(leader);
    make_file("file", "");
    block_in_read();
    _exit(9);
}

TEST(a_process_lives_on_after_its_leader_exits)
{
    gate = make_pipe(0);
    pid_t child = SPAWN({
        leader = pthread_self();
        start_thread(outlive_the_leader);
        syscall(SYS_exit, 0);
    });
    WAIT_UNTIL(access("file", F_OK) == 0);
    CHECK_EQ(waitpid(child, NULL, WNOHANG), 0);
    post(gate);
    CHECK_EQ(outcome(child), 9);
}

static void exit_with_four(void)
{
    linger();
    _exit(4);
}

TEST(exit_in_one_thread_ends_those_that_are_blocked)
{
    gate = make_pipe(0);
    CHECK_EQ(outcome(SPAWN(start_thread(block_in_read), start_thread(exit_with_four), block_in_read())), 4);
    post(gate);
    await(gate);
}

PROGRAM(is_the_only_thread)
{
    CHECK_EQ(gettid(), getpid());
    CHECK_ERRNO(tgkill(getpid(), strtol(argv[1], NULL, 10), 0), ESRCH);
    CHECK_STR(contents("file"), "text");
    _exit(6);
}

static void exec_from_thread(void)
{
    linger();
    snprintf(scratch, 16, "%d", gettid());
    CHECK_OK(execve(SELF, WORDS("name", scratch), WORDS(AS_PROGRAM(is_the_only_thread))));
}

TEST(exec_from_a_thread_takes_over_the_pid)
{
    gate = make_pipe(0);
    make_file("file", "text");
    CHECK_EQ(outcome(SPAWN(start_thread(block_in_read), start_thread(exec_from_thread), block_in_read())), 6);
}

static void fork_repeatedly(void)
{
    for (int code = 0; code < 20; code++)
        CHECK_EQ(outcome(SPAWN(_exit(chdir(".") + code))), code);
}

TEST(threads_fork_at_the_same_time)
{
    pthread_t first = start_thread(fork_repeatedly), second = start_thread(fork_repeatedly);
    fork_repeatedly();
    join_thread(first);
    join_thread(second);
}

TEST(a_process_killed_at_birth_leaves_no_descriptor_open)
{
    gate = make_pipe(0);
    for (int i = 0; i < 30; i++)
        kill_and_reap(SPAWN(start_thread(block_in_read), block_in_read()));
    CHECK_OK(close(gate.writer));
    CHECK_EQ(events_now(gate.reader, POLLIN), POLLHUP);
}
