/* The names of Unix sockets: paths, and abstract names, of which each socket type has its own namespace. */
#include <stdio.h>
#include <string.h>

#include "sentry/net/unix/unix.h"
#include "sentry/vfs/open.h"
#include "sentry/vfs/permission.h"
#include "sentry/vfs/tree.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)
#define AUTOMATIC_NAMES 0x100000

static struct map abstract_names;

bool unix_is_named(const struct unix_socket *own)
{
    return own->name.size > PATH_OFFSET;
}

static bool is_valid(const struct socket_address *address)
{
    return address->size > PATH_OFFSET && address->size <= sizeof(struct sockaddr_un) &&
           address->family == AF_UNIX;
}

/* The address is longer than any valid name, so even one that fills `sun_path` ends in a NUL. */
static const char *path_text(const struct socket_address *address)
{
    return address->bytes + PATH_OFFSET;
}

static uint64_t hash_name(const struct socket_address *address, int type)
{
    return hash_bytes((uint64_t)type, address->bytes, address->size);
}

static struct unix_socket *find_abstract(const struct socket_address *address, int type)
{
    map_for_each_match (found, &abstract_names, hash_name(address, type), struct unix_socket, abstract_node)
        if (found->socket.type == type && found->name.size == address->size &&
            !memcmp(found->name.bytes, address->bytes, address->size))
            return found;
    return NULL;
}

static int bind_abstract(struct unix_socket *own, const struct socket_address *address)
{
    if (find_abstract(address, own->socket.type))
        return -EADDRINUSE;
    own->name = *address;
    own->owns_abstract_name = true;
    map_insert(&abstract_names, &own->abstract_node, hash_name(address, own->socket.type));
    return 0;
}

static int bind_automatically(struct unix_socket *own)
{
    static unsigned next;
    struct socket_address address = {.size = PATH_OFFSET + 6, .local.sun_family = AF_UNIX};
    for (int tries = 0; tries < AUTOMATIC_NAMES; tries++) {
        snprintf(address.local.sun_path + 1, 6, "%05x", next++ % AUTOMATIC_NAMES);
        if (!bind_abstract(own, &address))
            return 0;
    }
    return -ENOSPC;
}

int unix_bind_if_needed(struct unix_socket *own)
{
    return own->socket.settings.pass_credentials && !unix_is_named(own) ? bind_automatically(own) : 0;
}

static int bind_path(struct caller *caller, struct unix_socket *own, const struct socket_address *address)
{
    struct location location = {.text = path_text(address)};
    struct unix_binder binder = {{unix_export_bind}, own};
    struct inode_spec spec = {.mode = own->socket.file->inode->mode, .binder = &binder.binder};
    AUTO_PATH struct path path = {0};
    int err = vfs_make(caller, &location, spec, &path);
    if (!err)
        err = vfs_open_path(caller, &path, O_PATH, &own->anchor);
    if (err) {
        unix_export_close(own);
        return err == -EEXIST ? -EADDRINUSE : err;
    }
    inode_attach(own->anchor->inode, &own->attachment, ATTACHED_SOCKET);
    size_t length = strlen(location.text);
    memcpy(own->name.bytes + PATH_OFFSET, location.text, length);
    own->name.size = (socklen_t)(PATH_OFFSET + length + 1);
    return 0;
}

int unix_bind(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct unix_socket *own = unix_from(socket);
    if (address->size == PATH_OFFSET && address->family == AF_UNIX)
        return unix_is_named(own) ? 0 : bind_automatically(own);
    if (!is_valid(address) || unix_is_named(own))
        return -EINVAL;
    return *path_text(address) ? bind_path(caller, own, address) : bind_abstract(own, address);
}

void unix_unbind(struct unix_socket *own)
{
    if (own->owns_abstract_name)
        map_remove(&abstract_names, &own->abstract_node);
    if (own->anchor)
        inode_detach(own->anchor->inode, &own->attachment);
    file_put(own->anchor);
    unix_export_close(own);
}

int unix_find(struct caller *caller, const struct socket_address *address, int type, struct unix_socket **out,
              struct path *foreign)
{
    if (!is_valid(address))
        return -EINVAL;
    if (!*path_text(address))
        return (*out = find_abstract(address, type)) ? 0 : -ECONNREFUSED;

    AUTO_PATH struct path path = {0};
    int err = walk(caller, &(struct location){.text = path_text(address), .flags = WALK_FOLLOW}, &path);
    if (!err)
        err = permission_check(caller, path.dentry, W_OK);
    if (err)
        return err;
    struct attachment *attachment = inode_attachment(path.dentry->inode, ATTACHED_SOCKET);
    if (!attachment) {
        if (foreign && S_ISSOCK(path.dentry->inode->mode))
            *foreign = path_get(&path);
        return -ECONNREFUSED;
    }
    *out = container_of(attachment, struct unix_socket, attachment);
    return (*out)->socket.type == type ? 0 : -EPROTOTYPE;
}
