/* The SACK scoreboard: the state of each flight, and time-based loss detection (RACK, RFC 8985). */
#include "base/memory.h"
#include "sentry/net/tcpip/tcp.h"

/*
 * Tiny writes or tiny SACK blocks must not make the records outweigh the data. Splits may go up to twice this
 * limit.
 */
static size_t flight_limit(const struct tcpip_connection *connection)
{
    return 64 + connection->send.ring.capacity / 1024;
}

bool scoreboard_add(struct tcpip_connection *connection, struct range range, int64_t now)
{
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    struct flight *flight =
        scoreboard->flights.count < flight_limit(connection) ? memory_alloc_raw(sizeof(*flight)) : NULL;
    if (!flight)
        return false;
    *flight = (struct flight){.range = range, .sent_at = now, .order = ++scoreboard->transmissions};
    pool_add(&scoreboard->flights, &flight->link);
    scoreboard->bytes[FLIGHT_OUTSTANDING] += range_size(range);
    return true;
}

struct flight *scoreboard_split(struct tcpip_connection *connection, struct flight *flight, int64_t position)
{
    struct pool *flights = &connection->scoreboard.flights;
    struct flight *rest =
        flights->count < 2 * flight_limit(connection) ? memory_copy(flight, sizeof(*flight)) : NULL;
    if (!rest)
        return NULL;
    flight->range.end = rest->range.start = position;
    list_prepend(&flight->link, &rest->link);
    flights->count++;
    return rest;
}

void scoreboard_mark(struct tcp_scoreboard *scoreboard, struct flight *flight, enum flight_state state)
{
    scoreboard->bytes[flight->state] -= range_size(flight->range);
    scoreboard->bytes[state] += range_size(flight->range);
    flight->state = state;
}

void scoreboard_resend(struct tcp_scoreboard *scoreboard, struct flight *flight, int64_t now)
{
    scoreboard_mark(scoreboard, flight, FLIGHT_OUTSTANDING);
    flight->sent_at = now;
    flight->order = ++scoreboard->transmissions;
    flight->retransmitted = true;
}

static void flight_free(struct tcp_scoreboard *scoreboard, struct flight *flight)
{
    scoreboard->bytes[flight->state] -= range_size(flight->range);
    pool_remove(&scoreboard->flights, &flight->link);
    memory_free(flight);
}

void scoreboard_clear(struct tcp_scoreboard *scoreboard)
{
    list_for_each_safe (flight, &scoreboard->flights.members, struct flight, link)
        flight_free(scoreboard, flight);
}

/* Whether the flight's bytes before `end` went out after all that is known to have arrived. */
static bool is_newest(const struct tcp_scoreboard *scoreboard, const struct flight *flight, int64_t end)
{
    return flight->order > scoreboard->newest_order ||
           (flight->order == scoreboard->newest_order && end > scoreboard->newest_end);
}

/* Records that the flight has been delivered up to `end`. */
static void note_delivery(struct tcpip_connection *connection, const struct flight *flight, int64_t end,
                          struct tcp_delivery *delivery)
{
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    int64_t rtt = MAX(delivery->now - flight->sent_at, 1);
    delivery->bytes += end - flight->range.start;
    if (flight->order >= delivery->order) {
        delivery->order = flight->order;
        delivery->rtt = flight->retransmitted ? 0 : rtt;
    }
    if (end < scoreboard->highest_delivered && !flight->retransmitted)
        scoreboard->reordering = true;
    scoreboard->highest_delivered = MAX(scoreboard->highest_delivered, end);
    /* An answer that comes too soon after a retransmission is the answer to the original. */
    bool doubtful = flight->retransmitted && rtt < connection->recovery.min_rtt / 2;
    if (!doubtful && is_newest(scoreboard, flight, end)) {
        scoreboard->newest_order = flight->order;
        scoreboard->newest_end = end;
        scoreboard->newest_rtt = rtt;
    }
}

void scoreboard_acknowledge(struct tcpip_connection *connection, int64_t upto, struct tcp_delivery *delivery)
{
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    list_for_each_safe (flight, &scoreboard->flights.members, struct flight, link) {
        if (flight->range.start >= upto)
            return;
        if (flight->state != FLIGHT_SACKED)
            note_delivery(connection, flight, MIN(flight->range.end, upto), delivery);
        if (flight->range.end <= upto) {
            flight_free(scoreboard, flight);
        } else {
            scoreboard->bytes[flight->state] -= upto - flight->range.start;
            flight->range.start = upto;
        }
    }
}

void scoreboard_sack(struct tcpip_connection *connection, struct range block, struct tcp_delivery *delivery)
{
    list_for_each (flight, &connection->scoreboard.flights.members, struct flight, link) {
        if (flight->range.start >= block.end)
            return;
        if (flight->range.end <= block.start || flight->state == FLIGHT_SACKED)
            continue;
        if (flight->range.start < block.start) {
            scoreboard_split(connection, flight, block.start); /* the loop meets the second part next */
        } else if (flight->range.end <= block.end || scoreboard_split(connection, flight, block.end)) {
            note_delivery(connection, flight, flight->range.end, delivery);
            scoreboard_mark(&connection->scoreboard, flight, FLIGHT_SACKED);
        }
    }
}

int64_t scoreboard_find_losses(struct tcp_scoreboard *scoreboard, int64_t slack, int64_t now)
{
    int64_t again = TIME_NEVER;
    list_for_each (flight, &scoreboard->flights.members, struct flight, link) {
        if (flight->state != FLIGHT_OUTSTANDING)
            continue;
        if (is_newest(scoreboard, flight, flight->range.end)) {
            if (!flight->retransmitted)
                break; /* all that follows was sent later still */
            continue;
        }
        int64_t overdue_at = flight->sent_at + scoreboard->newest_rtt + slack;
        if (now >= overdue_at || !slack)
            scoreboard_mark(scoreboard, flight, FLIGHT_LOST);
        else
            again = MIN(again, overdue_at);
    }
    return again;
}
