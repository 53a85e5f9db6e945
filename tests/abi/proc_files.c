/* /proc and /sys. */
#include <elf.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "tests/abi/terminal.h"

/* The last few results stay valid. */
PRINTF_LIKE(1, 2) static const char *text_of(const char *format, ...)
{
    static char texts[8][PATH_MAX];
    static unsigned next;
    char *text = texts[next++ % ARRAY_SIZE(texts)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, PATH_MAX, format, arguments);
    va_end(arguments);
    return text;
}

/* Reads a whole file into `scratch`, and returns its size. */
static size_t load(const char *path)
{
    int fd = open_path(path, O_RDONLY);
    size_t size = 0;
    for (long got; (got = CHECK_OK(read(fd, scratch + size, sizeof(scratch) - size - 1)));)
        size += (size_t)got;
    scratch[size] = '\0';
    CHECK_OK(close(fd));
    return size;
}

static bool holds(const char *path, const char *part)
{
    load(path);
    return strstr(scratch, part);
}

/* A field of the stat file from the third on, as proc(5) numbers them. */
static const char *stat_field(pid_t pid, int number)
{
    load(text_of("/proc/%d/stat", pid));
    char *rest = strrchr(scratch, ')') + 2, *field = NULL;
    for (int i = 3; i <= number; i++)
        field = strsep(&rest, " \n");
    CHECK(field);
    return field;
}

static long long stat_number(pid_t pid, int number)
{
    return atoll(stat_field(pid, number));
}

TEST(self_names_the_caller)
{
    CHECK_STR(link_target("/proc/self"), text_of("%d", getpid()));
    CHECK_STR(link_target("/proc/thread-self"), text_of("%d/task/%d", getpid(), gettid()));
    CHECK(same_file(path_status("/proc/self/stat"), path_status(text_of("/proc/%d/stat", getpid()))));
    CHECK_ERRNO(access(text_of("/proc/0%d", getpid()), F_OK), ENOENT);
    CHECK_ERRNO(access("/proc/99999999999999999999", F_OK), ENOENT);
    CHECK_ERRNO(access("/proc/self/task/0", F_OK), ENOENT);
    struct statfs figures;
    CHECK_OK(statfs("/proc", &figures));
    CHECK_EQ(figures.f_type, PROC_SUPER_MAGIC);
}

TEST(stat_gives_the_ids_and_the_terminal)
{
    struct terminal terminal = open_terminal();
    IN_CHILD({
        take_terminal(terminal);
        CHECK_STR(stat_field(getpid(), 3), "R");
        CHECK_EQ(stat_number(getpid(), 4), getppid());
        CHECK_EQ(stat_number(getpid(), 5), getpid());
        CHECK_EQ(stat_number(getpid(), 6), getpid());
        CHECK_EQ(stat_number(getpid(), 7), fd_status(terminal.slave).st_rdev);
        CHECK_EQ(stat_number(getpid(), 8), getpid());
        CHECK_STR(stat_field(getpid(), 52), "0");
        IN_CHILD(CHECK_OK(setsid()); CHECK_EQ(stat_number(getpid(), 7), 0);
                 CHECK_EQ(stat_number(getpid(), 8), -1));
    });
}

TEST(a_process_shows_as_sleeping_stopped_and_a_zombie_until_it_is_reaped)
{
    struct pipe never = make_pipe(0);
    pid_t child = SPAWN(await(never));
    WAIT_UNTIL(!strcmp(stat_field(child, 3), "S"));
    stop_child(child);
    WAIT_UNTIL(holds(text_of("/proc/%d/status", child), "\nState:\tT (stopped)\n"));
    CHECK_OK(kill(child, SIGKILL));
    CHECK_OK(waitid(P_PID, child, &(siginfo_t){0}, WEXITED | WNOWAIT));

    CHECK_STR(stat_field(child, 3), "Z");
    CHECK_EQ(load(text_of("/proc/%d/cmdline", child)), 0);
    CHECK_STR(listing(text_of("/proc/%d/task", child)), text_of("%d", child));
    int directory = open_path(text_of("/proc/%d", child), O_RDONLY),
        file = open_path(text_of("/proc/%d/stat", child), O_RDONLY);
    CHECK_EQ(outcome(child), KILLED_BY(SIGKILL));
    CHECK_ERRNO(access(text_of("/proc/%d", child), F_OK), ENOENT);
    CHECK_EQ(openat(directory, "stat", O_RDONLY), -1);
    CHECK_ERRNO(read(file, scratch, 9), ESRCH);
}

