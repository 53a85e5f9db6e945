#include "tests/abi/terminal.h"

struct terminal open_terminal(void)
{
    int master = open_path("/dev/ptmx", O_RDWR | O_NOCTTY);
    CHECK_OK(unlockpt(master));
    return (struct terminal){master, open_path(ptsname(master), O_RDWR | O_NOCTTY)};
}

void take_terminal(struct terminal terminal)
{
    CHECK_OK(close(terminal.master));
    CHECK_OK(setsid());
    CHECK_OK(ioctl(terminal.slave, TIOCSCTTY, 0));
}

struct termios settings_of(int fd)
{
    struct termios settings;
    CHECK_OK(tcgetattr(fd, &settings));
    return settings;
}

const char *receive(int fd, size_t size)
{
    static char text[8192];
    CHECK(size < sizeof(text));
    for (size_t done = 0; done < size;) {
        await_events(fd, POLLIN);
        long got = CHECK_OK(read(fd, text + done, size - done));
        CHECK(got > 0);
        done += (size_t)got;
    }
    text[size] = '\0';
    return text;
}
