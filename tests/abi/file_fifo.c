/* Named pipes. */
#include "tests/abi/support.h"

TEST(opening_a_fifo_waits_for_the_other_end)
{
    CHECK_OK(mkfifo("fifo", 0666));
    CHECK_EQ(path_status("fifo").st_mode, S_IFIFO | 0644);
    pid_t child = SPAWN(linger(), write_text(open_path("fifo", O_WRONLY), "first"));
    int reader = open_path("fifo", O_RDONLY);
    CHECK_STR(read_text(reader, 9), "first");
    CHECK_STR(read_text(reader, 9), "");
    CHECK_EQ(outcome(child), 0);
    CHECK_OK(close(reader));
    child = SPAWN(linger(), CHECK_STR(contents("fifo"), "second"));
    write_text(open_path("fifo", O_WRONLY), "second");
    CHECK_EQ(outcome(child), 0);
}

TEST(a_nonblocking_fifo_hangs_up_only_after_a_writer_came)
{
    CHECK_OK(mkfifo("fifo", 0644));
    CHECK_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
    int reader = open_path("fifo", O_RDONLY | O_NONBLOCK);
    CHECK_EQ(events_now(reader, POLLIN), 0);
    CHECK_EQ(read(reader, scratch, 1), 0);
    int writer = open_path("fifo", O_WRONLY | O_NONBLOCK);
    CHECK_ERRNO(read(reader, scratch, 1), EAGAIN);
    CHECK_OK(close(writer));
    CHECK_EQ(events_now(reader, POLLIN), POLLHUP);
}

TEST(a_fifo_is_one_pipe_under_all_names_until_closed)
{
    CHECK_OK(mkfifo("fifo", 0644));
    CHECK_OK(link("fifo", "alias"));
    int first = open_path("fifo", O_RDWR), second = open_path("alias", O_RDWR | O_TRUNC);
    write_text(first, "ab");
    CHECK_STR(read_text(second, 1), "a");
    CHECK(same_file(fd_status(first), path_status("fifo")));
    CHECK_ERRNO(lseek(first, 0, SEEK_SET), ESPIPE);
    CHECK_OK(close(first));
    CHECK_OK(close(second));
    CHECK_EQ(bytes_waiting(open_path("fifo", O_RDWR)), 0);
}

TEST(an_interrupted_open_leaves_no_reader)
{
    CHECK_OK(mkfifo("fifo", 0644));
    catch_signal(SIGALRM, 0);
    tick_every(5 * MILLISECOND);
    CHECK_ERRNO(open("fifo", O_RDONLY), EINTR);
    CHECK_ERRNO(open("fifo", O_WRONLY | O_NONBLOCK), ENXIO);
}

TEST(an_open_fifo_outlives_its_name_and_is_no_later_fifo)
{
    CHECK_OK(mkfifo("fifo", 0644));
    int first = open_path("fifo", O_RDWR);
    write_text(first, "kept");
    CHECK_OK(unlink("fifo"));
    /* A disk may give a new file the number of one that has gone. */
    CHECK_OK(mkfifo("later", 0644));
    CHECK_EQ(bytes_waiting(open_path("later", O_RDWR)), 0);
    CHECK_EQ(fd_status(first).st_nlink, 0);
    CHECK_OK(fchmod(first, 0600));
    CHECK_STR(read_text(first, 9), "kept");
}
