/* Dispatching ioctls, and those that concern the queues, the window and access. */
#include "sentry/fs/tty/requests.h"

#include <errno.h>

int request_get(const struct request *request, void *value, size_t size)
{
    return guest_read(request->caller->memory, request->argument, value, size);
}

int request_put(const struct request *request, const void *value, size_t size)
{
    return guest_write(request->caller->memory, request->argument, value, size);
}

int request_put_int(const struct request *request, int value)
{
    return request_put(request, &value, sizeof(value));
}

static long get_window(const struct request *request)
{
    return request_put(request, &request->pty->size, sizeof(struct winsize));
}

static long set_window(const struct request *request)
{
    struct winsize size;
    int err = request_get(request, &size, sizeof(size));
    if (!err)
        pty_resize(request->pty, size);
    return err;
}

static long count_readable(const struct request *request)
{
    const struct discipline *discipline = &request->pty->discipline;
    size_t size = request->on_master ? discipline_output_size(discipline) : discipline_input_size(discipline);
    return request_put_int(request, (int)size);
}

/* A pty hands over what is written at once, and its discipline is always number 0, N_TTY. */
static long put_zero(const struct request *request)
{
    return request_put_int(request, 0);
}

/* The master is nobody's controlling terminal. Draining and breaks need only this check. */
static long check_change(const struct request *request)
{
    return request->on_master ? 0 : jobs_check(request->caller, request->pty, SIGTTOU);
}

static long flush(const struct request *request)
{
    struct discipline *discipline = &request->pty->discipline;
    long err = check_change(request);
    if (err || request->argument > TCIOFLUSH)
        return err ? err : -EINVAL;
    bool received = request->argument != TCOFLUSH, sent = request->argument != TCIFLUSH;
    if (received && request->on_master)
        discipline_drop_output(discipline, 0);
    if (sent && request->on_master)
        discipline_flush_typed(discipline);
    if (received && !request->on_master)
        discipline_flush_input(discipline);
    if (sent && !request->on_master)
        discipline_flush_output(discipline);
    return 0;
}

static void suspend_writing(const struct request *request, bool suspended)
{
    struct discipline *discipline = &request->pty->discipline;
    if (request->on_master) {
        request->pty->typing_suspended = suspended;
        discipline->wakeups |= WAKE_INPUT_ROOM;
    } else if (suspended != discipline->suspended) {
        discipline->suspended = suspended;
        discipline_set_stopped(discipline, suspended);
    }
}

static long send_key(const struct request *request, int index)
{
    struct discipline *discipline = &request->pty->discipline;
    uint8_t key = discipline->settings.c_cc[index];
    struct io io = io_for_local(&key, 1);
    if (key && !request->on_master)
        discipline_echo_plain(discipline, key);
    return key && request->on_master && discipline_write_input(discipline, &io) == -ENOMEM ? -ENOMEM : 0;
}

static long control_flow(const struct request *request)
{
    guest_address action = request->argument;
    long err = check_change(request);
    if (err || action > TCION)
        return err ? err : -EINVAL;
    if (action == TCIOFF || action == TCION)
        return send_key(request, action == TCION ? VSTART : VSTOP);
    suspend_writing(request, action == TCOOFF);
    return 0;
}

static long set_discipline(const struct request *request)
{
    int number;
    long err = check_change(request);
    if (!err)
        err = request_get(request, &number, sizeof(number));
    if (err)
        return err;
    return number == N_TTY ? 0 : -EINVAL;
}

static long set_exclusive(const struct request *request)
{
    if (!request->on_master)
        request->pty->exclusive = request->number == TIOCEXCL;
    return 0;
}

static long get_exclusive(const struct request *request)
{
    return request_put_int(request, !request->on_master && request->pty->exclusive);
}

static long get_device(const struct request *request)
{
    return request_put_int(request, (int)request->pty->inode.special_device);
}

/* As on a Linux with dev.tty.legacy_tiocsti off. */
static long refuse_injection(const struct request *request)
{
    return -EIO;
}

static const struct request_handler general_requests[] = {
    {TIOCGWINSZ, get_window},
    {TIOCSWINSZ, set_window},
    {FIONREAD, count_readable},
    {TIOCOUTQ, put_zero},
    {TCFLSH, flush},
    {TCXONC, control_flow},
    {TCSBRK, check_change},
    {TCSBRKP, check_change},
    {TIOCSBRK, check_change},
    {TIOCCBRK, check_change},
    {TIOCGETD, put_zero},
    {TIOCSETD, set_discipline},
    {TIOCEXCL, set_exclusive},
    {TIOCNXCL, set_exclusive},
    {TIOCGEXCL, get_exclusive},
    {TIOCGDEV, get_device},
    {TIOCSTI, refuse_injection},
    {0},
};

long request_dispatch(struct caller *caller, struct file *file, bool on_master, unsigned number,
                      guest_address argument)
{
    const struct request_handler *const tables[] = {setting_requests, general_requests, job_requests,
                                                    on_master ? master_requests : NULL};
    struct request request = {caller,  task_of(caller)->process, file, file->data, on_master, number,
                              argument};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const struct request_handler *handler = tables[i]; handler && handler->run; handler++) {
            if (handler->number == number) {
                long result = handler->run(&request);
                pty_notify(request.pty);
                return result;
            }
        }
    }
    return -ENOTTY;
}
