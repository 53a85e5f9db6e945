/* Reads and writes of many mebibytes, which the sentry spreads over several turns. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/abi/support.h"

#define SIZE ((size_t)6 << 20)

static char *filled_with(char byte)
{
    char *bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(bytes != MAP_FAILED);
    return memset(bytes, byte, SIZE);
}

static void ignore(int signal)
{
}

TEST(a_long_write_or_read_is_not_cut_short_by_a_signal)
{
    int fd = make_file("file", "");
    char *written = filled_with('a'), *read_back = filled_with(0);
    written[SIZE - 1] = 'z';
    CHECK_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL));
    CHECK_EQ(pwrite(fd, written, SIZE, 1), SIZE);
    CHECK_EQ(pread(fd, read_back, SIZE, 1), SIZE);
    CHECK(!memcmp(written, read_back, SIZE));
    CHECK_EQ(lseek(fd, 2, SEEK_SET), 2);
    CHECK_EQ(read(fd, read_back, SIZE), SIZE - 1);
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), SIZE + 1);
}

TEST(a_long_write_that_has_waited_for_another_is_whole_under_signals)
{
    int fd = make_file("file", "");
    CHECK_OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
    pid_t child = CHECK_OK(fork());
    char *bytes = filled_with('a');
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL));
    for (int round = 0; round < 4; round++)
        CHECK_EQ(pwrite(fd, bytes, SIZE, 0), SIZE);
    if (!child)
        _exit(0);
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    CHECK_EQ(status, 0);
}

static void check_writers_take_turns(int fd)
{
    pid_t child = CHECK_OK(fork());
    char *bytes = filled_with(child ? 'a' : 'b');
    CHECK_EQ(write(fd, bytes, SIZE), SIZE);
    if (!child)
        _exit(0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
    for (off_t at = 0; at < (off_t)(2 * SIZE); at += SIZE) {
        CHECK_EQ(pread(fd, bytes, SIZE, at), SIZE);
        CHECK(!memcmp(bytes, bytes + 1, SIZE - 1));
    }
}

TEST(long_writes_do_not_interleave)
{
    check_writers_take_turns(CHECK_OK(open("file", O_RDWR | O_CREAT | O_APPEND, 0600)));
    check_writers_take_turns(CHECK_OK(open("file", O_RDWR | O_TRUNC)));
}

TEST(a_long_write_stops_at_the_size_limit_without_a_signal)
{
    int fd = make_file("file", "");
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 << 20, 4 << 20}));
    CHECK_EQ(write(fd, filled_with('a'), SIZE), 4 << 20);
}
