/* prctl, scheduling, resource limits and facts about the system. */
#include "tests/abi/support.h"

#include <sched.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

static const char *thread_name(void)
{
    CHECK_OK(prctl(PR_GET_NAME, scratch));
    return scratch;
}

static void rename_thread(void)
{
    CHECK_STR(thread_name(), "0123456789abcde");
    CHECK_OK(prctl(PR_SET_NAME, "other"));
}

TEST(a_name_is_cut_short_inherited_and_kept_for_each_thread)
{
    CHECK_OK(prctl(PR_SET_NAME, "0123456789abcdefgh"));
    join_thread(start_thread(rename_thread));
    IN_CHILD(rename_thread());
}

TEST(prctl_settings_read_back_and_are_inherited)
{
    CHECK_EQ(prctl(PR_GET_DUMPABLE), 1);
    CHECK_OK(prctl(PR_SET_DUMPABLE, 0L));
    CHECK_ERRNO(prctl(PR_SET_DUMPABLE, 2L), EINVAL);
    CHECK_OK(prctl(PR_SET_TIMERSLACK, 1234L));
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
    CHECK_ERRNO(prctl(PR_SET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L), EINVAL);
    CHECK_ERRNO(prctl(9999), EINVAL);
    IN_CHILD({
        CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
        CHECK_EQ(prctl(PR_GET_TIMERSLACK), 1234);
        CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L), 1);
        CHECK_STR(read_text(make_file("file", "still works"), 99), "still works");
    });
}

TEST(niceness_is_inherited_clamped_and_set_for_others)
{
    CHECK_OK(setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), 1)));
    int own = getpriority(PRIO_PROCESS, 0);
    struct pipe done = make_pipe(0);
    pid_t child = SPAWN(await(done));
    CHECK_EQ(getpriority(PRIO_PROCESS, child), own);
    CHECK_OK(setpriority(PRIO_PROCESS, child, 100));
    CHECK_EQ(getpriority(PRIO_PROCESS, child), 19);
    CHECK_EQ(getpriority(PRIO_PGRP, 0), own);
    CHECK_ERRNO(getpriority(PRIO_PROCESS, MISSING_PID), ESRCH);
    CHECK_ERRNO(getpriority(9, 0), EINVAL);
    post(done);
    CHECK_EQ(outcome(child), 0);
}

TEST(a_user_cannot_gain_priority_or_touch_another_users_process)
{
    need_root();
    set_limit(RLIMIT_NICE, 0);
    set_limit(RLIMIT_RTPRIO, 0);
    IN_CHILD({
        become(USER);
        CHECK_ERRNO(setpriority(PRIO_PROCESS, 0, -20), EACCES);
        CHECK_ERRNO(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}), EPERM);
        CHECK_ERRNO(setpriority(PRIO_PROCESS, getppid(), 19), EPERM);
        CHECK_ERRNO(prlimit(getppid(), RLIMIT_CORE, &(struct rlimit){0, 0}, NULL), EPERM);
    });
}

TEST(the_scheduling_policy_reads_back)
{
    struct sched_param parameter = {0};
    CHECK_OK(sched_setscheduler(0, SCHED_BATCH, &parameter));
    IN_CHILD(CHECK_EQ(sched_getscheduler(0), SCHED_BATCH));
    CHECK(!sched_getparam(0, &parameter) && parameter.sched_priority == 0);
    CHECK_ERRNO(sched_setparam(0, &(struct sched_param){1}), EINVAL);
    CHECK(sched_get_priority_min(SCHED_FIFO) == 1 && sched_get_priority_max(SCHED_FIFO) == 99);
    CHECK_ERRNO(sched_get_priority_max(99), EINVAL);
}

