#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/serve/ceiling.h"
#include "api/serve/clients.h"
#include "api/serve/key.h"
#include "api/serve/listener.h"
#include "api/serve/registry.h"
#include "api/serve/templates.h"
#include "base/log.h"
#include "base/net/endpoint.h"
#include "base/text.h"

#define MAX_BOUND 100000

static const char help[] =
    "Usage: csbx [FLAG...] serve [OPTION...]\n"
    "\n"
    "Serves E2B's API, so that its SDKs make their sandboxes on this machine, and prints the three "
    "variables\n"
    "that they need. The key is $" KEY_VARIABLE ", or else a generated one. Any other option is one of\n"
    "`csbx up`: every sandbox gets it, and no client can loosen it.\n"
    "\n"
    "  csbx serve --listen 127.0.0.1:8970 --memory 1G --allow-net pypi.org\n"
    "\n"
    "  --listen ADDRESS:PORT     where to listen (default: 127.0.0.1:8970); port 0 takes a free one\n"
    "  --domain NAME[:PORT]      the server's name, under which PORT-ID.NAME is a sandbox's port\n"
    "  --tls-cert FILE           serve HTTPS with this certificate chain, in PEM\n"
    "  --tls-key FILE            and with this private key\n"
    "  --no-tls                  allow plain HTTP on an address that is not loopback\n"
    "  --max-sandboxes COUNT     at a time, paused ones included (default: 256)\n"
    "  --max-connections COUNT   at a time (default: 1024)\n"
    "  --max-snapshots COUNT     that clients may keep (default: 256)\n"
    "  --audit DIR               write each sandbox's audit log into this folder\n"
    "  --report DIR              and its report\n"
    "  --changes DIR             and its changes\n";

struct server server;

struct given {
    const char *listen, *domain, *certificate, *key, *sandboxes, *connections, *snapshots;
    bool no_tls;
};

static int read_bound(const char *flag, const char *word, int64_t minimum, size_t *out, struct error *error)
{
    int64_t number = cli_number(flag, word, MAX_BOUND, error);
    if (number >= 0 && number < minimum)
        return error_set(error, EINVAL, "%s must be at least %d", flag, (int)minimum);
    *out = (size_t)MAX(number, 0);
    return (int)MIN(number, 0);
}

static int read_options(int argc, char **argv, struct given *given, struct error *error)
{
    const struct cli_flag flags[] = {
        {"listen", .value = &given->listen},
        {"domain", .value = &given->domain},
        {"tls-cert", .value = &given->certificate},
        {"tls-key", .value = &given->key},
        {"no-tls", .given = &given->no_tls},
        {"max-sandboxes", .value = &given->sandboxes},
        {"max-connections", .value = &given->connections},
        {"max-snapshots", .value = &given->snapshots},
        {"audit", .value = &server.result_directories[RESULT_AUDIT]},
        {"report", .value = &server.result_directories[RESULT_REPORT]},
        {"changes", .value = &server.result_directories[RESULT_CHANGES]},
        {0},
    };
    int err = launch_parse(argc, argv, flags, help, &server.launch, error);
    if (err)
        return err;
    server.has_tls = given->certificate;
    if (!given->certificate != !given->key || (server.has_tls && given->no_tls))
        return error_set(error, EINVAL, "give both --tls-cert and --tls-key, or else --no-tls");
    return read_bound("--max-sandboxes", given->sandboxes, 1, &server.max_sandboxes, error)
               ?: read_bound("--max-connections", given->connections, 1, &server.max_connections, error)
               ?: read_bound("--max-snapshots", given->snapshots, 0, &server.max_snapshots, error);
}

static int set_domain(const char *given, uint16_t port, struct error *error)
{
    char name[EGRESS_NAME_BYTES];
    if (!given) {
        snprintf(server.domain, sizeof(server.domain), "localhost:%u", port);
        return 0;
    }
    const char *rest = given + strcspn(given, ":");
    if (!egress_name_parse(given, (size_t)(rest - given), name) ||
        (*rest && egress_number_parse(rest + 1, strlen(rest + 1), UINT16_MAX) <= 0))
        return error_set(error, EINVAL, "--domain: \"%s\" is not like example.org or example.org:8970",
                         TEXT_SHOW(given));
    snprintf(server.domain, sizeof(server.domain), "%s%.6s", name, rest);
    return 0;
}

