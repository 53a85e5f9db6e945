#include "broker/egress/ech_probe.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "broker/egress/dial.h"
#include "broker/egress/ech_hello.h"
#include "broker/egress/meter.h"

#define MAX_PROBES 128
#define MAX_VERDICTS 1024
#define PROBE_TIMEOUT (15 * SECOND)
#define VERDICT_LIFETIME (600 * SECOND)

#define DECRYPTS "a TLS hello with ECH, for a server that would let it hide any host's name"
#define UNKNOWN "a TLS hello with ECH, for a server that did not show whether it decrypts that"

enum probe_stage {
    SENDING_DECOY,
    SENDING_UNDER_ALLOWED_NAME,
    SENDING_UNDER_PUBLIC_NAME,
};

struct ech_probe {
    struct contact contact;
    struct dial dial;
    struct loop_watch watch;
    struct timer timeout;
    enum probe_stage stage;
    struct ech_config config;
    struct ech_hello hello;
    struct buffer reply;
    struct list waiters, link;
};

struct verdict {
    struct ip_endpoint server;
    char name[EGRESS_NAME_BYTES];
    const char *fault;
    int64_t expiry;
};

static struct list probes = LIST_INIT(probes);
static struct buffer verdicts = {.limit = MAX_VERDICTS * sizeof(struct verdict)};

static bool is_about(const struct contact *contact, const struct ip_endpoint *server, const char *name)
{
    return ip_endpoint_equal(&contact->remote, server) && !strcmp(contact->requested, name);
}

bool ech_probe_recall(const struct contact *contact, const char **fault)
{
    buffer_for_each (verdict, &verdicts, const struct verdict) {
        if (is_about(contact, &verdict->server, verdict->name) && verdict->expiry > clock_now()) {
            *fault = verdict->fault;
            return true;
        }
    }
    return false;
}

static void remember(const struct contact *contact, const char *fault)
{
    struct verdict *place = NULL;
    buffer_for_each (verdict, &verdicts, struct verdict)
        place = !place || verdict->expiry < place->expiry ? verdict : place;
    if (!place || (place->expiry > clock_now() && verdicts.size < verdicts.limit))
        place = buffer_extend(&verdicts, sizeof(*place));
    if (!place)
        return;
    *place = (struct verdict){contact->remote, .fault = fault, .expiry = clock_now() + VERDICT_LIFETIME};
    memcpy(place->name, contact->requested, sizeof(place->name));
}

static void hang_up(struct ech_probe *probe)
{
    dial_cancel(&probe->dial);
    if (probe->watch.fd >= 0)
        loop_remove(&probe->watch);
    fd_close(&probe->watch.fd);
    gate_note_end(&probe->contact);
    probe->contact.sent = probe->contact.received = 0;
    ech_hello_free(&probe->hello);
    buffer_free(&probe->reply);
}

static void destroy(struct ech_probe *probe)
{
    hang_up(probe);
    loop_disarm(&probe->timeout);
    list_remove(&probe->link);
    memory_free(probe);
}

static void finish(struct ech_probe *probe, const char *fault)
{
    hang_up(probe);
    list_remove(&probe->link);
    for (struct ech_waiter *waiter; (waiter = list_first(&probe->waiters, struct ech_waiter, link));) {
        list_remove(&waiter->link);
        waiter->probe = NULL;
        waiter->done(waiter, fault);
    }
    destroy(probe);
}

static void conclude(struct ech_probe *probe, const char *fault)
{
    remember(&probe->contact, fault);
    finish(probe, fault);
}

static void advance(struct ech_probe *probe, enum probe_stage stage)
{
    hang_up(probe);
    probe->stage = stage;
    if (dial_start(&probe->dial, &probe->contact, NULL, &probe->watch))
        finish(probe, UNKNOWN);
}

static void judge(struct ech_probe *probe, enum ech_reply reply)
{
    bool declined = reply == ECH_ABSENT || reply == ECH_IGNORED || reply == ECH_ALERT;
    if (probe->stage == SENDING_DECOY && reply == ECH_IGNORED && probe->config.size)
        advance(probe, SENDING_UNDER_ALLOWED_NAME);
    else if (probe->stage == SENDING_UNDER_ALLOWED_NAME && declined)
        advance(probe, SENDING_UNDER_PUBLIC_NAME);
    else if (probe->stage == SENDING_UNDER_ALLOWED_NAME && reply == ECH_ACCEPTED)
        conclude(probe, DECRYPTS);
    else if (reply == (probe->stage == SENDING_DECOY ? ECH_ABSENT : ECH_ACCEPTED))
        conclude(probe, NULL);
    else
        finish(probe, UNKNOWN);
}