TEST(start_times_agree_with_the_uptime_and_the_boot_time)
{
    time_t before = time(NULL);
    IN_CHILD({
        long long started = stat_number(getpid(), 22);
        CHECK(started >= (clock_read(CLOCK_BOOTTIME) / SECOND - TIMEOUT_SECONDS) * 100);
        load("/proc/uptime");
        CHECK(started <= (long long)(atof(scratch) * 100 + 1));
        CHECK(started >= (long long)(atof(scratch) - TIMEOUT_SECONDS) * 100);
        load("/proc/stat");
        long long created = atoll(strstr(scratch, "\nbtime ") + 7) + started / 100;
        CHECK(created >= before - 2 && created <= time(NULL) + 1);
    });
}

static volatile pid_t helper_tid;

static void name_self_and_idle(void)
{
    CHECK_OK(prctl(PR_SET_NAME, "helper"));
    helper_tid = gettid();
    idle();
}

TEST(threads_have_directories_and_names_of_their_own)
{
    start_thread(name_self_and_idle);
    WAIT_UNTIL(helper_tid);
    CHECK_EQ(path_status("/proc/self/task").st_nlink, 4);
    CHECK(strstr(listing("/proc/self/task"), text_of("%d", helper_tid)));
    CHECK(holds("/proc/self/status", "\nThreads:\t2\n"));
    CHECK(holds(text_of("/proc/%d/status", helper_tid),
                text_of("Tgid:\t%d\nNgid:\t0\nPid:\t%d\n", getpid(), helper_tid)));
    CHECK_STR(contents(text_of("/proc/self/task/%d/comm", helper_tid)), "helper\n");

    write_text(open_path("/proc/self/comm", O_WRONLY | O_TRUNC), "a) b\n and then too much");
    CHECK_STR(contents("/proc/self/comm"), "a) b\n and then \n");
    CHECK(holds("/proc/self/status", "Name:\ta) b\\n and then \n"));
    IN_CHILD(CHECK_ERRNO(write(open_path(text_of("/proc/%d/comm", getppid()), O_WRONLY), "x", 1), EINVAL));
}

PROGRAM(check_own_arguments)
{
    CHECK_EQ(load("/proc/self/cmdline"), 9);
    CHECK(!memcmp(scratch, "one\0\0two\0", 9));
    CHECK_STR(contents("/proc/self/environ"), AS_PROGRAM(check_own_arguments));
    const Elf64_auxv_t *pair = (const void *)scratch, *end = pair + load("/proc/self/auxv") / sizeof(*pair);
    while (pair < end && pair->a_type != AT_ENTRY)
        pair++;
    CHECK_EQ(pair->a_un.a_val, getauxval(AT_ENTRY));

    static const char title[] = "a title that is long";
    memcpy(argv[0], title, sizeof(title));
    CHECK_EQ(load("/proc/self/cmdline"), sizeof(title));
    CHECK_STR(scratch, title);
}

TEST(cmdline_and_environ_show_the_memory_as_it_is)
{
    IN_CHILD(CHECK_OK(execve(SELF, WORDS("one", "", "two"), WORDS(AS_PROGRAM(check_own_arguments)))));
}

TEST(descriptor_links_name_and_reopen_their_files)
{
    int fd = make_file("file", "text");
    const char *link = strdupa(text_of("/proc/self/fd/%d", fd)), *cwd = getcwd(NULL, 0);
    CHECK_STR(link_target("/proc/self/cwd"), cwd);
    CHECK_STR(link_target("/proc/self/root"), "/");
    CHECK_STR(link_target(link), text_of("%s/file", cwd));
    CHECK_EQ(permissions(link), 0700);
    CHECK_OK(unlink("file"));
    CHECK_STR(link_target(link), text_of("%s/file (deleted)", cwd));
    CHECK_STR(contents(link), "text");

    CHECK_OK(lseek(fd, 3, SEEK_SET));
    CHECK_OK(fcntl(fd, F_SETFD, FD_CLOEXEC));
    CHECK(holds(text_of("/proc/self/fdinfo/%d", fd), "pos:\t3\nflags:\t02100002\n"));
    CHECK_OK(close(fd));
    CHECK_ERRNO(access(link, F_OK), ENOENT);

    int reader = make_pipe(0).reader;
    CHECK_STR(link_target(text_of("/proc/self/fd/%d", reader)),
              text_of("pipe:[%lu]", fd_status(reader).st_ino));
}

