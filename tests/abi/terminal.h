/* What the tests of terminals share. Linux moves bytes between the sides in the background, so these wait. */
#pragma once

#include <termios.h>

#include "tests/abi/support.h"

struct terminal {
    int master, slave;
};

/* A new pty, which is nobody's controlling terminal. */
struct terminal open_terminal(void);
/* Starts a session with the terminal as its own, and closes this process's master. Call in a child. */
void take_terminal(struct terminal terminal);

struct termios settings_of(int fd);
/* Runs the statements on `settings`, and applies the result. */
#define CONFIGURE(fd, ...) \
    do { \
        struct termios settings = settings_of(fd); \
        __VA_ARGS__; \
        CHECK_OK(tcsetattr(fd, TCSANOW, &settings)); \
    } while (0)

/* Reads until `size` bytes have come. */
const char *receive(int fd, size_t size);
#define EXPECT(fd, text) CHECK_STR(receive(fd, strlen(text)), text)
