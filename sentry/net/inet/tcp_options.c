/* The options of SOL_TCP. */
#include "sentry/net/inet/tcp_socket.h"

#define CONGESTION_NAME_BYTES 16
#define DEFAULT_SEGMENT 536
#define MIN_SEGMENT 88
/* Linux's structure has grown past the C library's. Its later fields are left at zero. */
#define INFO_BYTES 232

static const char congestion_control[CONGESTION_NAME_BYTES] = "reno";

static int get_info(struct socket *socket, struct buffer *out)
{
    struct tcp_info info;
    tcp_socket_describe(tcp_from(socket), &info);
    buffer_append(out, &info, sizeof(info));
    buffer_extend(out, INFO_BYTES - sizeof(info));
    return 0;
}

static int get_max_segment(struct socket *socket, struct buffer *out)
{
    struct tcp_info info;
    const struct tcp_socket *tcp = tcp_from(socket);
    tcp_socket_describe(tcp, &info);
    int size = info.tcpi_snd_mss ? (int)info.tcpi_snd_mss : tcp->settings.max_segment;
    return option_put_number(out, size ? size : DEFAULT_SEGMENT);
}

static int set_max_segment(struct caller *caller, struct socket *socket, struct reader value)
{
    int size;
    if (option_take_number(value, &size) || (size && (size < MIN_SEGMENT || size > INT16_MAX)))
        return -EINVAL;
    tcp_from(socket)->settings.max_segment = size;
    return 0;
}

static int get_congestion(struct socket *socket, struct buffer *out)
{
    buffer_append(out, congestion_control, sizeof(congestion_control));
    return 0;
}

static int set_congestion(struct caller *caller, struct socket *socket, struct reader value)
{
    char name[CONGESTION_NAME_BYTES] = "";
    if (!value.size)
        return -EINVAL;
    reader_copy(&value, name, MIN(value.size, sizeof(name) - 1));
    return strcmp(name, congestion_control) ? -ENOENT : 0;
}

#define FLAG(name, field) OPTION_FLAG(SOL_TCP, name, struct tcp_socket, settings.field)
#define NUMBER(name, field, minimum, maximum) \
    OPTION_NUMBER(SOL_TCP, name, struct tcp_socket, settings.field, minimum, maximum)

const struct socket_option tcp_options[] = {
    {FLAG(TCP_NODELAY, no_delay)},
    {FLAG(TCP_CORK, cork)},
    {FLAG(TCP_QUICKACK, quick_ack)},
    {NUMBER(TCP_KEEPIDLE, keepalive_idle, 1, INT16_MAX)},
    {NUMBER(TCP_KEEPINTVL, keepalive_interval, 1, INT16_MAX)},
    {NUMBER(TCP_KEEPCNT, keepalive_count, 1, INT8_MAX)},
    {NUMBER(TCP_SYNCNT, syn_retries, 1, INT8_MAX)},
    {NUMBER(TCP_USER_TIMEOUT, user_timeout, 0, INT_MAX)},
    {NUMBER(TCP_DEFER_ACCEPT, defer_accept, INT_MIN, INT_MAX)},
    {NUMBER(TCP_FASTOPEN, fast_open, 0, INT_MAX)},
    {NUMBER(TCP_LINGER2, fin_timeout, INT_MIN, INT_MAX), .when_unset = -1},
    {NUMBER(TCP_WINDOW_CLAMP, window_clamp, 0, INT_MAX)},
    {NUMBER(TCP_NOTSENT_LOWAT, unsent_low_water, INT_MIN, INT_MAX), .when_unset = -1},
    {SOL_TCP, TCP_INFO, .get = get_info},
    {SOL_TCP, TCP_MAXSEG, .get = get_max_segment, .set = set_max_segment},
    {SOL_TCP, TCP_CONGESTION, .get = get_congestion, .set = set_congestion},
    {0},
};
