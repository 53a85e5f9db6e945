/* Making ptys, their ioctls, and what happens when a side closes. */
#include <sys/epoll.h>
#include <sys/sysmacros.h>

#include "tests/abi/terminal.h"

static int int_request(int fd, unsigned long request)
{
    int value = -1;
    CHECK_OK(ioctl(fd, request, &value));
    return value;
}

TEST(a_slave_is_locked_at_first_and_goes_with_its_master)
{
    int master = open_path("/dev/ptmx", O_RDWR | O_NOCTTY);
    char name[32];
    CHECK_EQ(ptsname_r(master, name, sizeof(name)), 0);
    struct stat status = path_status(name);
    CHECK(S_ISCHR(status.st_mode));
    CHECK_EQ(status.st_rdev, makedev(136, int_request(master, TIOCGPTN)));
    CHECK_EQ(status.st_uid, geteuid());
    CHECK_EQ(int_request(master, TIOCGPTLCK), 1);
    CHECK_ERRNO(open(name, O_RDWR | O_NOCTTY), EIO);

    CHECK_OK(unlockpt(master));
    int slave = (int)CHECK_OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    CHECK_EQ(fcntl(slave, F_GETFD), FD_CLOEXEC);
    CHECK_STR(ttyname(slave), name);
    CHECK_ERRNO(ioctl(slave, TIOCGPTN, scratch), ENOTTY);
    CHECK_OK(close(master));
    CHECK_ERRNO(access(name, F_OK), ENOENT);
}

TEST(a_terminal_cannot_seek_and_checks_pointers)
{
    struct terminal terminal = open_terminal();
    CHECK_ERRNO(lseek(terminal.slave, 0, SEEK_CUR), ESPIPE);
    static const unsigned long requests[] = {TCGETS,     TCSETS,   TCGETA,   TCSETA,     TIOCGWINSZ,
                                             TIOCSWINSZ, FIONREAD, TIOCGPTN, TIOCSPTLCK, TIOCPKT};
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        CHECK_ERRNO(ioctl(terminal.master, requests[i], bad_address), EFAULT);
    CHECK_ERRNO(write(terminal.master, bad_address, 1), EFAULT);
    CHECK_ERRNO(write(terminal.slave, bad_address, 1), EFAULT);
    CHECK_ERRNO(ioctl(terminal.slave, TIOCMGET, scratch), ENOTTY);
}

TEST(both_sides_share_the_settings_and_the_size)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.master, settings.c_lflag &= ~ECHO; cfsetspeed(&settings, B115200));
    struct termios settings = settings_of(terminal.slave);
    CHECK_EQ(settings.c_lflag & ECHO, 0);
    CHECK_EQ(cfgetospeed(&settings), B115200);

    /* Linux's struct termio, which glibc no longer declares. */
    struct {
        unsigned short c_iflag, c_oflag, c_cflag, c_lflag;
        unsigned char c_line, c_cc[8];
    } old;
    CHECK_OK(ioctl(terminal.slave, TCGETA, &old));
    old.c_lflag |= ECHO;
    CHECK_OK(ioctl(terminal.slave, TCSETA, &old));
    CHECK_EQ(settings_of(terminal.master).c_lflag, settings.c_lflag | ECHO);

    struct winsize size = {24, 80, 1, 2}, seen;
    CHECK_OK(ioctl(terminal.master, TIOCSWINSZ, &size));
    CHECK_OK(ioctl(terminal.slave, TIOCGWINSZ, &seen));
    CHECK(!memcmp(&size, &seen, sizeof(size)));
    CHECK_OK(tcdrain(terminal.slave));
    CHECK_EQ(int_request(terminal.slave, TIOCOUTQ), 0);
}

TEST(no_attribute_is_locked_and_a_user_cannot_lock_one)
{
    if (!geteuid())
        become(USER);
    struct terminal terminal = open_terminal();
    struct termios locks = {.c_lflag = ECHO};
    CHECK_ERRNO(ioctl(terminal.slave, TIOCSLCKTRMIOS, &locks), EPERM);
    CHECK_OK(ioctl(terminal.slave, TIOCGLCKTRMIOS, &locks));
    CHECK_EQ(locks.c_lflag, 0);
}

TEST(an_exclusive_terminal_cannot_be_opened_again)
{
    if (!geteuid())
        become(USER);
    struct terminal terminal = open_terminal();
    CHECK_OK(ioctl(terminal.slave, TIOCEXCL));
    CHECK_ERRNO(open(ptsname(terminal.master), O_RDWR | O_NOCTTY), EBUSY);
    CHECK_OK(ioctl(terminal.slave, TIOCNXCL));
    CHECK_OK(open(ptsname(terminal.master), O_RDWR | O_NOCTTY));
}

TEST(the_master_reads_what_is_left_and_then_fails_while_no_slave_is_open)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.slave, "last");
    CHECK_OK(close(terminal.slave));
    EXPECT(terminal.master, "last");
    CHECK_ERRNO(read(terminal.master, scratch, 1), EIO);
    CHECK_EQ(events_now(terminal.master, POLLIN | POLLOUT), POLLOUT | POLLHUP);
    open_path(ptsname(terminal.master), O_RDWR | O_NOCTTY);
    CHECK_EQ(events_now(terminal.master, POLLIN | POLLOUT), POLLOUT);
}

TEST(closing_the_last_slave_wakes_the_master)
{
    struct terminal terminal = open_terminal();
    pid_t holder = SPAWN(linger());
    CHECK_OK(close(terminal.slave));
    CHECK_ERRNO(read(terminal.master, scratch, 1), EIO);
    CHECK_EQ(outcome(holder), 0);
}

TEST(closing_the_master_hangs_the_slave_up)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.master, "lost\n");
    CHECK_OK(close(terminal.master));
    CHECK_EQ(read(terminal.slave, scratch, 9), 0);
    CHECK_ERRNO(write(terminal.slave, "a", 1), EIO);
    CHECK_ERRNO(ioctl(terminal.slave, TCGETS, scratch), EIO);
    CHECK_EQ(events_now(terminal.slave, POLLIN | POLLOUT), POLLIN | POLLOUT | POLLERR | POLLHUP);
}

TEST(edge_triggered_epoll_reports_each_write)
{
    struct terminal terminal = open_terminal();
    int epoll = (int)CHECK_OK(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    CHECK_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, terminal.master, &event));
    for (int i = 0; i < 2; i++) {
        write_text(terminal.slave, "a");
        CHECK_EQ(epoll_wait(epoll, &event, 1, TIMEOUT_MS), 1);
    }
}

static void check_status(int master, int status)
{
    await_events(master, POLLPRI);
    CHECK_EQ(read(master, scratch, 9), 1);
    CHECK_EQ(scratch[0], status);
}

TEST(packet_mode_reports_flushes_and_flow_control)
{
    struct terminal terminal = open_terminal();
    CHECK_OK(ioctl(terminal.master, TIOCPKT, &(int){1}));
    CHECK_EQ(int_request(terminal.master, TIOCGPKT), 1);
    write_text(terminal.slave, "a");
    CHECK_EQ(read(terminal.master, scratch, 9), 2);
    CHECK(!memcmp(scratch, "\0a", 2));

    CHECK_OK(tcflush(terminal.slave, TCIOFLUSH));
    check_status(terminal.master, TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);
    write_text(terminal.master, "\23");
    check_status(terminal.master, TIOCPKT_STOP);
    CONFIGURE(terminal.slave, settings.c_iflag &= ~IXON);
    check_status(terminal.master, TIOCPKT_NOSTOP | TIOCPKT_START);
}
