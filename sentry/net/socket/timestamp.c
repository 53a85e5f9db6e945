/* The times at which data arrived: SO_TIMESTAMP, SO_TIMESTAMPNS and SIOCGSTAMP. */
#include <linux/sockios.h>

#include "sentry/net/socket/socket.h"

void socket_add_timestamp(const struct socket *socket, int64_t time, struct socket_message *message)
{
    struct timespec fine = time_to_timespec(time ? time : clock_read(CLOCK_REALTIME));
    struct timeval coarse = time_to_timeval(time_from_timespec(fine));
    if (socket->settings.timestamp_nanoseconds)
        socket_message_add(message, SOL_SOCKET, SCM_TIMESTAMPNS, &fine, sizeof(fine));
    else
        socket_message_add(message, SOL_SOCKET, SCM_TIMESTAMP, &coarse, sizeof(coarse));
}

/* As on Linux, the first request turns the stamping on, so what was read before it gets the request's time.
 */
long socket_timestamp_ioctl(struct caller *caller, struct socket *socket, unsigned request,
                            guest_address argument)
{
    bool coarse = request == SIOCGSTAMP_OLD || request == SIOCGSTAMP_NEW;
    if ((!coarse && request != SIOCGSTAMPNS_OLD && request != SIOCGSTAMPNS_NEW) ||
        (socket->family != AF_INET && socket->family != AF_INET6))
        return -ENOTTY;
    socket->stamps_arrivals = true;
    if (!socket->has_last_arrival)
        return -ENOENT;
    if (!socket->last_arrival)
        socket->last_arrival = clock_read(CLOCK_REALTIME);
    struct timespec time = time_to_timespec(socket->last_arrival);
    if (coarse)
        time.tv_nsec /= MICROSECOND;
    return guest_write(caller->memory, argument, &time, sizeof(time));
}
