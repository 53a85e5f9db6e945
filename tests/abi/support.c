#include "tests/abi/support.h"

#include <dirent.h>
#include <grp.h>
#include <sys/statvfs.h>

void *bad_address = (void *)PAGE_BYTES;
char scratch[MIB];
volatile sig_atomic_t caught[NSIG];
volatile pid_t last_catcher;
siginfo_t last_signal;

static _Thread_local char returned_text[2 * PATH_MAX];

static long check_path_call(const char *path, long result)
{
    return check_success(__FILE__, __LINE__, path, result);
}

int open_path(const char *path, int flags)
{
    return (int)check_path_call(path, open(path, flags, 0644));
}

int make_file(const char *path, const char *text)
{
    int fd = open_path(path, O_RDWR | O_CREAT | O_TRUNC);
    CHECK_OK(fchmod(fd, 0644));
    CHECK_EQ(pwrite(fd, text, strlen(text), 0), strlen(text));
    return fd;
}

void put_file(const char *path, const char *text, mode_t mode)
{
    int fd = make_file(path, text);
    CHECK_OK(fchmod(fd, mode));
    CHECK_OK(close(fd));
}

void make_directory(const char *path, mode_t mode)
{
    check_path_call(path, mkdir(path, mode));
    check_path_call(path, chmod(path, mode));
}

void write_text(int fd, const char *text)
{
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
}

const char *read_text(int fd, size_t size)
{
    returned_text[CHECK_OK(read(fd, returned_text, MIN(size, sizeof(returned_text) - 1)))] = 0;
    return returned_text;
}

const char *contents(const char *path)
{
    int fd = open_path(path, O_RDONLY);
    const char *text = read_text(fd, SIZE_MAX);
    CHECK_OK(close(fd));
    return text;
}

const char *link_target(const char *path)
{
    returned_text[check_path_call(path, readlink(path, returned_text, PATH_MAX))] = 0;
    return returned_text;
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

const char *listing(const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_not_dots, alphasort);
    if (count < 0)
        return NULL;
    size_t used = 0;
    returned_text[0] = 0;
    for (int i = 0; i < count; i++) {
        used += snprintf(returned_text + used, sizeof(returned_text) - used, "%s%s", i ? " " : "",
                         entries[i]->d_name);
        CHECK(used < sizeof(returned_text));
        free(entries[i]);
    }
    free(entries);
    return returned_text;
}

char *repeated(char letter, size_t count)
{
    return memset(shared_memory(count + 1), letter, count);
}

struct stat path_status(const char *path)
{
    struct stat status;
    check_path_call(path, lstat(path, &status));
    return status;
}

struct stat fd_status(int fd)
{
    struct stat status;
    CHECK_OK(fstat(fd, &status));
    return status;
}

mode_t permissions(const char *path)
{
    return path_status(path).st_mode & ALLPERMS;
}

bool same_file(struct stat a, struct stat b)
{
    return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

off_t position(int fd)
{
    return CHECK_OK(lseek(fd, 0, SEEK_CUR));
}

char *map_file(int fd, size_t size, int protection, int flags)
{
    char *mapping = mmap(NULL, size, protection, flags, fd, 0);
    CHECK_OK(mapping);
    return mapping;
}

void *shared_memory(size_t size)
{
    return map_file(-1, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS);
}

struct pipe make_pipe(int flags)
{
    int ends[2];
    CHECK_OK(pipe2(ends, flags));
    return (struct pipe){ends[0], ends[1]};
}

long fill_pipe(int writer)
{
    long flags = CHECK_OK(fcntl(writer, F_GETFL)), total = 0;
    CHECK_OK(fcntl(writer, F_SETFL, flags | O_NONBLOCK));
    for (ssize_t count; (count = write(writer, scratch, PAGE_BYTES)) > 0;)
        total += count;
    CHECK_EQ(errno, EAGAIN);
    CHECK_OK(fcntl(writer, F_SETFL, flags));
    return total;
}

void post(struct pipe gate)
{
    write_text(gate.writer, "!");
}

void await(struct pipe gate)
{
    await_events(gate.reader, POLLIN);
    CHECK_STR(read_text(gate.reader, 1), "!");
}

static int poll_one(int fd, short events, int timeout)
{
    struct pollfd entry = {fd, events, 0};
    CHECK_OK(TEMP_FAILURE_RETRY(poll(&entry, 1, timeout)));
    return entry.revents;
}

int events_now(int fd, short events)
{
    return poll_one(fd, events, 0);
}

void await_events(int fd, short events)
{
    CHECK_EQ(poll_one(fd, events, TIMEOUT_MS) & events, events);
}

int bytes_waiting(int fd)
{
    int count = -1;
    CHECK_OK(ioctl(fd, FIONREAD, &count));
    return count;
}

uint64_t read_counter(int fd)
{
    uint64_t count;
    CHECK_EQ(read(fd, &count, sizeof(count)), sizeof(count));
    return count;
}

void linger(void)
{
    usleep(15000);
}

void keep_waiting(int64_t start, const char *what)
{
    if (clock_now() - start > TIMEOUT_SECONDS * SECOND)
        check_fail(__FILE__, __LINE__, "%s never came true", what);
    usleep(1000);
}

int outcome(pid_t child)
{
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : KILLED_BY(WTERMSIG(status));
}

void kill_and_reap(pid_t child)
{
    CHECK_OK(kill(child, SIGKILL));
    CHECK_EQ(outcome(child), KILLED_BY(SIGKILL));
}

void stop_child(pid_t child)
{
    int status;
    CHECK_OK(kill(child, SIGSTOP));
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, WUNTRACED)), child);
    CHECK_EQ(status, W_STOPCODE(SIGSTOP));
}

