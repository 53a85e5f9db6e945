/* Controlling terminals, the foreground group and the signals that terminals send. */
#include "tests/abi/terminal.h"

/* Runs `body` as the leader of a session whose terminal stays open in the test's own process. */
static void in_session(void (*body)(int slave))
{
    struct terminal terminal = open_terminal();
    IN_CHILD(take_terminal(terminal); body(terminal.slave));
}

/* Runs the statements in a new group, which is not in the foreground. */
#define BACKGROUND(...) SPAWN(CHECK_OK(setpgid(0, 0)); __VA_ARGS__)

static void check_stops(pid_t child, int signal)
{
    int status;
    CHECK_OK(waitpid(child, &status, WUNTRACED));
    CHECK(WIFSTOPPED(status));
    CHECK_EQ(WSTOPSIG(status), signal);
}

TEST(a_session_leader_acquires_the_first_terminal_that_it_opens)
{
    struct terminal terminal = open_terminal(), other = open_terminal();
    IN_CHILD({
        CHECK_OK(setsid());
        CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
        CHECK_ERRNO(tcgetpgrp(terminal.slave), ENOTTY);
        IN_CHILD(open_path(ptsname(other.master), O_RDWR);
                 CHECK_ERRNO(ioctl(other.slave, TIOCSCTTY, 0), EPERM));
        open_path(ptsname(terminal.master), O_RDWR);
        CHECK_EQ(tcgetpgrp(terminal.slave), getpid());
        CHECK_EQ(tcgetsid(terminal.master), getpid());
        CHECK_ERRNO(ioctl(other.slave, TIOCSCTTY, 0), EPERM);
        IN_CHILD(CHECK_OK(setsid()); CHECK_ERRNO(ioctl(terminal.slave, TIOCSCTTY, 0), EPERM));
        write_text(open_path("/dev/tty", O_WRONLY), "own");
    });
    EXPECT(terminal.master, "own");
    CHECK_EQ(tcgetpgrp(terminal.master), 0);
    IN_CHILD(take_terminal(terminal));
}

static void give_up(int slave)
{
    IN_CHILD(CHECK_OK(ioctl(slave, TIOCNOTTY)); CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO));
    CHECK_EQ(tcgetpgrp(slave), getpid());
    block_signal(SIGHUP);
    CHECK_OK(ioctl(slave, TIOCNOTTY));
    take_signal(SIGHUP);
    CHECK_ERRNO(ioctl(slave, TIOCNOTTY), ENOTTY);
}

TEST(a_process_can_give_up_its_terminal)
{
    in_session(give_up);
}

static void choose_foreground(int slave)
{
    CHECK_ERRNO(tcsetpgrp(slave, -1), EINVAL);
    CHECK_ERRNO(tcsetpgrp(slave, MISSING_PID), ESRCH);
    CHECK_ERRNO(tcsetpgrp(slave, getppid()), EPERM);
    pid_t job = BACKGROUND(idle());
    CHECK_OK(setpgid(job, job));
    CHECK_OK(tcsetpgrp(slave, job));
    CHECK_EQ(tcgetpgrp(slave), job);
    kill_and_reap(job);
}

TEST(the_foreground_must_be_a_group_of_the_session)
{
    in_session(choose_foreground);
}

TEST(keys_and_resizing_signal_the_foreground_group)
{
    static const int signals[] = {SIGINT, SIGQUIT, SIGTSTP, SIGWINCH};
    struct terminal terminal = open_terminal();
    struct pipe ready = make_pipe(0);
    pid_t child = SPAWN({
        take_terminal(terminal);
        for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
            block_signal(signals[i]);
        post(ready);
        for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
            CHECK_EQ(take_signal(signals[i]).si_code, SI_KERNEL);
    });
    await(ready);
    write_text(terminal.master, "\3\34\32");
    CHECK_OK(ioctl(terminal.master, TIOCSWINSZ, &(struct winsize){.ws_row = 5}));
    CHECK_EQ(outcome(child), 0);
}

TEST(the_interrupt_key_ends_a_blocked_read)
{
    struct terminal terminal = open_terminal();
    struct pipe ready = make_pipe(0);
    pid_t child =
        SPAWN(take_terminal(terminal); signal(SIGINT, SIG_DFL); post(ready); read_text(terminal.slave, 1));
    await(ready);
    linger();
    write_text(terminal.master, "\3");
    CHECK_EQ(outcome(child), KILLED_BY(SIGINT));
    EXPECT(terminal.master, "^C");
}

