/*
 * Mappings that were made before a file's first write follow that write, whatever their processes are doing.
 * $LOWER is a directory of files named 0, 1 and so on, each of two pages of "a". Every test takes its own.
 */
#include "tests/abi/support.h"

static const char *lower_file(int number)
{
    static __thread char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%d", getenv("LOWER"), number);
    return path;
}

static volatile char *map_lower(int number, int protection, int flags)
{
    volatile char *bytes =
        map_file(open_path(lower_file(number), O_RDONLY), 2 * PAGE_BYTES, protection, flags);
    CHECK_EQ(*bytes, 'a');
    return bytes;
}

static void change_lower(int number)
{
    int fd = open_path(lower_file(number), O_WRONLY);
    CHECK_EQ(pwrite(fd, "b", 1, 0), 1);
    CHECK_EQ(pwrite(fd, "c", 1, PAGE_BYTES), 1);
    close(fd);
}

TEST(each_kind_of_mapping_follows_and_keeps_its_offset_protection_and_name)
{
    int fd = open_path(lower_file(0), O_RDONLY);
    volatile char *shared = map_lower(0, PROT_READ, MAP_SHARED),
                  *private = map_lower(0, PROT_READ, MAP_PRIVATE);
    volatile char *other = map_lower(1, PROT_READ, MAP_SHARED);
    char *second = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, PAGE_BYTES);
    CHECK_OK(madvise(second, PAGE_BYTES, MADV_DONTFORK));
    change_lower(0);
    CHECK(*shared == 'b' && *private == 'b' && *second == 'c' && *other == 'a');
    CHECK_EQ(*map_file(fd, PAGE_BYTES, PROT_READ, MAP_SHARED), 'b');
    CHECK_ERRNO(mprotect(second, PAGE_BYTES, PROT_READ | PROT_WRITE), EACCES);
    CHECK_EQ(outcome(SPAWN(*private = 'x')), KILLED_BY(SIGSEGV));
    IN_CHILD(CHECK_ERRNO(msync(second, PAGE_BYTES, MS_ASYNC), ENOMEM));
    CHECK(strstr(contents("/proc/self/maps"), lower_file(0)));
}

TEST(what_a_process_has_written_to_a_private_mapping_stays)
{
    volatile char *bytes = map_lower(2, PROT_READ | PROT_WRITE, MAP_PRIVATE);
    *bytes = 'x';
    CHECK_OK(mprotect((char *)bytes, 2 * PAGE_BYTES, PROT_READ));
    change_lower(2);
    CHECK_EQ(*bytes, 'x');
}

static volatile char *watched;
static struct pipe gate;

static void wait_and_check(void)
{
    await(gate);
    CHECK_EQ(*watched, 'b');
    _exit(0);
}

TEST(processes_that_spin_sleep_wait_or_are_stopped_follow_and_notice_nothing_else)
{
    volatile bool *changed = shared_memory(1);
    sigset_t none = signal_set(SIGUSR2);
    watched = map_lower(3, PROT_READ, MAP_SHARED);
    gate = make_pipe(0);
    catch_signal(SIGUSR1, 0);
    block_signal(SIGUSR1);
    pid_t children[] = {
        SPAWN(wait_and_check()),
        SPAWN(CHECK_EQ(sigsuspend(&none), -1);
              CHECK(*watched == 'b' && caught[SIGUSR1] && is_blocked(SIGUSR1))),
        SPAWN(wait_and_check()),
        SPAWN(while (!*changed); CHECK_EQ(*watched, 'b')),
        SPAWN(while (!*changed) CHECK_OK(usleep(20000)); CHECK_EQ(*watched, 'b')),
        SPAWN(while (!*changed) CHECK_OK(access("/", F_OK)); CHECK_EQ(*watched, 'b')),
        SPAWN(CHECK_EQ(ppoll(&(struct pollfd){gate.reader, POLLIN, 0}, 1, NULL, &none), 1); wait_and_check()),
        SPAWN(start_thread(wait_and_check); syscall(SYS_exit, 0)),
        /* NOLINTNEXTLINE(clang-analyzer-*fork): the child only waits */
        SPAWN(if (!vfork()) wait_and_check(); CHECK_EQ(*watched, 'b')),
    };
    linger();
    stop_child(children[0]);
    change_lower(3);
    *changed = true;
    CHECK(strstr(contents((sprintf(scratch, "/proc/%d/status", children[0]), scratch)), "State:\tT"));
    CHECK_OK(kill(children[0], SIGCONT));
    CHECK_OK(kill(children[1], SIGUSR1));
    for (size_t i = 0; i < ARRAY_SIZE(children); i++)
        post(gate);
    for (size_t i = 0; i < ARRAY_SIZE(children); i++)
        CHECK_EQ(outcome(children[i]), 0);
}

#define FIRST_RACED 4
#define RACED 60

static volatile int *last_changed;

static void map_fork_and_unmap(void)
{
    for (int done; (done = *last_changed) < FIRST_RACED + RACED - 1;) {
        int fd = open_path(lower_file(done + 1), O_RDONLY);
        volatile char *bytes = map_file(fd, PAGE_BYTES, PROT_READ, MAP_SHARED);
        IN_CHILD(CHECK(*last_changed <= done || *bytes == 'b'));
        CHECK(*last_changed <= done || *bytes == 'b');
        CHECK_OK(munmap((char *)bytes, PAGE_BYTES));
        close(fd);
    }
}

TEST(mappings_that_come_and_go_during_the_write_follow_too)
{
    last_changed = shared_memory(sizeof(int));
    *last_changed = FIRST_RACED - 1;
    pid_t child = SPAWN(catch_signal(SIGALRM, SA_RESTART); tick_every(MILLISECOND); map_fork_and_unmap());
    pthread_t threads[] = {start_thread(map_fork_and_unmap), start_thread(map_fork_and_unmap)};
    for (int number = FIRST_RACED; number < FIRST_RACED + RACED; number++) {
        usleep(2000);
        change_lower(number);
        *last_changed = number;
    }
    join_thread(threads[0]);
    join_thread(threads[1]);
    CHECK_EQ(outcome(child), 0);
}
