#include "runtime/container/upstream_proxy.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"

#define GETENT "/usr/bin/getent"
#define BLANKS " \t\r\n"

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

/* The lower-case spelling wins, as it does for curl. */
static const char *choose_spelling(const char *lower, const char *upper)
{
    return !is_set(lower) && is_set(upper) ? upper : lower;
}

bool upstream_proxy_is_in_environment(void)
{
    return is_set(choose_spelling("https_proxy", "HTTPS_PROXY"));
}

static int read_variable(const char *name, struct proxy_url *out, struct error *error)
{
    const char *value = getenv(name);
    if (!value || !*value)
        return error_set(error, EINVAL, "%.80s is not set; set it, or give the proxy's URL", name);
    AUTO_FREE char *url = memory_string(value + strspn(value, BLANKS));
    if (!url)
        return error_set(error, ENOMEM, "out of memory");
    for (size_t length = strlen(url); length && strchr(BLANKS, url[length - 1]);)
        url[--length] = '\0';
    return proxy_url_parse(url, out, error) ? error_prefix(error, "%.80s", name) : 0;
}

static int read_value(const char *value, struct upstream_proxy *proxy, struct error *error)
{
    if (proxy_url_variable(value))
        return read_variable(proxy_url_variable(value), &proxy->url, error);
    if (strcmp(value, PROXY_FROM_ENVIRONMENT) != 0)
        return proxy_url_parse(value, &proxy->url, error);
    proxy->no_proxy = memory_string(getenv(choose_spelling("no_proxy", "NO_PROXY")) ?: "");
    if (!proxy->no_proxy)
        return error_set(error, ENOMEM, "out of memory");
    return read_variable(choose_spelling("https_proxy", "HTTPS_PROXY"), &proxy->url, error);
}

/* getaddrinfo() would load shared libraries, which a static program must not. Returns 0 or -errno. */
static int ask_name_service(char *name, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    AUTO_CLOSE int reader = ends[0], writer = ends[1];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child;
    int error = posix_spawn_file_actions_adddup2(&actions, writer, STDOUT_FILENO)
                    ?: posix_spawn(&child, GETENT, &actions, NULL,
                                   (char *[]){"getent", "--", "ahosts", name, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return -error;
    fd_close(&writer);
    int err = buffer_read_fd(output, reader);
    fd_close(&reader);
    waitpid(child, NULL, 0);
    return err;
}

static int find_addresses(struct upstream_proxy *proxy, struct error *error)
{
    char *name = proxy->url.name;
    if (!*name) {
        proxy->addresses[proxy->address_count++] = proxy->url.endpoint.address;
        return 0;
    }
    /* getent would leave out the version that the host has no other address of. */
    if (!strcmp(name, "localhost")) {
        proxy->addresses[proxy->address_count++] = IP_ADDRESS_V4(127, 0, 0, 1);
        proxy->addresses[proxy->address_count++] = (struct ip_address){{[15] = 1}};
        return 0;
    }
    AUTO_BUFFER struct buffer output = BUFFER_INIT(MIB);
    int err = ask_name_service(name, &output);
    if (err)
        return error_system(error, -err, "cannot run " GETENT " to look up %s", name);
    /* Each address has a line for each type of socket. */
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " STREAM") && proxy->address_count < PROXY_MAX_ADDRESSES)
            proxy->address_count +=
                egress_address_parse(strsep(&line, " "), &proxy->addresses[proxy->address_count]);
    if (!proxy->address_count)
        return error_set(error, EHOSTUNREACH,
                         "the proxy's name %s does not resolve; check it, or give its address", name);
    return 0;
}

int upstream_proxy_prepare(const char *value, struct upstream_proxy **out, struct error *error)
{
    if (!value)
        return 0;
    struct upstream_proxy *proxy = *out = memory_alloc(sizeof(*proxy));
    if (!proxy)
        return error_set(error, ENOMEM, "out of memory");
    return read_value(value, proxy, error) || find_addresses(proxy, error) ? error_prefix(error, "--proxy")
                                                                           : 0;
}

void upstream_proxy_free(struct upstream_proxy **proxy)
{
    if (*proxy)
        memory_free((*proxy)->no_proxy);
    memory_free(*proxy);
}