static void format_endpoint(const struct ip_endpoint *endpoint, char out[SERVER_ADDRESS_BYTES])
{
    char text[INET6_ADDRSTRLEN];
    bool is_v4 = ip_address_is_v4(&endpoint->address);
    inet_ntop(ip_address_family(&endpoint->address), ip_address_span(&endpoint->address).iov_base, text,
              sizeof(text));
    snprintf(out, SERVER_ADDRESS_BYTES, "%s%s%s:%u", is_v4 ? "" : "[", text, is_v4 ? "" : "]",
             endpoint->port);
}

/* A key that the operator has given stays out of the output, which may be a log. */
static int print_variables(struct ip_endpoint endpoint, bool has_domain, bool key_was_given,
                           struct error *error)
{
    char place[sizeof(server.domain) + 8];
    if (ip_address_is_any(&endpoint.address))
        endpoint.address = IP_ADDRESS_V4(127, 0, 0, 1);
    format_endpoint(&endpoint, place);
    if (has_domain && server.has_tls)
        snprintf(place, sizeof(place), "%.*s:%u", (int)strcspn(server.domain, ":"), server.domain,
                 endpoint.port);
    const char *scheme = server.has_tls ? "https" : "http";
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text,
                  "export E2B_API_KEY=%s\nexport E2B_API_URL=%s://%s\nexport E2B_SANDBOX_URL=%s://%s\n",
                  key_was_given ? "$" KEY_VARIABLE : server.key, scheme, place, scheme, place);
    return cli_print_buffer(&text, error);
}

/* Not in the main thread, since a sandbox may be slow to answer, and connections have to expire on time. */
static void *tend_sandboxes(void *unused)
{
    do
        registry_tend();
    while (!usleep(500 * 1000) || errno == EINTR);
    return NULL;
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int start(const struct given *given, struct error *error)
{
    struct ip_endpoint endpoint;
    if (listener_parse(given->listen, &endpoint, error))
        return -error->code;
    bool on_loopback = ip_address_is_loopback(&endpoint.address), has_fixed_port = endpoint.port;
    if (!on_loopback && !server.has_tls && !given->no_tls)
        return error_set(error, EINVAL,
                         "--listen %s is not loopback, so the key would cross the network in the clear: give "
                         "--tls-cert and --tls-key, or --no-tls behind a proxy that encrypts",
                         given->listen);
    int socket = listener_bind(&endpoint, error);
    if (socket < 0)
        return socket;
    format_endpoint(&endpoint, server.address);
    int key_was_given =
        set_domain(given->domain, endpoint.port, error) ?: key_choose(has_fixed_port, on_loopback, error);
    if (key_was_given < 0 || ceiling_check(error) || registry_restore(error))
        return -error->code;
    templates_sweep();

    pthread_t thread;
    int code = pthread_create(&thread, NULL, tend_sandboxes, NULL);
    if (code)
        return error_system(error, code, "cannot start a thread");
    return listener_serve(socket, given->certificate, given->key, error)
               ?: print_variables(endpoint, given->domain, key_was_given, error);
}

int main(int argc, char **argv)
{
    struct given given = {
        .listen = "127.0.0.1:8970", .sandboxes = "256", .connections = "1024", .snapshots = "256"};
    struct error error = {0};
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();

    int result = read_options(argc, argv, &given, &error) ?: start(&given, &error);
    if (result < 0)
        log_error("%s", error.text);
    while (!result && sigtimedwait(&endings, NULL, &(struct timespec){.tv_sec = 1}) < 0)
        clients_expire();
    /* The sandboxes go on, and the threads hold nothing that the next server needs. */
    _exit(result < 0);
}
