/* Reading one rule of --allow-net. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/net/endpoint.h"
#include "policy/egress.h"
#include "policy/http_rule.h"

#define MAX_LABEL_BYTES 63
#define ADDRESS_BITS 128
#define V4_BITS 32

bool egress_name_parse(const char *text, size_t length, char out[EGRESS_NAME_BYTES])
{
    if (length && text[length - 1] == '.')
        length--;
    if (length >= EGRESS_NAME_BYTES)
        return false;
    size_t label = 0;
    bool numeric = true;
    for (size_t i = 0; i < length; i++) {
        unsigned char character = (unsigned char)text[i];
        if (character == '.' && label) {
            label = 0;
            numeric = true;
        } else if ((isalnum(character) || character == '-' || character == '_') && label < MAX_LABEL_BYTES) {
            label++;
            numeric = numeric && isdigit(character);
        } else {
            return false;
        }
        out[i] = (char)tolower(character);
    }
    out[length] = '\0';
    /* A last label of digits alone makes it some spelling of an IPv4 address. */
    return !numeric;
}

bool egress_address_parse(const char *text, struct ip_address *out)
{
    *out = IP_ADDRESS_V4(0, 0, 0, 0);
    return inet_pton(AF_INET, text, out->bytes + IP_V4_OFFSET) == 1 || inet_pton(AF_INET6, text, out) == 1;
}

int egress_number_parse(const char *text, size_t length, int maximum)
{
    int number = 0;
    for (size_t i = 0; i < length; i++) {
        if (!isdigit((unsigned char)text[i]) || number > maximum)
            return -1;
        number = number * 10 + text[i] - '0';
    }
    return length && number <= maximum ? number : -1;
}

void egress_address_print(struct buffer *out, const struct ip_address *address)
{
    char text[INET6_ADDRSTRLEN];
    inet_ntop(ip_address_family(address), ip_address_span(address).iov_base, text, sizeof(text));
    buffer_printf(out, "%s", text);
}

void egress_destination_print(struct buffer *out, const char *name, const struct ip_endpoint *endpoint)
{
    bool brackets = !name[0] && endpoint->port && !ip_address_is_v4(&endpoint->address);
    buffer_printf(out, "%s%s", name, brackets ? "[" : "");
    if (!name[0])
        egress_address_print(out, &endpoint->address);
    if (endpoint->port)
        buffer_printf(out, "%s:%u", brackets ? "]" : "", endpoint->port);
}

/* Cuts `text` at the last `separator`. Returns what followed it, or NULL. */
static char *cut(char *text, char separator)
{
    char *found = strrchr(text, separator);
    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

/* The colons of an IPv6 address start no port, unless a bracket or a prefix length has ended the address. */
static char *cut_port(char *text)
{
    char *last = strrchr(text, ':'), *end = strpbrk(text, "]/");
    bool has_port = last && (end ? end < last : last == strchr(text, ':'));
    return has_port ? cut(text, ':') : NULL;
}

static char *strip_brackets(char *text)
{
    size_t length = strlen(text);
    if (text[0] != '[' || text[length - 1] != ']' || !strchr(text, ':'))
        return text;
    text[length - 1] = '\0';
    return text + 1;
}

/* These return NULL, or what is wrong. */

static const char *parse_prefix(const char *length, int written_bits, struct egress_rule *rule)
{
    int bits = length ? egress_number_parse(length, strlen(length), written_bits) : written_bits;
    if (bits < 0)
        return "the prefix length must be from 0 to 32, or to 128 for IPv6";
    rule->kind = EGRESS_ADDRESSES;
    rule->bits = (unsigned)(ADDRESS_BITS - written_bits + bits);
    for (unsigned bit = rule->bits; bit < ADDRESS_BITS; bit++)
        if (rule->address.bytes[bit / 8] & 0x80 >> bit % 8)
            return "the address has bits set beyond the prefix length: clear them, or leave the length out";
    return NULL;
}

static const char *parse_name(const char *host, struct egress_rule *rule)
{
    if (!strncmp(host, "*.", 2)) {
        rule->kind = EGRESS_DOMAIN;
        host += 2;
    }
    if (strchr(host, '*'))
        return "a wildcard must be the whole first label, as in *.example.com; 0.0.0.0/0 allows any host";
    if (!egress_name_parse(host, strlen(host), rule->name))
        return "expected a host name in ASCII, *.DOMAIN, an address or a CIDR, and then perhaps :PORT";
    if (rule->kind == EGRESS_HOST && !strcmp(rule->name, "localhost"))
        rule->kind = EGRESS_LOCALHOST;
    return NULL;
}

static const char *parse(char *text, struct egress_rule *rule)
{
    if (strstr(text, "://"))
        return "it is a URL: give only its host, and perhaps :PORT";
    const char *port = cut_port(text);
    int number = port ? egress_number_parse(port, strlen(port), UINT16_MAX) : 0;
    if (port && number <= 0)
        return "the port must be a number from 1 to 65535";
    rule->port = (uint16_t)number;

    char *host = strip_brackets(text);
    const char *length = cut(host, '/');
    host = strip_brackets(host);
    if (egress_address_parse(host, &rule->address))
        return parse_prefix(length, strchr(host, ':') ? ADDRESS_BITS : V4_BITS, rule);
    return length ? "only an address can have a prefix length, and a rule has no path"
                  : parse_name(host, rule);
}

static int parse_destination(const char *text, struct egress_rule *out, struct error *error)
{
    char copy[EGRESS_NAME_BYTES + sizeof("*..:65535")];
    *out = (struct egress_rule){.text = text};
    bool fits = (size_t)snprintf(copy, sizeof(copy), "%s", text) < sizeof(copy);
    const char *fault = fits ? parse(copy, out) : "it is longer than any host name";
    return fault ? error_set(error, EINVAL, "\"%.300s\" is not a network rule: %s", text, fault) : 0;
}

int egress_rule_parse(const char *text, struct egress_rule *out, struct error *error)
{
    return strchr(text, ' ') ? http_rule_parse(text, out, error) : parse_destination(text, out, error);
}

int egress_rule_check(const char *text, struct error *error)
{
    struct egress_rule rule;
    return parse_destination(text, &rule, error);
}
