/* Files that are being executed. */
#include "tests/abi/support.h"

PROGRAM(reports_and_idles)
{
    post((struct pipe){.writer = 50});
    idle();
}

static pid_t start_program(void)
{
    struct pipe running = make_pipe(0);
    CHECK_OK(dup2(running.writer, 50));
    pid_t child = SPAWN(EXEC("program", reports_and_idles));
    await(running);
    return child;
}

TEST(a_running_program_cannot_be_written)
{
    copy_self("program", 0755);
    pid_t child = start_program();
    CHECK_ERRNO(open("program", O_WRONLY), ETXTBSY);
    CHECK_ERRNO(truncate("program", 0), ETXTBSY);
    CHECK_OK(open("program", O_RDONLY));
    kill_and_reap(child);
    CHECK_OK(open("program", O_WRONLY));
}

TEST(a_program_open_for_writing_cannot_run)
{
    copy_self("program", 0755);
    int fd = open_path("program", O_WRONLY);
    CHECK_ERRNO(execve("program", WORDS("program"), WORDS(AS_PROGRAM(reports_and_idles))), ETXTBSY);
    CHECK_OK(close(fd));
    kill_and_reap(start_program());
}

TEST(a_running_program_can_be_replaced)
{
    copy_self("program", 0755);
    pid_t child = start_program();
    put_file("new", "text", 0644);
    CHECK_OK(rename("new", "program"));
    CHECK_OK(open("program", O_WRONLY | O_TRUNC));
    kill_and_reap(child);
}
