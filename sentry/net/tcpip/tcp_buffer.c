/*
 * The memory limit of TCP buffers, like Linux's tcp_mem. Once the rings together pass it, none grows beyond a
 * small size, which keeps every connection moving.
 */
#include "sentry/net/tcpip/tcp.h"

#define PRESSURE_LIMIT (64 * MIB)
#define ASSURED_BYTES (16 * KIB)

static bool under_pressure(const struct tcpip *stack)
{
    return stack->buffer_bytes >= PRESSURE_LIMIT;
}

size_t tcp_buffer_limit(const struct tcpip *stack, const struct ring *ring, size_t configured)
{
    return under_pressure(stack) ? MIN(configured, MAX(ring->capacity, ASSURED_BYTES)) : configured;
}

int tcp_buffer_reserve(struct tcpip *stack, struct ring *ring, size_t extra)
{
    size_t before = ring->capacity;
    int err = ring_reserve(ring, extra);
    stack->buffer_bytes += ring->capacity - before;
    return err;
}

void tcp_buffer_drop(struct tcpip *stack, struct ring *ring, size_t size)
{
    ring_drop(ring, size);
    if (!ring->size && under_pressure(stack))
        tcp_buffer_free(stack, ring);
}

void tcp_buffer_free(struct tcpip *stack, struct ring *ring)
{
    stack->buffer_bytes -= ring->capacity;
    ring_free(ring);
}
