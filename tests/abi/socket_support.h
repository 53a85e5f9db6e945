/* What the tests of sockets share. They use only the loopback, and only ports that the kernel chooses. */
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/abi/support.h"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    };
    socklen_t size;
};

struct connection {
    int client, server;
};

/* The family follows from the text. Skips the test for IPv6 on a host without it. */
struct address ip(const char *text, int port);
/* A leading "@" makes the name abstract, and unique to the test. */
struct address unix_name(const char *name);
struct address own_address(int fd);
struct address peer_address(int fd);
int port_of(struct address address);
/* The address alone, in a buffer that the next call reuses. */
const char *text_of(struct address address);

int make_socket(int family, int type);
int bind_to(int fd, struct address address);
int connect_to(int fd, struct address address);
ssize_t send_to(int fd, const char *text, struct address address);
int bound_socket(int type, struct address address);
int listening_socket(struct address address, int backlog);
struct connection connect_through(int listener);
struct connection tcp_connection(void);
struct connection unix_connection(int type);
/* An address on which nothing listens, and nothing will. */
struct address refusing_address(void);

int get_option(int fd, int level, int name);
void set_option(int fd, int level, int name, int value);
void set_timeout(int fd, int name, int64_t timeout);
/* What one recv of at most `size` bytes gives, in a buffer that the next call reuses. */
const char *receive_text(int fd, size_t size, int flags);
/* Sends without waiting until the socket is full. Returns how many bytes that took. */
long fill_socket(int fd);

/* A received message. */
struct received {
    char text[64];
    struct address source;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[256];
};

void receive_message(int fd, size_t control_room, int flags, struct received *out);
/* The data of the control message of this kind, or NULL. */
const void *find_control(struct received *received, int level, int type);
ssize_t send_control(int fd, const char *text, int level, int type, const void *data, size_t size);
ssize_t send_descriptor(int fd, const char *text, int passed);
int receive_descriptor(int fd);
