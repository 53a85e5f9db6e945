#include "sentry/net/socket/filter.h"

#include "base/bpf.h"
#include "base/map.h"
#include "base/memory.h"
#include "sentry/net/socket/options.h"

#define ANCILLARY_OFFSET ((uint32_t)SKF_AD_OFF)
#define NETWORK_OFFSET ((uint32_t)SKF_NET_OFF)

static bool load_ancillary(const struct filter_packet *packet, uint32_t field, uint32_t *out)
{
    *out = 0;
    switch (field) {
    case SKF_AD_PROTOCOL:
        *out = packet->ethernet_type;
        return true;
    case SKF_AD_PKTTYPE:
        *out = packet->type;
        return true;
    case SKF_AD_IFINDEX:
        *out = packet->interface;
        return packet->interface;
    case SKF_AD_HATYPE:
        *out = packet->hardware_type;
        return packet->interface;
    case SKF_AD_MARK:
        *out = packet->mark;
        return true;
    case SKF_AD_RANDOM: {
        /* The hash is keyed, so the sequence cannot be guessed. */
        static uint64_t draws;
        *out = (uint32_t)hash_bytes(++draws, "filter", 6);
        return true;
    }
    default:
        /* The sentry has one processor and one queue, computes no flow hash and sees no VLAN tag. */
        return field == SKF_AD_CPU || field == SKF_AD_QUEUE || field == SKF_AD_RXHASH ||
               field == SKF_AD_VLAN_TAG || field == SKF_AD_VLAN_TAG_PRESENT || field == SKF_AD_VLAN_TPID;
    }
}

static bool load_byte(const struct filter_packet *packet, uint64_t offset, uint8_t *out)
{
    const struct iovec *part = packet->parts, *end = part + ARRAY_SIZE(packet->parts);
    if (offset >= NETWORK_OFFSET) {
        offset -= NETWORK_OFFSET;
        if (offset < packet->network_header.iov_len)
            part = &packet->network_header;
        else
            offset -= packet->network_header.iov_len;
    }
    while (offset >= part->iov_len) {
        offset -= part->iov_len;
        if (++part == end)
            return false;
    }
    *out = ((const uint8_t *)part->iov_base)[offset];
    return true;
}

static bool load(const struct bpf_input *input, uint32_t offset, size_t size, uint32_t *out)
{
    if (offset >= ANCILLARY_OFFSET)
        return load_ancillary(input->context, offset - ANCILLARY_OFFSET, out);
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte;
        if (!load_byte(input->context, (uint64_t)offset + i, &byte))
            return false;
        value = value << 8 | byte;
    }
    *out = value;
    return true;
}

uint32_t socket_filter_run(const struct socket_filter *filter, const struct filter_packet *packet)
{
    struct bpf_input input = {.load = load, .context = packet};
    for (size_t i = 0; i < ARRAY_SIZE(packet->parts); i++)
        input.length += (uint32_t)packet->parts[i].iov_len;
    return bpf_interpret(filter->code, filter->count, &input);
}

struct socket_filter *socket_filter_retain(struct socket_filter *filter)
{
    if (filter)
        filter->references++;
    return filter;
}

void socket_filter_release(struct socket_filter *filter)
{
    if (filter && !--filter->references)
        memory_free(filter);
}

/* The ancillary loads that work on the registers (SKF_AD_NLATTR and its kin) count as unknown. */
static bool has_known_loads(const struct socket_filter *filter)
{
    const struct filter_packet sample = {.interface = 1};
    for (size_t i = 0; i < filter->count; i++) {
        struct sock_filter each = filter->code[i];
        uint32_t value;
        if (BPF_CLASS(each.code) == BPF_LD && BPF_MODE(each.code) == BPF_ABS && each.k >= ANCILLARY_OFFSET &&
            !load_ancillary(&sample, each.k - ANCILLARY_OFFSET, &value))
            return false;
    }
    return true;
}

int socket_filter_get(struct socket *socket, struct buffer *out)
{
    if (socket->filter)
        buffer_append(out, socket->filter->code, socket->filter->count * sizeof(struct sock_filter));
    return 0;
}

int socket_filter_attach(struct caller *caller, struct socket *socket, struct reader value)
{
    struct {
        uint16_t count;
        guest_address code;
    } program;
    if (value.size != sizeof(program))
        return -EINVAL;
    reader_copy(&value, &program, sizeof(program));
    if (socket->settings.filter_locked)
        return -EPERM;
    if (!program.code || !program.count || program.count > BPF_MAXINSNS)
        return -EINVAL;

    size_t size = program.count * sizeof(struct sock_filter);
    struct socket_filter *filter = memory_alloc(sizeof(*filter) + size);
    if (!filter)
        return -ENOMEM;
    filter->references = 1;
    filter->count = program.count;
    int err = guest_read(caller->memory, program.code, filter->code, size);
    if (!err && (!bpf_is_valid(filter->code, filter->count) || !has_known_loads(filter)))
        err = -EINVAL;
    socket_filter_release(err ? filter : socket->filter);
    if (!err)
        socket->filter = filter;
    return err;
}

int socket_filter_detach(struct caller *caller, struct socket *socket, struct reader value)
{
    if (value.size < sizeof(int))
        return -EINVAL;
    if (socket->settings.filter_locked)
        return -EPERM;
    if (!socket->filter)
        return -ENOENT;
    socket_filter_release(socket->filter);
    socket->filter = NULL;
    return 0;
}

int socket_filter_lock(struct caller *caller, struct socket *socket, struct reader value)
{
    int lock, err = option_take_number(value, &lock);
    if (err)
        return err;
    if (socket->settings.filter_locked && !lock)
        return -EPERM;
    socket->settings.filter_locked = !!lock;
    return 0;
}
