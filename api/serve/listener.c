#include "api/serve/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/clients.h"
#include "api/serve/dispatch.h"
#include "api/serve/server.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/net/endpoint.h"
#include "base/text.h"
#include "policy/input_file.h"

/* For a request's head, and the pieces of a body. */
#define CONNECTION_MEMORY_BYTES (256 * KIB)
/* Finds a peer that has vanished without a word, which a WebSocket would otherwise wait for for ever. */
#define KEEPALIVE_IDLE_SECONDS 60
#define KEEPALIVE_INTERVAL_SECONDS 10

int listener_parse(const char *text, struct ip_endpoint *out, struct error *error)
{
    char address[64] = "127.0.0.1";
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
    if (colon && strncmp(text, "localhost:", strlen("localhost:")) != 0)
        snprintf(address, sizeof(address), "%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);
    int port = egress_number_parse(digits, strlen(digits), UINT16_MAX);
    if (port < 0 || !egress_address_parse(address, &out->address) ||
        bracketed != (strchr(address, ':') != NULL))
        return error_set(error, EINVAL, "--listen: \"%s\" is not like 127.0.0.1:8970 or [::1]:8970",
                         TEXT_SHOW(text));
    out->port = (uint16_t)port;
    return 0;
}

static int set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof(value));
}

int listener_bind(struct ip_endpoint *endpoint, struct error *error)
{
    int family = ip_address_family(&endpoint->address);
    struct socket_address address = endpoint_encode(family, endpoint, 0);
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS) ||
        set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS) ||
        bind(fd, (struct sockaddr *)address.bytes, address.size) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)address.bytes, &address.size))
        return error_system(error, errno, "--listen: cannot listen on port %u", endpoint->port);
    *endpoint = endpoint_decode(family, &address);
    return fd_take(&fd);
}

/* libmicrohttpd's last message in this thread. Most are about a client's mistakes. */
static _Thread_local char last_message[256];

PRINTF_LIKE(2, 0) static void note_message(void *unused, const char *format, va_list arguments)
{
    vsnprintf(last_message, sizeof(last_message), format, arguments);
    last_message[strcspn(last_message, "\n")] = '\0';
    log_debug("%s", last_message);
}

int listener_serve(int socket, const char *certificate, const char *key, struct error *error)
{
    /* libmicrohttpd keeps pointers to these. */
    static struct buffer certificate_text = {.limit = INPUT_FILE_MAX_BYTES},
                         key_text = {.limit = INPUT_FILE_MAX_BYTES};
    if (certificate && input_file_read(certificate, &certificate_text, error))
        return error_prefix(error, "--tls-cert: %s", certificate);
    if (key && input_file_read(key, &key_text, error))
        return error_prefix(error, "--tls-key: %s", key);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)(server.max_connections + CLIENTS_SPARE), NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES, NULL},
        {key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)buffer_text(&key_text)},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)buffer_text(&certificate_text)},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_UPGRADE |
                     MHD_USE_ERROR_LOG | (key ? MHD_USE_TLS : 0);
    if (MHD_start_daemon(flags, 0, NULL, NULL, dispatch_request, NULL, MHD_OPTION_EXTERNAL_LOGGER,
                         note_message, NULL, MHD_OPTION_NOTIFY_COMPLETED, dispatch_end, NULL,
                         MHD_OPTION_NOTIFY_CONNECTION, clients_notify, NULL, MHD_OPTION_URI_LOG_CALLBACK,
                         clients_begin_request, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END))
        return 0;
    if (key)
        return error_set(error, EINVAL,
                         "--tls-cert and --tls-key must be a certificate and its unencrypted key, in PEM");
    return error_set(error, EIO, "cannot start to serve: %s", last_message);
}
