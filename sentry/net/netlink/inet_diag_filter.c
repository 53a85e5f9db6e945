#include "sentry/net/netlink/inet_diag_filter.h"

#include <linux/inet_diag.h>

#include "base/net/endpoint.h"

#define STEP_BYTES sizeof(struct inet_diag_bc_op)

/* A port is the `no` of a second operation. */
static uint16_t take_port(struct reader *operands)
{
    struct inet_diag_bc_op holder;
    reader_copy(operands, &holder, sizeof(holder));
    return holder.no;
}

static int test_endpoint(struct reader *operands, int family, const struct ip_endpoint *endpoint)
{
    struct inet_diag_hostcond condition;
    reader_copy(operands, &condition, sizeof(condition));
    size_t size = condition.family == AF_INET    ? 4
                  : condition.family == AF_INET6 ? sizeof(struct ip_address)
                                                 : 0;
    const void *bytes = reader_take(operands, size);
    if (!bytes || (!size && condition.family != AF_UNSPEC) || condition.prefix_len > 8 * size)
        return -EINVAL;
    if (condition.port != -1 && condition.port != endpoint->port)
        return false;
    if (!size)
        return true;
    /* An IPv4 condition also applies to an IPv6 socket with a mapped address. */
    if (condition.family == AF_INET ? !ip_address_is_v4(&endpoint->address) : family != AF_INET6)
        return false;
    struct ip_address wanted = ip_address_from(condition.family, bytes);
    return ip_address_starts_alike(&wanted, &endpoint->address,
                                   (unsigned)(8 * (sizeof(wanted) - size)) + condition.prefix_len);
}

/* Returns true, false or -errno. Operands that are missing leave `operands` failed. */
static int test(uint8_t code, struct reader *operands, const struct inet_socket *inet)
{
    int device;
    switch (code) {
    case INET_DIAG_BC_NOP:
        return true;
    case INET_DIAG_BC_JMP:
        return false;
    case INET_DIAG_BC_S_EQ:
        return inet->local.port == take_port(operands);
    case INET_DIAG_BC_S_GE:
        return inet->local.port >= take_port(operands);
    case INET_DIAG_BC_S_LE:
        return inet->local.port <= take_port(operands);
    case INET_DIAG_BC_D_EQ:
        return inet->remote.port == take_port(operands);
    case INET_DIAG_BC_D_GE:
        return inet->remote.port >= take_port(operands);
    case INET_DIAG_BC_D_LE:
        return inet->remote.port <= take_port(operands);
    case INET_DIAG_BC_AUTO:
        return !inet->port_chosen;
    case INET_DIAG_BC_S_COND:
        return test_endpoint(operands, inet->socket.family, &inet->local);
    case INET_DIAG_BC_D_COND:
        return test_endpoint(operands, inet->socket.family, &inet->remote);
    case INET_DIAG_BC_DEV_COND:
        reader_copy(operands, &device, sizeof(device));
        return inet->socket.settings.device == device;
    case INET_DIAG_BC_MARK_COND:
        return -EPERM;
    default:
        return -EINVAL;
    }
}

/* A jump passes the operands, and may overshoot the end by one step, which rejects the socket. */
static bool is_valid_jump(size_t distance, size_t operation_bytes, size_t left)
{
    return distance >= operation_bytes && distance <= left + STEP_BYTES && distance % STEP_BYTES == 0;
}

int inet_diag_filter_check(struct reader program)
{
    static const struct inet_socket blank;
    while (program.size) {
        struct reader operands = program;
        struct inet_diag_bc_op operation;
        reader_copy(&operands, &operation, sizeof(operation));
        int result = test(operation.code, &operands, &blank);
        if (result < 0)
            return result;
        size_t size = program.size - operands.size;
        if (operands.failed || !is_valid_jump(operation.yes, size, program.size) ||
            (operation.code != INET_DIAG_BC_NOP && !is_valid_jump(operation.no, size, program.size)) ||
            !reader_take(&program, operation.yes))
            return -EINVAL;
    }
    return 0;
}

bool inet_diag_filter_selects(struct reader program, const struct inet_socket *inet)
{
    while (program.size) {
        struct reader operands = program;
        struct inet_diag_bc_op operation;
        reader_copy(&operands, &operation, sizeof(operation));
        /* A `no` may lead into operands, which the check has not read as an operation. */
        size_t distance = test(operation.code, &operands, inet) > 0 ? operation.yes : operation.no;
        if (!distance || !reader_take(&program, distance))
            return false;
    }
    return true;
}
