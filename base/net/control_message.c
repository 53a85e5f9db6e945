#include "base/net/control_message.h"

#include <errno.h>
#include <sys/socket.h>

bool control_append(struct buffer *out, int level, int type, const void *data, size_t size)
{
    size_t room = out->limit - out->size;
    if (room < CMSG_LEN(0))
        return false;
    struct cmsghdr header = {.cmsg_len = MIN(CMSG_LEN(size), room), .cmsg_level = level, .cmsg_type = type};
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, data, header.cmsg_len - sizeof(header));
    buffer_extend(out, MIN(CMSG_SPACE(size), room) - header.cmsg_len);
    return room >= CMSG_LEN(size) && !out->failed;
}

int control_next(struct reader *control, struct control_item *out)
{
    struct cmsghdr header;
    if (control->size < sizeof(header))
        return 0;
    reader_copy(control, &header, sizeof(header));
    if (header.cmsg_len < sizeof(header) || header.cmsg_len - sizeof(header) > control->size)
        return -EINVAL;
    *out = (struct control_item){header.cmsg_level, header.cmsg_type,
                                 reader_split(control, header.cmsg_len - sizeof(header))};
    reader_take(control, MIN(CMSG_ALIGN(header.cmsg_len) - header.cmsg_len, control->size));
    return 1;
}
