/* Unix sockets with names in the file system. Paths may be longer than a socket address can hold. */
#pragma once

/* Both take a path from `directory`, and return the socket or -errno. */
int unix_socket_bind(int directory, const char *name, int type);
int unix_socket_connect(int directory, const char *path, int type);
