/* NETLINK_SOCK_DIAG's answers about Unix sockets (Linux's net/unix/diag.c). */
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/sysmacros.h>

#include "sentry/net/netlink/netlink.h"
#include "sentry/net/unix/unix.h"

#define KERNEL_MINOR_BITS 20

static uint8_t state_of(const struct unix_socket *own)
{
    return own->socket.listening ? TCP_LISTEN : own->peer ? TCP_ESTABLISHED : TCP_CLOSE;
}

static void put_file(struct buffer *out, const struct inode *inode)
{
    dev_t device = inode->fs->device;
    struct unix_diag_vfs file = {(uint32_t)inode->number, major(device) << KERNEL_MINOR_BITS | minor(device)};
    netlink_put(out, UNIX_DIAG_VFS, &file, sizeof(file));
}

/* The inodes of the clients that wait to be accepted, as many as an attribute holds. */
static void put_pending(struct buffer *out, struct unix_socket *listener)
{
    AUTO_BUFFER struct buffer inodes = BUFFER_INIT(UINT16_MAX - NLA_HDRLEN);
    list_for_each (server, &listener->accept_queue, struct unix_socket, accept_link)
        buffer_append(&inodes, &(uint32_t){(uint32_t)socket_inode(&server->peer->socket)}, sizeof(uint32_t));
    netlink_put(out, UNIX_DIAG_ICONS, buffer_text(&inodes), inodes.size);
}

static void describe(const struct netlink_request *request, struct unix_socket *own, uint32_t show)
{
    struct buffer *out = request->replies;
    const struct socket *socket = &own->socket;
    size_t sent = own->peer ? own->peer->received.charged : 0;
    size_t unread =
        socket->type == SOCK_DGRAM ? datagram_queue_next_size(&own->received) : own->received.unread;
    struct unix_diag_rqlen queues = {(uint32_t)(socket->listening ? own->accept_count : unread),
                                     (uint32_t)(socket->listening ? own->backlog : sent)};
    struct unix_diag_msg info = {AF_UNIX, (uint8_t)socket->type, state_of(own),
                                 .udiag_ino = (uint32_t)socket_inode(socket)};
    diag_get_cookie(socket, info.udiag_cookie);

    size_t start = netlink_reply(request, SOCK_DIAG_BY_FAMILY, &info, sizeof(info));
    if (show & UDIAG_SHOW_NAME && unix_is_named(own))
        netlink_put(out, UNIX_DIAG_NAME, own->name.bytes + sizeof(sa_family_t),
                    own->name.size - sizeof(sa_family_t));
    if (show & UDIAG_SHOW_VFS && own->anchor)
        put_file(out, own->anchor->inode);
    if (show & UDIAG_SHOW_PEER && own->peer)
        netlink_put_u32(out, UNIX_DIAG_PEER, (uint32_t)socket_inode(&own->peer->socket));
    if (show & UDIAG_SHOW_ICONS && socket->listening)
        put_pending(out, own);
    if (show & UDIAG_SHOW_RQLEN)
        netlink_put(out, UNIX_DIAG_RQLEN, &queues, sizeof(queues));
    if (show & UDIAG_SHOW_MEMINFO)
        diag_put_memory(out, UNIX_DIAG_MEMINFO, socket, 0, sent);
    netlink_put(out, UNIX_DIAG_SHUTDOWN, &(uint8_t){(uint8_t)socket->shutdown}, sizeof(uint8_t));
    if (show & UDIAG_SHOW_UID)
        netlink_put_u32(out, UNIX_DIAG_UID, socket->owner);
    netlink_end(out, start);
}

int unix_diag_answer(struct netlink_request *request)
{
    struct unix_diag_req asked;
    if (!reader_copy(&request->body, &asked, sizeof(asked)) || (!request->dump && !asked.udiag_ino))
        return -EINVAL;
    list_for_each (socket, &socket_list, struct socket, link) {
        if (socket->family != AF_UNIX || !socket->file)
            continue;
        if (request->dump && asked.udiag_states & 1U << state_of(unix_from(socket))) {
            describe(request, unix_from(socket), asked.udiag_show);
        } else if (!request->dump && (uint32_t)socket_inode(socket) == asked.udiag_ino) {
            if (!diag_cookie_matches(socket, asked.udiag_cookie))
                return -ESTALE;
            describe(request, unix_from(socket), asked.udiag_show);
            return 0;
        }
    }
    return request->dump ? 0 : -ENOENT;
}
