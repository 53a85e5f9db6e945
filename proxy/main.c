/*
 * csbx-proxy ends the TLS and HTTP of the hosts that --secret and --allow-http name. The broker starts it,
 * one for a sandbox, and hands it connections that are already allowed and made (protocol/proxy_messages.h).
 * It is the only process of a running sandbox that holds a secret's value. docs/secrets.md has the model.
 */
#include <errno.h>
#include <openssl/err.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "proxy/authority.h"
#include "proxy/confinement.h"
#include "proxy/connection.h"
#include "proxy/reports.h"
#include "proxy/roots.h"
#include "proxy/rules.h"
#include "proxy/secrets.h"

#define MAX_FILE_BYTES (64 * MIB)

static int fail_in_openssl(const char *what, struct error *error)
{
    return error_set(error, EIO, "%s: %s", what,
                     ERR_reason_error_string(ERR_peek_error()) ?: "out of memory");
}

static int load(enum proxy_order_kind kind, int fd, struct error *error)
{
    static bool has_authority;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_FILE_BYTES), certificate = BUFFER_INIT(MIB);
    int err = buffer_read_fd(&text, fd);
    if (err)
        return error_system(error, -err, "cannot read its settings");
    if (kind == PROXY_ROOTS)
        return roots_load(&text) ? 0 : fail_in_openssl("cannot set up TLS", error);
    err = proxy_rules_load(&text, error);
    if (err || has_authority)
        return err;
    has_authority = true;
    if (!authority_create(&certificate))
        return fail_in_openssl("cannot make its authority", error);
    if (certificate.size >= sizeof((struct proxy_report){0}.strings) - PROXY_REPORT_STRINGS)
        return error_set(error, E2BIG, "the rules name more hosts than its authority's certificate can hold");
    report_send(&(struct report){PROXY_READY, .strings = {certificate.data}});
    return 0;
}

static void take_secret(int socket)
{
    static struct proxy_secret secret;
    struct error result = {0};
    if (fd_receive(socket, &secret, sizeof(secret), NULL) != sizeof(secret))
        return;
    secret.rule[sizeof(secret.rule) - 1] = secret.stand_in[SECRET_MAX_BYTES] =
        secret.value[SECRET_MAX_BYTES] = '\0';
    secrets_store(&secret, &result);
    explicit_bzero(&secret, sizeof(secret));
    fd_send(socket, &result, sizeof(result), -1);
}

static int give_up(const struct error *error)
{
    report_warning(PROXY_PROGRAM ": %s", error->text);
    return 1;
}

static void on_order(struct loop_watch *watch, uint32_t events)
{
    struct proxy_order order;
    struct error error;
    AUTO_CLOSE int fd = -1;
    if (fd_receive(watch->fd, &order, sizeof(order), &fd) != sizeof(order))
        _exit(0);
    if (order.kind == PROXY_CONNECTION)
        connection_open(&order, fd_take(&fd));
    else if (order.kind == PROXY_SECRET)
        take_secret(fd);
    else if (load(order.kind, fd, &error))
        _exit(give_up(&error));
}

int main(int argc, char **argv)
{
    static struct loop_watch orders = {PROXY_CHANNEL, on_order};
    struct error error;
    if (getpid() != 1) {
        fprintf(stderr, PROXY_PROGRAM " is started by csbx, for --secret and --allow-http\n");
        return 1;
    }
    int err = loop_init() ?: loop_add(&orders, EPOLLIN);
    if (err)
        error_system(&error, -err, "cannot start");
    if (err || proxy_confine(&error))
        return give_up(&error);
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    while (!(err = loop_turn()))
        continue;
    error_system(&error, -err, "cannot wait for events");
    return give_up(&error);
}
