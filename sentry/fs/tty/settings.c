/* Getting and setting a terminal's attributes, in Linux's three layouts. Both sides reach the slave's. */
#include <errno.h>
#include <string.h>

#include "sentry/fs/tty/requests.h"

/* Linux's struct termio, which glibc no longer declares. */
struct legacy_termio {
    uint16_t c_iflag, c_oflag, c_cflag, c_lflag;
    uint8_t c_line, c_cc[8];
};

/* The older termios is the start of a termios2. */
static size_t layout_size(unsigned number)
{
    bool extended = number == TCGETS2 || number == TCSETS2 || number == TCSETSW2 || number == TCSETSF2;
    return extended ? sizeof(struct termios2) : sizeof(struct termios);
}

static speed_t speed_of(tcflag_t code, speed_t other)
{
    static const speed_t usual[] = {0,   50,   75,   110,  134,  150,  200,   300,
                                    600, 1200, 1800, 2400, 4800, 9600, 19200, 38400};
    static const speed_t high[] = {0,       57600,   115200,  230400,  460800,  500000,  576000,  921600,
                                   1000000, 1152000, 1500000, 2000000, 2500000, 3000000, 3500000, 4000000};
    if (code == BOTHER)
        return other;
    return (code & CBAUDEX ? high : usual)[code & ~CBAUDEX];
}

static long apply(const struct request *request, struct termios2 *settings)
{
    int err = jobs_check(request->caller, request->pty, SIGTTOU);
    if (err)
        return err;
    tcflag_t input_code = (settings->c_cflag >> IBSHIFT) & CBAUD;
    settings->c_ospeed = speed_of(settings->c_cflag & CBAUD, settings->c_ospeed);
    settings->c_ispeed = input_code ? speed_of(input_code, settings->c_ispeed) : settings->c_ospeed;

    if (request->number == TCSETSF || request->number == TCSETSF2 || request->number == TCSETAF)
        discipline_flush_input(&request->pty->discipline);
    discipline_configure(&request->pty->discipline, settings);
    return 0;
}

static long get_termios(const struct request *request)
{
    return request_put(request, &request->pty->discipline.settings, layout_size(request->number));
}

static long set_termios(const struct request *request)
{
    struct termios2 settings = request->pty->discipline.settings;
    int err = request_get(request, &settings, layout_size(request->number));
    return err ? err : apply(request, &settings);
}

static long get_termio(const struct request *request)
{
    const struct termios2 *settings = &request->pty->discipline.settings;
    struct legacy_termio old;
    memset(&old, 0, sizeof(old)); /* its padding goes to the guest */
    old.c_iflag = (uint16_t)settings->c_iflag;
    old.c_oflag = (uint16_t)settings->c_oflag;
    old.c_cflag = (uint16_t)settings->c_cflag;
    old.c_lflag = (uint16_t)settings->c_lflag;
    old.c_line = settings->c_line;
    memcpy(old.c_cc, settings->c_cc, sizeof(old.c_cc));
    return request_put(request, &old, sizeof(old));
}

static void set_low_half(tcflag_t *flags, uint16_t half)
{
    *flags = (*flags & ~(tcflag_t)UINT16_MAX) | half;
}

static long set_termio(const struct request *request)
{
    struct termios2 settings = request->pty->discipline.settings;
    struct legacy_termio old;
    int err = request_get(request, &old, sizeof(old));
    if (err)
        return err;
    set_low_half(&settings.c_iflag, old.c_iflag);
    set_low_half(&settings.c_oflag, old.c_oflag);
    set_low_half(&settings.c_cflag, old.c_cflag);
    set_low_half(&settings.c_lflag, old.c_lflag);
    settings.c_line = old.c_line;
    memcpy(settings.c_cc, old.c_cc, sizeof(old.c_cc));
    return apply(request, &settings);
}

/* No attribute is ever locked against change. */
static long get_locks(const struct request *request)
{
    return request_put(request, &(struct termios){0}, sizeof(struct termios));
}

static long set_locks(const struct request *request)
{
    return -EPERM;
}

const struct request_handler setting_requests[] = {
    {TCGETS, get_termios},       {TCSETS, set_termios},       {TCSETSW, set_termios},
    {TCSETSF, set_termios},      {TCGETS2, get_termios},      {TCSETS2, set_termios},
    {TCSETSW2, set_termios},     {TCSETSF2, set_termios},     {TCGETA, get_termio},
    {TCSETA, set_termio},        {TCSETAW, set_termio},       {TCSETAF, set_termio},
    {TIOCGLCKTRMIOS, get_locks}, {TIOCSLCKTRMIOS, set_locks}, {0},
};
