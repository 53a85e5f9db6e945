#include "base/net/netlink.h"

#include <string.h>

size_t netlink_begin(struct buffer *out, struct nlmsghdr header, const void *body, size_t size)
{
    size_t start = out->size;
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, body, size);
    buffer_align(out, NLMSG_ALIGNTO);
    return start;
}

void netlink_end(struct buffer *out, size_t start)
{
    uint32_t length = (uint32_t)(out->size - start);
    if (!out->failed)
        memcpy(out->data + start, &length, sizeof(length));
}

void netlink_put(struct buffer *out, uint16_t type, const void *data, size_t size)
{
    struct nlattr header = {.nla_len = (uint16_t)(sizeof(header) + size), .nla_type = type};
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, data, size);
    buffer_align(out, NLA_ALIGNTO);
}

void netlink_put_u32(struct buffer *out, uint16_t type, uint32_t number)
{
    netlink_put(out, type, &number, sizeof(number));
}

void netlink_put_text(struct buffer *out, uint16_t type, const char *text)
{
    netlink_put(out, type, text, strlen(text) + 1);
}

size_t netlink_begin_nested(struct buffer *out, uint16_t type)
{
    size_t start = out->size;
    buffer_append(out, &(struct nlattr){.nla_type = type | NLA_F_NESTED}, sizeof(struct nlattr));
    return start;
}

void netlink_end_nested(struct buffer *out, size_t start)
{
    uint16_t length = (uint16_t)(out->size - start);
    if (!out->failed)
        memcpy(out->data + start, &length, sizeof(length));
}

/* Takes the rest of an item that has `length` bytes with its header, and the padding after it. */
static bool take_rest(struct reader *items, size_t header_size, size_t length, struct reader *out)
{
    if (length < header_size || length - header_size > items->size)
        return false;
    *out = reader_split(items, length - header_size);
    reader_take(items, MIN(NLMSG_ALIGN(length) - length, items->size));
    return true;
}

bool netlink_next(struct reader *messages, struct nlmsghdr *header, struct reader *body)
{
    return reader_copy(messages, header, sizeof(*header)) &&
           take_rest(messages, sizeof(*header), header->nlmsg_len, body);
}

bool netlink_next_attribute(struct reader *attributes, uint16_t *type, struct reader *value)
{
    struct nlattr header;
    if (!reader_copy(attributes, &header, sizeof(header)))
        return false;
    *type = header.nla_type & NLA_TYPE_MASK;
    return take_rest(attributes, sizeof(header), header.nla_len, value);
}

struct reader netlink_find(struct reader attributes, uint16_t type)
{
    struct reader value;
    for (uint16_t found; netlink_next_attribute(&attributes, &found, &value);)
        if (found == type)
            return value;
    return (struct reader){.failed = true};
}

uint32_t netlink_find_u32(struct reader attributes, uint16_t type)
{
    struct reader value = netlink_find(attributes, type);
    uint32_t number;
    reader_copy(&value, &number, sizeof(number));
    return number;
}

void netlink_find_text(struct reader attributes, uint16_t type, char *text, size_t size)
{
    struct reader value = netlink_find(attributes, type);
    memset(text, 0, size);
    reader_copy(&value, text, MIN(value.size, size - 1));
}
