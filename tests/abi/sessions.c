/* Sessions and process groups. Each test begins as the leader of a group. */
#include "tests/abi/support.h"

TEST(only_a_process_that_leads_no_group_starts_a_session)
{
    pid_t session = getsid(0), group = getpgrp();
    CHECK_ERRNO(setsid(), EPERM);
    IN_CHILD({
        CHECK(getsid(0) == session && getpgid(0) == group);
        CHECK_EQ(setsid(), getpid());
        CHECK(getsid(0) == getpid() && getpgrp() == getpid() && getsid(getppid()) == session);
        CHECK_ERRNO(setpgid(0, 0), EPERM);
    });
    CHECK_ERRNO(getsid(MISSING_PID), ESRCH);
    CHECK_ERRNO(getpgid(MISSING_PID), ESRCH);
}

TEST(a_group_outlives_its_leader_and_takes_new_members)
{
    pid_t leader = SPAWN(idle()), member = SPAWN(idle()), late = SPAWN(idle());
    CHECK_ERRNO(setpgid(member, leader), EPERM);
    CHECK_OK(setpgid(leader, 0));
    CHECK_OK(setpgid(member, leader));
    kill_and_reap(leader);
    CHECK_OK(setpgid(late, leader));
    CHECK_EQ(getpgid(late), leader);
    CHECK_OK(kill(-leader, SIGTERM));
    CHECK(outcome(member) == KILLED_BY(SIGTERM) && outcome(late) == KILLED_BY(SIGTERM));
    CHECK_ERRNO(kill(-leader, 0), ESRCH);
}

PROGRAM(idles)
{
    idle();
}

TEST(setpgid_reaches_only_children_of_the_session_before_exec)
{
    struct pipe executed = make_pipe(O_CLOEXEC);
    pid_t program = SPAWN(EXEC(SELF, idles));
    CHECK_OK(close(executed.writer));
    CHECK_STR(read_text(executed.reader, 1), "");
    CHECK_ERRNO(setpgid(program, 0), EACCES);
    pid_t apart = SPAWN(CHECK_OK(setsid()), idle());
    WAIT_UNTIL(getsid(apart) == apart);
    CHECK_ERRNO(setpgid(apart, getpgrp()), EPERM);
    CHECK_ERRNO(setpgid(0, apart), EPERM);
    CHECK_ERRNO(setpgid(0, -1), EINVAL);
    IN_CHILD(CHECK_ERRNO(setpgid(getppid(), 0), ESRCH));
    kill_and_reap(program);
    kill_and_reap(apart);
}

TEST(sigtstp_stops_a_group_unless_it_is_orphaned)
{
    pid_t job = SPAWN(await(make_pipe(0)));
    int status;
    CHECK_OK(setpgid(job, 0));
    linger();
    CHECK_OK(kill(-job, SIGTSTP));
    CHECK(waitpid(job, &status, WUNTRACED) == job && status == W_STOPCODE(SIGTSTP));
    kill_and_reap(job);
    job = SPAWN(CHECK_OK(setsid()), CHECK_OK(raise(SIGTSTP)));
    CHECK(waitpid(job, &status, WUNTRACED) == job && status == 0);
}

TEST(a_stopped_group_is_hung_up_when_it_is_orphaned)
{
    pid_t *job = shared_memory(sizeof(*job));
    CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    IN_CHILD({
        CHECK_OK(setsid());
        *job = SPAWN(await(make_pipe(0)));
        CHECK_OK(setpgid(*job, 0));
        stop_child(*job);
    });
    CHECK_EQ(outcome(*job), KILLED_BY(SIGHUP));
}
