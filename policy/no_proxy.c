#include "policy/no_proxy.h"

#include <fnmatch.h>
#include <stdio.h>

#include "policy/egress.h"

#define SEPARATORS ",;| \t\r\n\"'"
#define MAX_ENTRY_BYTES 300

static bool matches_name(const char *domain, const char *name)
{
    size_t length = strlen(name), suffix = strlen(domain);
    return length >= suffix && !strcmp(name + length - suffix, domain) &&
           (length == suffix || name[length - suffix - 1] == '.');
}

static bool matches_wildcard(const char *entry, const struct ip_address *address)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    egress_address_print(&text, address);
    return !fnmatch(entry, buffer_text(&text), 0);
}

/* Unlike a rule, a range may have bits set beyond its prefix. `entry` ends where the slash was. */
static bool matches_range(const char *entry, const char *length, const struct ip_address *address)
{
    struct ip_address prefix;
    if (!egress_address_parse(entry, &prefix) || ip_address_is_v4(&prefix) != ip_address_is_v4(address))
        return false;
    int implied = strchr(entry, ':') ? 0 : 8 * IP_V4_OFFSET;
    int bits = egress_number_parse(length, strlen(length), 8 * (int)sizeof(prefix) - implied);
    return bits >= 0 && ip_address_starts_alike(&prefix, address, (size_t)implied + (size_t)bits);
}

static bool matches(char *entry, const char *name, const struct ip_address *address, uint16_t port)
{
    if (!strcmp(entry, "*") || !strcmp(entry, "<local>"))
        return *entry == '*' || (*name && !strchr(name, '.'));
    char *scheme = strstr(entry, "://");
    entry = scheme ? scheme + 3 : entry;
    entry += *entry == '*' && entry[1] == '.';
    entry += *entry == '.';
    char *slash = strchr(entry, '/');
    if (slash)
        *slash = '\0';
    if (slash && slash[1] && !scheme)
        return address && matches_range(entry, slash + 1, address);
    if (strchr(entry, '*'))
        return (*name && !fnmatch(entry, name, FNM_CASEFOLD)) ||
               (address && matches_wildcard(entry, address));

    struct egress_rule rule;
    if (egress_rule_parse(entry, &rule, &(struct error){0}) || (port && rule.port && port != rule.port))
        return false;
    return rule.kind == EGRESS_ADDRESSES ? address && ip_address_equal(address, &rule.address)
                                         : matches_name(rule.name, name);
}

bool no_proxy_matches(const char *list, const char *name, const struct ip_address *address, uint16_t port)
{
    for (size_t length; list && *(list += strspn(list, SEPARATORS)); list += length) {
        char entry[MAX_ENTRY_BYTES];
        length = strcspn(list, SEPARATORS);
        snprintf(entry, sizeof(entry), "%.*s", (int)MIN(length, sizeof(entry) - 1), list);
        if (matches(entry, name, address, port))
            return true;
    }
    return false;
}