TEST(maps_name_mapped_files)
{
    int fd = make_file("two\nlines", repeated('a', 2 * PAGE_BYTES));
    char *start = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, PAGE_BYTES);
    CHECK(start != MAP_FAILED);
    const char *head = text_of("%lx-%lx r--s 00001000 ", (long)start, (long)start + PAGE_BYTES);
    const char *tail = text_of(" %s/two\\012lines\n", getcwd(NULL, 0));
    CHECK(holds("/proc/self/maps", head) && strstr(scratch, tail) && strstr(scratch, " [stack]\n"));
    CHECK_EQ(strchr(strstr(scratch, head), '/') - strstr(scratch, head), 73);
    CHECK(holds("/proc/self/smaps", text_of("%sSize:", tail)));
    CHECK(holds("/proc/self/smaps_rollup", " [rollup]\nRss:"));
    CHECK(holds("/proc/self/maps", link_target(SELF)));
}

TEST(status_and_limits_follow_changes)
{
    umask(027);
    block_signal(SIGUSR1);
    CHECK_OK(raise(SIGUSR1));
    CHECK(holds("/proc/self/status", "\nUmask:\t0027\n") && strstr(scratch, "\nSigPnd:\t0000000000000200\n"));
    CHECK(strstr(scratch, "\nTracerPid:\t0\n") && strstr(scratch, "\nVmRSS:"));
    set_limit(RLIMIT_NOFILE, 99);
    CHECK(holds("/proc/self/limits", "\nMax open files            99                   "));
    become(USER);
    CHECK(holds("/proc/self/status", text_of("\nUid:\t%d\t%d\t%d\t%d\n", USER, USER, USER, USER)));
    CHECK(strstr(scratch, "\nCapEff:\t0000000000000000\n"));
}

TEST(the_oom_adjustment_can_be_raised)
{
    int fd = open_path("/proc/self/oom_score_adj", O_WRONLY);
    CHECK_ERRNO(write(fd, "1001", 4), EINVAL);
    CHECK_ERRNO(write(fd, "many", 4), EINVAL);
    write_text(fd, "1000\n");
    CHECK_STR(contents("/proc/self/oom_score_adj"), "1000\n");
}

TEST(another_user_sees_a_process_but_not_into_it)
{
    static const char *const closed[] = {"environ",  "auxv", "maps", "smaps", "fd",    "fd/0",
                                         "fdinfo/0", "cwd",  "root", "exe",   "ns/pid"};
    become(USER);
    for (size_t i = 0; i < ARRAY_SIZE(closed); i++)
        CHECK_ERRNO(open(text_of("/proc/%d/%s", getppid(), closed[i]), O_RDONLY), EACCES);
    CHECK_ERRNO(open(text_of("/proc/%d/oom_score_adj", getppid()), O_WRONLY), EACCES);
    CHECK(load(text_of("/proc/%d/cmdline", getppid())) > 0);
    CHECK_EQ(stat_number(getppid(), 28), 0);
}

TEST(root_owns_the_files_of_a_process_that_is_not_dumpable)
{
    become(USER);
    CHECK_OK(prctl(PR_SET_DUMPABLE, 0));
    CHECK_EQ(path_status("/proc/self/.").st_uid, USER);
    CHECK_EQ(path_status("/proc/self/environ").st_uid, 0);
    CHECK_ERRNO(open("/proc/self/oom_score_adj", O_WRONLY), EACCES);
    CHECK(listing("/proc/self/fd"));
    CHECK_OK(open("/proc/thread-self/comm", O_WRONLY));
    CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
    CHECK_EQ(path_status("/proc/self/environ").st_uid, USER);
}

TEST(a_file_is_generated_anew_when_it_is_read_from_the_start)
{
    CHECK_OK(prctl(PR_SET_NAME, "first"));
    int fd = open_path("/proc/self/comm", O_RDONLY);
    CHECK_STR(read_text(fd, 2), "fi");
    CHECK_OK(prctl(PR_SET_NAME, "second"));
    CHECK_STR(read_text(fd, 99), "rst\n");
    CHECK_OK(lseek(fd, 0, SEEK_SET));
    CHECK_STR(read_text(fd, 99), "second\n");
}

TEST(children_and_namespaces_are_listed)
{
    pid_t child = SPAWN(idle());
    CHECK_STR(link_target("/proc/self/ns/pid"),
              text_of("pid:[%lu]", fd_status(open_path(text_of("/proc/%d/ns/pid", child), O_RDONLY)).st_ino));
    if (access("/proc/thread-self/children", F_OK))
        SKIP("the kernel lacks CONFIG_PROC_CHILDREN");
    CHECK_STR(contents("/proc/thread-self/children"), text_of("%d ", child));
    kill_and_reap(child);
}

TEST(the_mount_tables_hold_proc)
{
    dev_t device = path_status("/proc").st_dev;
    CHECK(holds("/proc/mounts", " /proc proc rw,"));
    CHECK(holds("/proc/self/mountinfo", text_of(" %u:%u / /proc rw,", major(device), minor(device))));
    CHECK(holds("/proc/filesystems", "nodev\tproc\n"));
}