TEST(affinity_pins_a_process_and_its_children)
{
    cpu_set_t wanted, actual;
    unsigned processor;
    CHECK_OK(syscall(SYS_getcpu, &processor, NULL, NULL));
    CPU_ZERO(&wanted);
    CHECK_ERRNO(sched_setaffinity(0, sizeof(wanted), &wanted), EINVAL);
    CPU_SET(processor, &wanted);
    CHECK_OK(sched_setaffinity(0, sizeof(wanted), &wanted));
    IN_CHILD({
        CHECK(!sched_getaffinity(0, sizeof(actual), &actual) && CPU_EQUAL(&actual, &wanted));
        CHECK_EQ(sched_getcpu(), processor);
    });
    CHECK_ERRNO(sched_setaffinity(MISSING_PID, sizeof(wanted), &wanted), ESRCH);
}

TEST(limits_are_inherited_and_set_from_outside)
{
    struct rlimit limit;
    struct pipe changed = make_pipe(0);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}));
    pid_t child = SPAWN({
        await(changed);
        CHECK(!syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit) && limit.rlim_cur == 50 && limit.rlim_max == 60);
    });
    CHECK_OK(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){50, 60}, &limit));
    CHECK(limit.rlim_cur == 100 && limit.rlim_max == 200);
    post(changed);
    CHECK_EQ(outcome(child), 0);
    CHECK_ERRNO(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 100}), EINVAL);
    CHECK_ERRNO(getrlimit(99, &limit), EINVAL);
    CHECK_ERRNO(prlimit(MISSING_PID, RLIMIT_NOFILE, NULL, &limit), ESRCH);
}

TEST(a_user_cannot_raise_a_hard_limit)
{
    become(USER);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}));
    CHECK_OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){200, 200}));
    CHECK_ERRNO(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, 201}), EPERM);
}

TEST(the_process_limit_binds_users)
{
    become(USER);
    set_limit(RLIMIT_NPROC, 1);
    CHECK_ERRNO(fork(), EAGAIN);
    set_limit(RLIMIT_NPROC, 100);
    IN_CHILD(CHECK_EQ(getuid(), USER));
}

TEST(the_address_space_limit_fails_a_mapping)
{
    set_limit(RLIMIT_AS, 256 * MIB);
    CHECK_ERRNO(mmap(NULL, GIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
    shared_memory(MIB);
}

TEST(uname_and_sysinfo_describe_a_linux_system)
{
    struct utsname names;
    struct sysinfo system;
    CHECK_OK(uname(&names));
    CHECK_STR(names.sysname, "Linux");
    CHECK(strtol(names.release, NULL, 10) >= 4 && names.machine[0]);
    CHECK_OK(sysinfo(&system));
    CHECK(system.totalram > 0 && system.freeram <= system.totalram && system.mem_unit > 0 &&
          system.procs > 0);
    CHECK_OK(personality(0xffffffff));
}

TEST(getrandom_fills_the_whole_buffer)
{
    CHECK_EQ(syscall(SYS_getrandom, scratch, 256 * KIB, 0), 256 * KIB);
    CHECK(memcmp(scratch + 256 * KIB - 32, scratch + 256 * KIB, 32) != 0);
    CHECK_EQ(syscall(SYS_getrandom, scratch, 0L, GRND_NONBLOCK), 0);
    CHECK_ERRNO(syscall(SYS_getrandom, scratch, 1L, 1 << 10), EINVAL);
}

TEST(memory_calls_grow_discard_and_lock_pages)
{
    char *heap = sbrk(MIB), *pages = map_file(-1, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    CHECK_OK(heap);
    heap[MIB - 1] = pages[0] = 1;
    CHECK_OK(madvise(pages, MIB, MADV_DONTNEED));
    CHECK_EQ(pages[0], 0);
    CHECK_OK(mlock(pages, PAGE_BYTES));
    unsigned char resident = 0;
    CHECK(!mincore(pages, PAGE_BYTES, &resident) && resident & 1);
    CHECK_OK(munlock(pages, PAGE_BYTES));
    CHECK_OK(munmap(pages, MIB));
    CHECK_ERRNO(mprotect(pages, MIB, PROT_READ), ENOMEM);
}
