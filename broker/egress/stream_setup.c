/* How a stream gets its connection to the server. */
#include <errno.h>

#include "base/fd.h"
#include "base/net/endpoint.h"
#include "broker/egress/stream.h"
#include "broker/egress/virtual_interface.h"

/* The guest's socket has an address of its peer's version, whichever the proxy has. */
static struct ip_endpoint find_local_endpoint(const struct stream *stream)
{
    const struct ip_address *remote = &stream->contact.remote.address;
    struct ip_endpoint local = flow_local_endpoint(stream->flow.outer.fd);
    if (stream->contact.tunnelled && (ip_address_is_loopback(&local.address) ||
                                      ip_address_family(&local.address) != ip_address_family(remote)))
        local.address = virtual_interface_address(remote);
    return local;
}

int stream_connect(const struct network_request *request, struct network_reply *reply)
{
    struct contact contact = {.actor = request->actor, .protocol = AUDIT_TCP, .remote = request->remote};
    int err = gate_admit(&contact);
    if (err)
        return err;
    struct stream *stream = NULL;
    AUTO_CLOSE int end = stream_create(&contact, reply, &stream);
    err = end < 0 ? end : dial_start(&stream->dial, &stream->contact, request, &stream->flow.outer);
    if (err) {
        if (end >= 0)
            stream_destroy(stream);
        gate_note_start(&contact, -err);
        return err;
    }
    stream->connecting = true;
    reply->local = find_local_endpoint(stream);
    return fd_take(&end);
}

int stream_adopt(int fd, const struct contact *contact, struct network_reply *reply)
{
    struct stream *stream;
    AUTO_CLOSE int end = stream_create(contact, reply, &stream);
    if (end < 0) {
        fd_close(&fd);
        return end;
    }
    if (flow_attach(&stream->flow, fd, STREAM_EVENTS)) {
        stream_destroy(stream);
        return -ENOBUFS;
    }
    reply->local = find_local_endpoint(stream);
    gate_note_start(&stream->contact, 0);
    return fd_take(&end);
}

void stream_continue_connecting(struct stream *stream, uint32_t events)
{
    int error = dial_advance(&stream->dial, events);
    if (error == EINPROGRESS)
        return;
    bool again = stream->contact.open, connected = host_socket_was_connected(error);
    stream->connecting = false;
    if (again)
        host_socket_set(stream->flow.outer.fd, (struct host_option){SOL_TCP, TCP_NODELAY, 1});
    else
        gate_note_start(&stream->contact, connected ? 0 : error);
    if (connected && !again)
        flow_signal(&stream->flow);
    if (!connected)
        stream_fail(stream, again ? ECONNRESET : error);
    else if (error)
        stream_fail_sending(stream, error);
    stream_pump(stream);
}

void stream_stop_connecting(struct stream *stream)
{
    if (stream->connecting && !stream->contact.open)
        gate_note_start(&stream->contact, ECANCELED);
    dial_cancel(&stream->dial);
    ech_probe_cancel(&stream->ech);
    stream->connecting = false;
}

static void on_ech_verdict(struct ech_waiter *waiter, const char *fault)
{
    struct stream *stream = container_of(waiter, struct stream, ech);
    if (gate_admit_finding(&stream->contact, &FINDING_FAULT(fault)) &&
        !dial_start(&stream->dial, &stream->contact, NULL, &stream->flow.outer))
        return;
    stream_fail(stream, ECONNRESET);
    stream_pump(stream);
}

/*
 * A server that shakes hands with one client at a time would not answer the probe while it waits for this
 * hello. So the connection, on which nothing has been sent, is closed, and made anew after the verdict.
 */
const char *stream_check_ech(struct stream *stream)
{
    const struct contact *contact = &stream->contact;
    if (stream->began_with_ech && !contact->requested_others)
        return NULL;
    if (stream->judged || contact->sent || contact->received)
        return "a TLS hello with ECH that does not begin its connection";
    stream->began_with_ech = true;
    const char *fault;
    if (ech_probe_recall(contact, &fault))
        return fault;
    flow_detach(&stream->flow);
    stream->connecting = true;
    stream->ech.done = on_ech_verdict;
    return ech_probe_await(&stream->ech, contact);
}