void idle(void)
{
    for (int64_t end = clock_now() + TIMEOUT_SECONDS * SECOND * 2; clock_now() < end;)
        sleep(1);
    check_fail(__FILE__, __LINE__, "nothing ended process %d", getpid());
}

static void *run_thread(void *body)
{
    ((void (*)(void))body)();
    return NULL;
}

pthread_t start_thread(void (*body)(void))
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run_thread, (void *)body), 0);
    return thread;
}

void join_thread(pthread_t thread)
{
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

void set_limit(int resource, rlim_t soft)
{
    struct rlimit limit;
    CHECK_OK(getrlimit(resource, &limit));
    limit.rlim_cur = soft;
    CHECK_OK(setrlimit(resource, &limit));
}

void need_root(void)
{
    if (geteuid() != 0)
        SKIP("needs root");
}

void become(uid_t id)
{
    need_root();
    CHECK_OK(setgroups(0, NULL));
    CHECK_OK(setresgid(id, id, id));
    CHECK_OK(setresuid(id, id, id));
}

void dispatch_program(const char *name, void (*body)(int, char **), int argc, char **argv)
{
    const char *wanted = getenv("ABI_PROGRAM");
    if (!wanted || strcmp(wanted, name) != 0)
        return;
    body(argc, argv);
    _exit(0);
}

void need_executable_directory(void)
{
    struct statvfs mount;
    CHECK_OK(statvfs(".", &mount));
    if (mount.f_flag & ST_NOEXEC)
        SKIP("the working folder is mounted noexec");
}

void copy_self(const char *path, mode_t mode)
{
    need_executable_directory();
    int from = open_path(SELF, O_RDONLY), to = make_file(path, "");
    for (long count; (count = CHECK_OK(read(from, scratch, sizeof(scratch))));)
        CHECK_EQ(write(to, scratch, count), count);
    CHECK_OK(fchmod(to, mode));
    CHECK_OK(close(from));
    CHECK_OK(close(to));
}

static void record_signal(int signal, siginfo_t *info, void *context)
{
    last_signal = *info;
    last_catcher = gettid();
    __atomic_add_fetch(&caught[signal], 1, __ATOMIC_SEQ_CST);
}

void catch_signal(int signal, int flags)
{
    struct sigaction action = {.sa_sigaction = record_signal, .sa_flags = SA_SIGINFO | flags};
    CHECK_OK(sigaction(signal, &action, NULL));
}

sigset_t signal_set(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    if (signal)
        sigaddset(&set, signal);
    return set;
}

static void change_mask(int how, int signal)
{
    sigset_t set = signal_set(signal);
    CHECK_OK(sigprocmask(how, &set, NULL));
}

void block_signal(int signal)
{
    change_mask(SIG_BLOCK, signal);
}

void unblock_signal(int signal)
{
    change_mask(SIG_UNBLOCK, signal);
}

bool is_blocked(int signal)
{
    sigset_t set;
    CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, signal);
}

bool is_pending(int signal)
{
    sigset_t set;
    CHECK_OK(sigpending(&set));
    return sigismember(&set, signal);
}

siginfo_t take_signal(int signal)
{
    sigset_t set = signal_set(signal);
    siginfo_t info;
    /* The C library's wrapper hides SI_TKILL. */
    CHECK_EQ(syscall(SYS_rt_sigtimedwait, &set, &info, &(struct timespec){TIMEOUT_SECONDS, 0}, 8), signal);
    return info;
}

void tick_every(int64_t interval)
{
    struct timeval period = time_to_timeval(interval);
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

/* Whoever starts the tests may leave signals ignored or blocked, and a crash must leave no core file. */
__attribute__((constructor)) static void reset_inherited_state(void)
{
    if (getenv("ABI_PROGRAM"))
        return;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    change_mask(SIG_SETMASK, 0);
    set_limit(RLIMIT_CORE, 0);
    umask(022);
}
