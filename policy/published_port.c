#include "policy/published_port.h"

#include <errno.h>
#include <stdio.h>

#include "policy/egress.h"

#define MAX_TEXT_BYTES 64

/* Takes the number after the last colon off the end of `text`, or all of it. Returns the number or -1. */
static int cut_number(char *text)
{
    char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
    int number = egress_number_parse(digits, strlen(digits), UINT16_MAX);
    *(colon ?: text) = '\0';
    return number;
}

static bool parse_address(char *text, struct ip_address *out)
{
    size_t length = strlen(text);
    *out = IP_ADDRESS_V4(127, 0, 0, 1);
    if (!length || !strcmp(text, "localhost"))
        return true;
    if (text[0] != '[' || text[length - 1] != ']')
        return !strchr(text, ':') && egress_address_parse(text, out);
    text[length - 1] = '\0';
    return egress_address_parse(text + 1, out);
}

/* Returns NULL, or what is wrong. */
static const char *parse(const char *text, bool with_guest, struct published_port *out)
{
    char copy[MAX_TEXT_BYTES];
    if (strchr(text, '/'))
        return "only TCP ports can be published, and they are written without a protocol";
    if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy) ||
        (with_guest && !strchr(text, ':')))
        return "expected [ADDRESS:]HOSTPORT:PORT, as in 8000:8000";
    int guest = with_guest ? cut_number(copy) : 0, host = cut_number(copy);
    if (host < 0 || guest < with_guest)
        return "expected [ADDRESS:]HOSTPORT:PORT, with ports from 1 to 65535";
    *out = (struct published_port){.host.port = (uint16_t)host, .guest = (uint16_t)guest};
    if (!parse_address(copy, &out->host.address))
        return "the address must be one of this host's, as in 0.0.0.0 or, with brackets, [::1]";
    return NULL;
}

int published_port_parse(const char *text, struct published_port *out, struct error *error)
{
    const char *fault = parse(text, true, out);
    return fault ? error_set(error, EINVAL, "\"%.80s\" cannot be published: %s", text, fault) : 0;
}

int published_port_check(const char *text, struct error *error)
{
    struct published_port port;
    return published_port_parse(text, &port, error);
}

int published_port_parse_host(const char *text, struct published_port *out, struct error *error)
{
    if (!parse(text, false, out) || !parse(text, true, out))
        return 0;
    return error_set(error, EINVAL, "expected [ADDRESS:]HOSTPORT, found \"%.80s\"", text);
}

void published_port_print(struct buffer *out, const struct published_port *port)
{
    egress_destination_print(out, "", &port->host);
    buffer_printf(out, ":%u", port->guest);
}