TEST(the_system_files_agree_with_the_calls)
{
    struct utsname names;
    CHECK_OK(uname(&names));
    CHECK_STR(contents("/proc/sys/kernel/hostname"), text_of("%s\n", names.nodename));
    CHECK_STR(contents("/proc/sys/kernel/osrelease"), text_of("%s\n", names.release));
    CHECK(holds("/proc/version", names.version));
    CHECK_STR(listing("/proc/sys/fs/inotify"), "max_queued_events max_user_instances max_user_watches");

    const char *boot = strdupa(contents("/proc/sys/kernel/random/boot_id"));
    CHECK_EQ(strlen(boot), 37);
    CHECK_STR(contents("/proc/sys/kernel/random/boot_id"), boot);
    CHECK(strcmp(contents("/proc/sys/kernel/random/uuid"), boot) != 0);
    CHECK_OK(access(text_of("/sys/devices/system/cpu/cpu%d/topology/core_id", sched_getcpu()), R_OK));
    CHECK(sysconf(_SC_NPROCESSORS_CONF) > sched_getcpu());
}

TEST(the_table_of_locks_names_the_holder_and_the_range)
{
    int fd = make_file("file", "");
    struct stat status = fd_status(fd);
    CHECK_OK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 5, .l_len = 10}));
    const char *row = strdupa(text_of("WRITE %d %02x:%02x:%lu 5 14\n", getpid(), major(status.st_dev),
                                      minor(status.st_dev), status.st_ino));
    CHECK(holds("/proc/locks", row));
    close(fd);
    CHECK(!holds("/proc/locks", row));
}

TEST(a_process_counts_what_it_writes)
{
    if (access("/proc/self/io", R_OK))
        SKIP("this kernel has no I/O accounting");
    int fd = make_file("file", "");
    IN_CHILD({
        write_text(fd, "seven b");
        CHECK(holds("/proc/self/io", "wchar: 7\n") && holds("/proc/self/io", "syscw: 1\n"));
    });
}

TEST(a_process_reads_its_own_memory_as_a_file)
{
    char own[] = "here", copy[sizeof(own)];
    int fd = open_path("/proc/self/mem", O_RDONLY);
    CHECK_EQ(pread(fd, copy, sizeof(copy), (off_t)own), sizeof(copy));
    CHECK_STR(copy, own);
    CHECK_ERRNO(pread(fd, copy, 1, (off_t)bad_address), EIO);
}

TEST(only_the_top_of_proc_has_the_directories_of_processes)
{
    CHECK_OK(access("/proc/1", F_OK));
    CHECK_ERRNO(access("/proc/sysvipc/1", F_OK), ENOENT);
    CHECK_ERRNO(access("/proc/tty/1", F_OK), ENOENT);
}

TEST(generated_files_and_their_directories_seek_from_the_end_as_on_linux)
{
    CHECK_ERRNO(lseek(open_path("/proc/meminfo", O_RDONLY), 0, SEEK_END), EINVAL);
    CHECK_EQ(lseek(open_path("/proc/meminfo", O_RDONLY), 5, SEEK_CUR), 5);
    CHECK_EQ(lseek(open_path("/proc/sys/kernel/ostype", O_RDONLY), 0, SEEK_END), 0);
    CHECK_EQ(lseek(open_path("/proc/self/task", O_RDONLY), 0, SEEK_END), 0);
}

TEST(the_open_directory_of_a_reaped_process_gives_esrch)
{
    pid_t child = (pid_t)CHECK_OK(fork());
    if (!child)
        _exit(0);
    int directory = open_path(text_of("/proc/%d", child), O_RDONLY);
    CHECK_OK(waitpid(child, NULL, 0));
    CHECK_ERRNO(readlinkat(directory, "exe", scratch, KIB), ESRCH);
    CHECK_ERRNO(access(text_of("/proc/%d/exe", child), F_OK), ENOENT);
}

static void *write_seven_bytes(void *fd)
{
    write_text(*(int *)fd, "seven b");
    return NULL;
}

TEST(what_a_thread_wrote_counts_for_its_process_and_for_no_other_thread)
{
    if (access("/proc/self/io", R_OK))
        SKIP("this kernel has no I/O accounting");
    int fd = make_file("file", "");
    IN_CHILD({
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, write_seven_bytes, &fd), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CHECK(holds("/proc/self/io", "wchar: 7\n") && holds("/proc/thread-self/io", "wchar: 0\n"));
    });
}