static bool send_hello(struct ech_probe *probe)
{
    AUTO_BUFFER struct buffer record = BUFFER_INIT(8 * KIB);
    const char *name = probe->contact.requested;
    ech_hello_write(&probe->hello,
                    probe->stage == SENDING_UNDER_PUBLIC_NAME ? probe->config.public_name : name, name,
                    probe->stage == SENDING_DECOY ? NULL : &probe->config, &record);
    probe->contact.sent = record.size;
    meter_take_datagram(record.size);
    return !record.failed &&
           send(probe->watch.fd, record.data, record.size, MSG_NOSIGNAL) == (ssize_t)record.size;
}

static enum ech_reply receive_reply(struct ech_probe *probe)
{
    struct ech_config offered;
    enum ech_reply reply = ECH_INCOMPLETE;
    while (reply == ECH_INCOMPLETE) {
        char bytes[4 * KIB];
        long size = errno_result(recv(probe->watch.fd, bytes, sizeof(bytes), 0));
        if (size <= 0)
            return size == -EAGAIN ? ECH_INCOMPLETE : ECH_UNREADABLE;
        probe->contact.received += (size_t)size;
        meter_take_datagram((size_t)size);
        buffer_append(&probe->reply, bytes, (size_t)size);
        reply =
            probe->reply.failed
                ? ECH_UNREADABLE
                : ech_reply_read(&probe->hello, READER_INIT(probe->reply.data, probe->reply.size), &offered);
    }
    if (reply == ECH_IGNORED && probe->stage == SENDING_DECOY)
        probe->config = offered;
    return reply;
}

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct ech_probe *probe = container_of(watch, struct ech_probe, watch);
    if (!probe->contact.open) {
        int error = dial_advance(&probe->dial, events);
        if (error == EINPROGRESS)
            return;
        gate_note_start(&probe->contact, error);
        if (error || !send_hello(probe))
            return finish(probe, UNKNOWN);
    }
    enum ech_reply reply = receive_reply(probe);
    if (reply != ECH_INCOMPLETE)
        judge(probe, reply);
}

static void expire(struct timer *timer)
{
    finish(container_of(timer, struct ech_probe, timeout), UNKNOWN);
}

/* Returns the probe that is under way, or a new one, or NULL. */
static struct ech_probe *find_probe(const struct contact *contact)
{
    size_t count = 0;
    list_for_each (probe, &probes, struct ech_probe, link) {
        if (is_about(contact, &probe->contact.remote, probe->contact.requested))
            return probe;
        count++;
    }
    struct ech_probe *probe = count < MAX_PROBES ? memory_alloc(sizeof(*probe)) : NULL;
    if (!probe)
        return NULL;
    *probe = (struct ech_probe){*contact, .watch = {-1, on_ready}, .timeout.expire = expire,
                                .reply = BUFFER_INIT(ECH_MAX_REPLY_BYTES)};
    probe->contact.open = false;
    list_init(&probe->waiters);
    list_append(&probes, &probe->link);
    loop_arm(&probe->timeout, clock_now() + PROBE_TIMEOUT);
    if (!dial_start(&probe->dial, &probe->contact, NULL, &probe->watch))
        return probe;
    destroy(probe);
    return NULL;
}

const char *ech_probe_await(struct ech_waiter *waiter, const struct contact *contact)
{
    waiter->probe = find_probe(contact);
    if (!waiter->probe)
        return UNKNOWN;
    list_append(&waiter->probe->waiters, &waiter->link);
    return NULL;
}

void ech_probe_cancel(struct ech_waiter *waiter)
{
    struct ech_probe *probe = waiter->probe;
    if (!probe)
        return;
    list_remove(&waiter->link);
    waiter->probe = NULL;
    if (list_empty(&probe->waiters))
        destroy(probe);
}
