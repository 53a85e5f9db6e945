#include "tests/check.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_TESTS 4096
#define SECONDS_PER_TEST 300
#define EXIT_SKIPPED 77

static struct test {
    char name[200];
    void (*body)(void);
} tests[MAX_TESTS];
static int test_count;

void check_register(const char *file, const char *name, void (*body)(void))
{
    if (test_count == MAX_TESTS)
        abort();
    const char *base = basename(file);
    snprintf(tests[test_count].name, sizeof(tests->name), "%.*s/%s", (int)strcspn(base, "."), base, name);
    tests[test_count++].body = body;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    dprintf(STDOUT_FILENO, "  %s:%d: %s\n", file, line, text);
    _exit(1);
}

void check_skip(const char *why)
{
    dprintf(STDOUT_FILENO, "  %s\n", why);
    _exit(EXIT_SKIPPED);
}

void check_equal(const char *file, int line, const char *expression, long long got, long long want)
{
    if (got != want)
        check_fail(file, line, "%s is %lld, expected %lld (errno: %s)", expression, got, want,
                   strerror(errno));
}

void check_string(const char *file, int line, const char *expression, const char *got, const char *want)
{
    if (!got || strcmp(got, want) != 0)
        check_fail(file, line, "%s is \"%s\", expected \"%s\"", expression, got ? got : "(null)", want);
}

void check_errno(const char *file, int line, const char *expression, long long result, int want)
{
    if (result != -1)
        check_fail(file, line, "%s gave %lld, expected %s", expression, result, strerrorname_np(want));
    if (errno != want)
        check_fail(file, line, "%s failed with %s, expected %s", expression, strerrorname_np(errno),
                   strerrorname_np(want));
}

long check_success(const char *file, int line, const char *expression, long result)
{
    if (result == -1)
        check_fail(file, line, "%s failed with %s", expression, strerrorname_np(errno));
    return result;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void interrupt_wait(int signal)
{
    (void)signal;
}

/* Returns the wait status. Whatever the test left running in its process group is ended. */
static int run_test(const struct test *test)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof(directory), "%s/check-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    CHECK(mkdtemp(directory));
    CHECK_OK(chmod(directory, 0755));

    pid_t child = (pid_t)CHECK_OK(fork());
    if (!child) {
        signal(SIGALRM, SIG_DFL);
        CHECK_OK(setpgid(0, 0));
        CHECK_OK(chdir(directory));
        test->body();
        exit(0);
    }
    int status = 0;
    alarm(SECONDS_PER_TEST);
    if (waitpid(child, &status, 0) < 0) {
        dprintf(STDOUT_FILENO, "  still running after %d seconds\n", SECONDS_PER_TEST);
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
    }
    alarm(0);
    kill(-child, SIGKILL);
    nftw(directory, remove_entry, 32, FTW_DEPTH | FTW_PHYS);
    return status;
}

static bool is_selected(const struct test *test, char **words)
{
    for (char **word = words; *word; word++)
        if (!strncmp(test->name, *word, strlen(*word)))
            return true;
    return !*words;
}

int main(int argc, char **argv)
{
    int passed = 0, failed = 0, skipped = 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_wait}, NULL);
    for (const struct test *test = tests; test < tests + test_count; test++) {
        if (!is_selected(test, argv + (argc > 0)))
            continue;
        int status = run_test(test);
        if (WIFSIGNALED(status))
            dprintf(STDOUT_FILENO, "  killed by signal %d\n", WTERMSIG(status));
        bool skip = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED;
        dprintf(STDOUT_FILENO, "%s %s\n", skip ? "skip" : status ? "FAIL" : "ok", test->name);
        *(skip ? &skipped : status ? &failed : &passed) += 1;
    }
    dprintf(STDOUT_FILENO, "%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed || !(passed + skipped);
}
