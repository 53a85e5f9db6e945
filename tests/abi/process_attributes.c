/* Scheduling attributes, the robust futex list, address randomization, and kcmp. */
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sys/auxv.h>
#include <sys/personality.h>

#include "tests/abi/support.h"

struct attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t times[3], later[2];
};

#define FIRST_BYTES offsetof(struct attributes, later)

static long set_attributes(struct attributes attributes)
{
    return syscall(SYS_sched_setattr, 0, &attributes, 0);
}

TEST(scheduling_attributes_are_those_of_the_older_calls)
{
    struct attributes got = {0};
    CHECK_OK(set_attributes(
        (struct attributes){FIRST_BYTES, SCHED_BATCH, .flags = SCHED_FLAG_RESET_ON_FORK, .nice = 19}));
    CHECK_EQ(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
    CHECK_EQ(getpriority(PRIO_PROCESS, 0), 19);
    CHECK_OK(syscall(SYS_sched_getattr, 0, &got, FIRST_BYTES, 0));
    CHECK_EQ(got.size, FIRST_BYTES);
    CHECK_EQ(got.policy, SCHED_BATCH);
    CHECK_EQ(got.flags, SCHED_FLAG_RESET_ON_FORK);
    CHECK_EQ(got.nice, 19);
}

TEST(malformed_scheduling_attributes_are_refused)
{
    struct attributes room;
    CHECK_ERRNO(set_attributes((struct attributes){.size = 8}), E2BIG);
    CHECK_ERRNO(set_attributes((struct attributes){sizeof(room), .later = {0, 1}}), E2BIG);
    CHECK_ERRNO(set_attributes((struct attributes){.policy = 99}), EINVAL);
    CHECK_ERRNO(set_attributes((struct attributes){.priority = 1}), EINVAL);
    CHECK_ERRNO(set_attributes((struct attributes){.flags = 1 << 20}), EINVAL);
    CHECK_ERRNO(syscall(SYS_sched_getattr, 0, &room, 8, 0), EINVAL);
    CHECK_ERRNO(syscall(SYS_sched_getattr, MISSING_PID, &room, sizeof(room), 0), ESRCH);
}

TEST(the_robust_list_is_read_back_by_those_who_may_trace)
{
    void *list[3] = {list}, *head;
    size_t size;
    CHECK_OK(syscall(SYS_set_robust_list, list, sizeof(list)));
    CHECK_OK(syscall(SYS_get_robust_list, 0, &head, &size));
    CHECK(head == list && size == sizeof(list));
    CHECK_ERRNO(syscall(SYS_get_robust_list, 0, bad_address, &size), EFAULT);
    CHECK_ERRNO(syscall(SYS_get_robust_list, MISSING_PID, &head, &size), ESRCH);
    need_root();
    IN_CHILD(become(USER); CHECK_ERRNO(syscall(SYS_get_robust_list, getppid(), &head, &size), EPERM));
}

PROGRAM(prints_addresses)
{
    dprintf(STDOUT_FILENO, "%p %p %p %lx %lx", (void *)argv, sbrk(0), shared_memory(1), getauxval(AT_ENTRY),
            getauxval(AT_SYSINFO_EHDR));
}

static void read_addresses(char addresses[200])
{
    struct pipe output = make_pipe(0);
    IN_CHILD(dup2(output.writer, STDOUT_FILENO); EXEC(SELF, prints_addresses));
    snprintf(addresses, 200, "%s", read_text(output.reader, 200));
}

static bool addresses_repeat(void)
{
    char first[200], second[200];
    read_addresses(first);
    read_addresses(second);
    return strcmp(first, second) == 0;
}

TEST(personality_turns_address_randomization_off_and_on)
{
    CHECK_OK(personality(ADDR_NO_RANDOMIZE));
    CHECK(addresses_repeat());
    CHECK_EQ(personality(PER_LINUX), ADDR_NO_RANDOMIZE);
    CHECK(!addresses_repeat());
}

TEST(kcmp_tells_whether_descriptors_share_an_open_file)
{
    int fd = make_file("file", ""), copy = dup(fd), other = open_path("file", O_RDONLY);
    pid_t child = SPAWN(idle());
    CHECK_EQ(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, fd, copy), 0);
    CHECK(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, fd, other) > 0);
    CHECK(syscall(SYS_kcmp, getpid(), child, KCMP_FILES, 0, 0) > 0);
    CHECK_ERRNO(syscall(SYS_kcmp, getpid(), child, KCMP_FILE, fd, CLOSED_FD), EBADF);
    CHECK_ERRNO(syscall(SYS_kcmp, getpid(), MISSING_PID, KCMP_FILE, fd, fd), ESRCH);
    kill_and_reap(child);
}
