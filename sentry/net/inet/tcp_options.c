/* The options of SOL_TCP. */
#include "sentry/net/inet/tcp_socket.h"

#define CONGESTION_NAME_BYTES 16
#define DEFAULT_SEGMENT 536
#define MIN_SEGMENT 88
#define MAX_FIN_TIMEOUT 120
#define MAX_RETRANSMISSIONS 255

/* Linux's `struct tcp_info`, which has grown past the C library's. What the sentry does not measure is zero.
 */
struct whole_info {
    struct tcp_info start;
    uint64_t pacing_rate, max_pacing_rate, bytes_acknowledged, bytes_received;
    uint32_t segments_out, segments_in, unsent_bytes, min_rtt, data_segments_in, data_segments_out;
    uint64_t delivery_rate, busy_time, window_limited_time, buffer_limited_time;
    uint32_t delivered, delivered_congested;
    uint64_t bytes_sent, bytes_retransmitted;
    uint32_t duplicate_sacks, reorderings, out_of_order_segments, send_window;
};

static const char congestion_control[CONGESTION_NAME_BYTES] = "reno";

void tcp_socket_put_info(const struct tcp_socket *tcp, struct buffer *out)
{
    const struct tcp_statistics *statistics = &tcp->statistics;
    struct whole_info info = {
        .max_pacing_rate = UINT64_MAX,
        .bytes_received = statistics->bytes_read + tcp_socket_status(tcp).unread,
        .segments_out = statistics->segments_out,
        .segments_in = statistics->segments_in,
        .data_segments_out = statistics->data_segments_out,
        .data_segments_in = statistics->data_segments_in,
    };
    uint64_t queued = tcp_socket_describe(tcp, &info.start);
    queued = MIN(queued, statistics->bytes_written);
    uint64_t in_flight = MIN(queued, (uint64_t)info.start.tcpi_unacked * info.start.tcpi_snd_mss);
    info.bytes_acknowledged = statistics->bytes_written - queued;
    info.bytes_sent = info.bytes_acknowledged + in_flight;
    info.unsent_bytes = (uint32_t)(queued - in_flight);
    buffer_append(out, &info, sizeof(info));
}

static int get_info(struct socket *socket, struct buffer *out)
{
    tcp_socket_put_info(tcp_from(socket), out);
    return 0;
}

/* Sets TCP_NODELAY or TCP_CORK. Each time that it is set to `pushing`, what is held back goes out. */
static int set_holding(struct tcp_socket *tcp, struct reader value, int *field, bool pushing)
{
    int on, err = option_take_number(value, &on);
    if (err)
        return err;
    *field = !!on;
    if (*field == pushing && tcp->transport && tcp->transport->push)
        tcp->transport->push(tcp);
    return 0;
}

static int set_no_delay(struct caller *caller, struct socket *socket, struct reader value)
{
    return set_holding(tcp_from(socket), value, &tcp_from(socket)->settings.no_delay, true);
}

static int set_cork(struct caller *caller, struct socket *socket, struct reader value)
{
    return set_holding(tcp_from(socket), value, &tcp_from(socket)->settings.cork, false);
}

static int set_quick_ack(struct caller *caller, struct socket *socket, struct reader value)
{
    struct tcp_socket *tcp = tcp_from(socket);
    int on, err = option_take_number(value, &on);
    if (err)
        return err;
    tcp->settings.quick_ack = !!on;
    if (tcp->transport && tcp->transport->apply_quick_ack)
        tcp->transport->apply_quick_ack(tcp);
    return 0;
}

int64_t tcp_backoff_time(int timeouts)
{
    int64_t total = 0;
    for (int64_t each = TCP_INITIAL_RTO; timeouts > 0; timeouts--, each = MIN(2 * each, TCP_MAX_RTO))
        total += each;
    return total;
}

/* Linux counts the time in retransmissions of the SYN-ACK, and so rounds it up. */
static int set_defer_accept(struct caller *caller, struct socket *socket, struct reader value)
{
    int seconds, timeouts = 0, err = option_take_number(value, &seconds);
    if (err)
        return err;
    while (timeouts < MAX_RETRANSMISSIONS && tcp_backoff_time(timeouts) < seconds * SECOND)
        timeouts++;
    tcp_from(socket)->settings.defer_accept = (int)(tcp_backoff_time(timeouts) / SECOND);
    return 0;
}

static int set_fin_timeout(struct caller *caller, struct socket *socket, struct reader value)
{
    int seconds, err = option_take_number(value, &seconds);
    if (!err)
        tcp_from(socket)->settings.fin_timeout = seconds < 0 ? -1 : MIN(seconds, MAX_FIN_TIMEOUT) ?: TCP_DEFAULT_FIN_TIMEOUT;
    return err;
}

static int get_window_clamp(struct socket *socket, struct buffer *out)
{
    const struct tcp_socket *tcp = tcp_from(socket);
    return option_put_number(out, tcp->settings.window_clamp
                                      ?: tcp->transport ? socket->settings.receive_buffer
                                                        : 0);
}

static int set_window_clamp(struct caller *caller, struct socket *socket, struct reader value)
{
    struct tcp_socket *tcp = tcp_from(socket);
    int bytes;
    if (option_take_number(value, &bytes) || (!bytes && (tcp->transport || socket->listening)))
        return -EINVAL;
    tcp->settings.window_clamp = bytes ? MAX(bytes, SOCKET_MIN_RECEIVE_BUFFER / 2) : 0;
    return 0;
}

/* Linux's answer where net.ipv4.tcp_fastopen is 0. */
static int refuse_fast_open(struct caller *caller, struct socket *socket, struct reader value)
{
    return -EOPNOTSUPP;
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
    {FLAG(TCP_NODELAY, no_delay), .set = set_no_delay},
    {FLAG(TCP_CORK, cork), .set = set_cork},
    {FLAG(TCP_QUICKACK, quick_ack), .set = set_quick_ack},
    {NUMBER(TCP_INQ, report_unread, 0, 1)},
    {NUMBER(TCP_KEEPIDLE, keepalive_idle, 1, INT16_MAX)},
    {NUMBER(TCP_KEEPINTVL, keepalive_interval, 1, INT16_MAX)},
    {NUMBER(TCP_KEEPCNT, keepalive_count, 1, INT8_MAX)},
    {NUMBER(TCP_SYNCNT, syn_retries, 1, INT8_MAX)},
    {NUMBER(TCP_USER_TIMEOUT, user_timeout, 0, INT_MAX)},
    {FLAG(TCP_DEFER_ACCEPT, defer_accept), .set = set_defer_accept},
    {NUMBER(TCP_FASTOPEN, fast_open, 0, INT_MAX)},
    {FLAG(TCP_LINGER2, fin_timeout), .set = set_fin_timeout},
    {SOL_TCP, TCP_WINDOW_CLAMP, .get = get_window_clamp, .set = set_window_clamp},
    {SOL_TCP, TCP_FASTOPEN_CONNECT, .set = refuse_fast_open},
    {NUMBER(TCP_NOTSENT_LOWAT, unsent_low_water, INT_MIN, INT_MAX), .when_unset = -1},
    {SOL_TCP, TCP_INFO, .get = get_info},
    {SOL_TCP, TCP_MAXSEG, .get = get_max_segment, .set = set_max_segment},
    {SOL_TCP, TCP_CONGESTION, .get = get_congestion, .set = set_congestion},
    {0},
};