static void read_in_background(int slave)
{
    pid_t job = BACKGROUND(signal(SIGTTIN, SIG_DFL); CHECK_STR(read_text(slave, 9), "line\n"));
    check_stops(job, SIGTTIN);
    CHECK_OK(tcsetpgrp(slave, job));
    CHECK_OK(kill(job, SIGCONT));
    CHECK_EQ(outcome(job), 0);
}

TEST(a_background_read_stops_and_goes_on_in_the_foreground)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.master, "line\n");
    IN_CHILD(take_terminal(terminal); read_in_background(terminal.slave));
}

static void avoid_stopping(int slave)
{
    CHECK_EQ(outcome(BACKGROUND(signal(SIGTTIN, SIG_IGN); CHECK_ERRNO(read(slave, scratch, 1), EIO))), 0);
    CHECK_EQ(outcome(BACKGROUND(block_signal(SIGTTIN); CHECK_ERRNO(read(slave, scratch, 1), EIO))), 0);
    CHECK_EQ(outcome(BACKGROUND(catch_signal(SIGTTIN, 0); CHECK_ERRNO(read(slave, scratch, 1), EINTR))), 0);
    CHECK_EQ(outcome(BACKGROUND(block_signal(SIGTTOU); CHECK_OK(tcsetpgrp(slave, getpid())))), 0);

    /* The leader's own group is orphaned, and is now in the background. */
    signal(SIGTTIN, SIG_DFL);
    signal(SIGTTOU, SIG_DFL);
    CHECK_ERRNO(read(slave, scratch, 1), EIO);
    CHECK_ERRNO(tcflush(slave, TCIFLUSH), EIO);
    CHECK_ERRNO(tcsetpgrp(slave, getpid()), ENOTTY);
}

TEST(a_background_job_that_cannot_be_stopped_gets_an_error_or_its_way)
{
    in_session(avoid_stopping);
}

static void change_in_background(int slave)
{
    signal(SIGTTOU, SIG_DFL);
    CHECK_EQ(outcome(BACKGROUND(write_text(slave, "allowed"))), 0);
    CONFIGURE(slave, settings.c_lflag |= TOSTOP);
    pid_t jobs[] = {
        BACKGROUND(write_text(slave, "stopped")),
        BACKGROUND(CONFIGURE(slave, settings.c_lflag &= ~ECHO)),
        BACKGROUND(tcsetpgrp(slave, getpid())),
    };
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
        check_stops(jobs[i], SIGTTOU);
        kill_and_reap(jobs[i]);
    }
}

TEST(a_background_job_stops_for_changes_and_under_tostop_for_writes)
{
    in_session(change_in_background);
}

/* Starts a session whose foreground job posts to `hung_up` on SIGHUP. Returns its leader, which idles. */
static pid_t start_session_with_job(struct terminal terminal, struct pipe hung_up)
{
    struct pipe ready = make_pipe(0);
    pid_t leader = SPAWN({
        take_terminal(terminal);
        signal(SIGHUP, SIG_DFL);
        BACKGROUND({
            block_signal(SIGTTOU);
            block_signal(SIGHUP);
            CHECK_OK(tcsetpgrp(terminal.slave, getpid()));
            post(ready);
            take_signal(SIGHUP);
            post(hung_up);
        });
        idle();
    });
    await(ready);
    return leader;
}

TEST(the_foreground_gets_sighup_when_the_leader_exits)
{
    struct pipe hung_up = make_pipe(0);
    kill_and_reap(start_session_with_job(open_terminal(), hung_up));
    await(hung_up);
}

TEST(a_hang_up_reaches_the_leader_and_through_its_exit_the_foreground)
{
    struct terminal terminal = open_terminal();
    struct pipe hung_up = make_pipe(0);
    pid_t leader = start_session_with_job(terminal, hung_up);
    CHECK_OK(close(terminal.master));
    CHECK_EQ(outcome(leader), KILLED_BY(SIGHUP));
    await(hung_up);
}

TEST(a_leader_that_survives_a_hang_up_can_take_another_terminal)
{
    IN_CHILD({
        struct terminal first = open_terminal(), second = open_terminal();
        block_signal(SIGHUP);
        CHECK_OK(setsid());
        CHECK_OK(ioctl(first.slave, TIOCSCTTY, 0));
        CHECK_OK(close(first.master));
        take_signal(SIGHUP);
        CHECK_ERRNO(open("/dev/tty", O_RDWR), ENXIO);
        CHECK_OK(ioctl(second.slave, TIOCSCTTY, 0));
        CHECK_EQ(tcgetsid(second.slave), getpid());
    });
}
