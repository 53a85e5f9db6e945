#include "broker/net/netlink.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"

int host_netlink_open(int protocol)
{
    return (int)errno_result(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol));
}

int host_netlink_exchange(int socket, const struct buffer *messages, netlink_visitor *visit, void *context)
{
    static char bytes[32 * KIB];
    if (messages->failed)
        return -ENOMEM;
    if (send(socket, messages->data, messages->size, 0) < 0)
        return -errno;
    for (;;) {
        ssize_t size = recv(socket, bytes, sizeof(bytes), 0);
        if (size < 0)
            return -errno;
        struct reader replies = READER_INIT(bytes, (size_t)size), body;
        for (struct nlmsghdr header; netlink_next(&replies, &header, &body);) {
            int result;
            if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR)
                return reader_copy(&body, &result, sizeof(result)) ? result : -EPROTO;
            if (visit)
                visit(body, context);
        }
    }
}

int host_netlink_dump(int protocol, uint16_t type, struct iovec question, netlink_visitor *visit,
                      void *context)
{
    AUTO_BUFFER struct buffer request = BUFFER_INIT(KIB);
    struct nlmsghdr header = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    netlink_end(&request, netlink_begin(&request, header, question.iov_base, question.iov_len));
    AUTO_CLOSE int socket = host_netlink_open(protocol);
    return socket < 0 ? socket : host_netlink_exchange(socket, &request, visit, context);
}
