/*
 * A listener's queues of established connections. With TCP_DEFER_ACCEPT a connection waits in a queue of its
 * own, and moves to the accept queue when its peer sends or closes, or when the time is up.
 */
#include "base/loop.h"
#include "sentry/net/inet/tcp_socket.h"

static void make_acceptable(struct tcp_socket *listener, struct tcp_socket *tcp)
{
    list_append(&listener->accept_queue, &tcp->queue_link);
    listener->accept_count++;
    socket_wake(&listener->inet.socket, EVENTS_READABLE);
}

void tcp_accept_end_deferral(struct tcp_socket *tcp)
{
    struct tcp_socket *listener = tcp->deferred_by;
    tcp->deferred_by = NULL;
    loop_disarm(&tcp->timer);
    list_remove(&tcp->queue_link);
    listener->deferred_count--;
    make_acceptable(listener, tcp);
}

static void expire_deferral(struct timer *timer)
{
    tcp_accept_end_deferral(container_of(timer, struct tcp_socket, timer));
}

/* Past the backlog nothing is deferred, as with Linux's SYN cookies, so idle peers cannot keep others out. */
void tcp_accept_enqueue(struct tcp_socket *listener, struct tcp_socket *tcp)
{
    if (!listener->settings.defer_accept || listener->deferred_count > listener->backlog)
        return make_acceptable(listener, tcp);
    tcp->deferred_by = listener;
    list_append(&listener->deferred, &tcp->queue_link);
    listener->deferred_count++;
    tcp->timer.expire = expire_deferral;
    loop_arm(&tcp->timer, clock_now() + listener->settings.defer_accept * SECOND);
}

struct tcp_socket *tcp_accept_dequeue(struct tcp_socket *listener)
{
    struct tcp_socket *first = list_first(&listener->accept_queue, struct tcp_socket, queue_link);
    if (first) {
        list_remove(&first->queue_link);
        listener->accept_count--;
    }
    return first;
}
