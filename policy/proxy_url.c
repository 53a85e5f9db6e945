#include "policy/proxy_url.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/env_file.h"

#define SOCKS_MAX_FIELD_BYTES 255

/* The proxy resolves names under each spelling of SOCKS5. */
static const struct {
    const char *prefix;
    enum proxy_kind kind;
} schemes[] = {{"http://", PROXY_HTTP},
               {"socks5://", PROXY_SOCKS5},
               {"socks5h://", PROXY_SOCKS5},
               {"socks://", PROXY_SOCKS5}};

/* The length of "SCHEME://", or 0. */
static size_t measure_scheme(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]))
        length++;
    return strncmp(text + length, "://", 3) != 0 ? 0 : length + 3;
}

/* These return NULL, or what is wrong. */

/* A % that starts no escape stands for itself, as it does for curl. */
static const char *decode(const char *text, const char *end, char *out, size_t size)
{
    for (size_t length = 0; text < end; text++) {
        int byte = (unsigned char)*text;
        if (byte == '%' && end - text > 2 && isxdigit((unsigned char)text[1]) &&
            isxdigit((unsigned char)text[2])) {
            byte = (int)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
        if (iscntrl(byte))
            return "its login has a control character";
        if (length + 1 == size)
            return "its login is too long";
        out[length++] = (char)byte;
    }
    return NULL;
}

static const char *parse_login(const char *text, const char *end, struct proxy_url *out)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));
    size_t room = out->kind == PROXY_SOCKS5 ? SOCKS_MAX_FIELD_BYTES + 1 : sizeof(out->password);
    out->has_login = text < end;
    return decode(text, colon ?: end, out->user, sizeof(out->user))
               ?: decode(colon ? colon + 1 : end, end, out->password, room);
}

static const char *parse_host(const char *text, struct proxy_url *out)
{
    char host[EGRESS_NAME_BYTES + sizeof(".:65535")];
    size_t length = strcspn(text, "/");
    struct egress_rule rule;
    if (text[length] && text[length + 1])
        return "it has a path";
    if ((size_t)snprintf(host, sizeof(host), "%.*s", (int)length, text) >= sizeof(host) ||
        egress_rule_check(host, &(struct error){0}) || egress_rule_parse(host, &rule, &(struct error){0}) ||
        rule.kind == EGRESS_DOMAIN)
        return "its host or its port is malformed";
    memcpy(out->name, rule.name, sizeof(out->name));
    out->endpoint = (struct ip_endpoint){rule.address, rule.port ?: out->kind == PROXY_HTTP ? 80 : 1080};
    return NULL;
}

static const char *parse(const char *text, struct proxy_url *out)
{
    size_t length = measure_scheme(text), scheme = 0;
    while (length && scheme < ARRAY_SIZE(schemes) && strncasecmp(text, schemes[scheme].prefix, length) != 0)
        scheme++;
    if (scheme == ARRAY_SIZE(schemes))
        return strncasecmp(text, "https://", length) != 0
                   ? "its scheme is neither http nor socks5"
                   : "csbx speaks no TLS to a proxy, and most take http://, also for HTTPS sites";
    *out = (struct proxy_url){.kind = schemes[scheme].kind};
    text += length;
    /* People leave @ and / in a password unescaped. */
    const char *at = strrchr(text, '@');
    return at ? parse_login(text, at, out) ?: parse_host(at + 1, out) : parse_host(text, out);
}

int proxy_url_parse(const char *text, struct proxy_url *out, struct error *error)
{
    const char *fault = parse(text, out);
    return fault ? error_set(error, EINVAL,
                             "not a proxy's address: %s; expected http://[USER:PASSWORD@]HOST:PORT, or the "
                             "same with socks5://",
                             fault)
                 : 0;
}

const char *proxy_url_variable(const char *value)
{
    size_t length = strlen(PROXY_FROM_VARIABLE);
    if (strncmp(value, PROXY_FROM_VARIABLE, length) != 0)
        return NULL;
    const char *name = value + length;
    return *name && !isdigit((unsigned char)*name) && !name[env_name_length(name)] ? name : NULL;
}

void proxy_url_hide_login(char *text)
{
    text += measure_scheme(text);
    const char *at = strrchr(text, '@');
    if (at)
        memset(text, '*', (size_t)(at - text));
}
