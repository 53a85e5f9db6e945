#include "policy/http_rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

#define DELIMITERS "/?#;"
#define SYNTAX "expected METHODS HOST[:PORT]/GLOB, as in 'GET,HEAD example.org/simple/**'"

bool http_path_decode(const char *text, size_t size, struct buffer *out)
{
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool escaped = byte == '%';
        if (escaped) {
            if (size - i < 3 || !isxdigit((unsigned char)text[i + 1]) ||
                !isxdigit((unsigned char)text[i + 2]))
                return false;
            byte = (unsigned char)strtoul((char[]){text[i + 1], text[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        if (iscntrl(byte) || byte == '\\')
            return false;
        if (escaped && strchr(DELIMITERS "%*", byte))
            buffer_printf(out, "%%%02X", byte);
        else
            buffer_append(out, &byte, 1);
    }
    return !out->failed;
}

/* These return NULL, or what is wrong. */

static const char *check_methods(const char *methods)
{
    if (!strncmp(methods, "* ", 2))
        return NULL;
    for (;; methods++) {
        size_t length = strspn(methods, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
        methods += length;
        if (!length || (*methods != ',' && *methods != ' '))
            return "METHODS is * or names in upper case with commas between them, as in GET,HEAD";
        if (*methods == ' ')
            return NULL;
    }
}

static const char *check_glob(const char *glob)
{
    AUTO_BUFFER struct buffer decoded = BUFFER_INIT(HTTP_RULE_MAX_BYTES);
    if (strpbrk(glob, "?#"))
        return "only the path is judged, so leave out the query";
    if (strpbrk(glob, " []{}"))
        return "the only wildcards are * and **; write a space, bracket or brace as its %XX escape";
    if (!http_path_decode(glob, strlen(glob), &decoded))
        return "the path has a backslash, a control character or an invalid %XX escape";
    for (const char *segment = buffer_text(&decoded) + 1;; segment++) {
        size_t length = strcspn(segment, "/");
        if (strspn(segment, ".") == length && (length || *segment))
            return "the path has an empty or a dot segment, which no request can match";
        if (length > 2 && memmem(segment, length, "**", 2))
            return "** must be a whole segment, as in /simple/**";
        segment += length;
        if (!*segment)
            return NULL;
    }
}

static const char *parse(const char *text, struct egress_rule *rule)
{
    const char *space = strchr(text, ' '), *glob = space ? strchr(space, '/') : NULL;
    if (strlen(text) >= HTTP_RULE_MAX_BYTES)
        return "it is too long";
    if (!glob)
        return SYNTAX;
    if (glob[-1] == ':' && glob[1] == '/')
        return "leave out the scheme; " SYNTAX;
    const char *fault = check_methods(text);
    if (fault)
        return fault;

    char host[HTTP_RULE_MAX_BYTES];
    snprintf(host, sizeof(host), "%.*s", (int)(glob - space - 1), space + 1);
    if (strchr(host, ' ') || egress_rule_parse(host, rule, &(struct error){0}))
        return "HOST is a name, *.DOMAIN or an address, after one space, and PORT is from 1 to 65535";
    rule->text = text;
    rule->glob = glob;
    return check_glob(glob);
}

int http_rule_parse(const char *text, struct egress_rule *out, struct error *error)
{
    const char *fault = parse(text, out);
    return fault ? error_set(error, EINVAL, "\"%.300s\" is not a rule on requests: %s", text, fault) : 0;
}

int http_rule_check(const char *text, struct error *error)
{
    struct egress_rule rule;
    return http_rule_parse(text, &rule, error);
}

static bool has_method(const char *methods, const char *method)
{
    for (size_t length = strlen(method);; methods++) {
        size_t size = strcspn(methods, ", ");
        if (*methods == '*' || (size == length && !memcmp(methods, method, length)))
            return true;
        methods += size;
        if (*methods != ',')
            return false;
    }
}

static bool ends_segment(char character)
{
    return !character || character == '/';
}

static size_t count_delimiters(const char *segment)
{
    size_t count = 0;
    for (; !ends_segment(*segment); segment++)
        count += *segment == ';' ||
                 (*segment == '%' && strncmp(segment, "%25", 3) != 0 && strncmp(segment, "%2A", 3) != 0);
    return count;
}

/* Both matchers go back only to their last wildcard, so their time is at most the product of the lengths. */
static bool matches_segment(const char *glob, const char *segment)
{
    if (count_delimiters(glob) != count_delimiters(segment))
        return false;
    const char *after_star = NULL, *retry = NULL;
    while (!ends_segment(*segment)) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = segment;
        } else if (*glob == *segment) {
            glob++;
            segment++;
        } else if (after_star) {
            glob = after_star;
            segment = ++retry;
        } else {
            return false;
        }
    }
    return ends_segment(glob[strspn(glob, "*")]);
}

static const char *next_segment(const char *slash)
{
    return strchrnul(slash + 1, '/');
}

static bool is_any_depth(const char *slash)
{
    return !strncmp(slash, "/**", 3);
}

static bool matches_path(const char *glob, const char *path)
{
    const char *after_stars = NULL, *retry = NULL;
    while (*path) {
        if (is_any_depth(glob)) {
            after_stars = glob = next_segment(glob);
            retry = path;
        } else if (*glob && matches_segment(glob + 1, path + 1)) {
            glob = next_segment(glob);
            path = next_segment(path);
        } else if (after_stars && !count_delimiters(retry + 1)) {
            glob = after_stars;
            path = retry = next_segment(retry);
        } else {
            return false;
        }
    }
    while (is_any_depth(glob))
        glob = next_segment(glob);
    return !*glob;
}

static bool rule_allows(const struct egress_rule *rule, const char *method, const char *path)
{
    AUTO_BUFFER struct buffer glob = BUFFER_INIT(HTTP_RULE_MAX_BYTES);
    return has_method(rule->text, method) && http_path_decode(rule->glob, strlen(rule->glob), &glob) &&
           matches_path(buffer_text(&glob), path);
}

/* With `method` NULL it finds whether the layer leaves the destination unrestricted. */
static bool layer_allows(const struct egress_layer *layer, const struct egress_destination *destination,
                         const char *method, const char *path)
{
    bool restricted = false;
    for (const struct egress_rule *rule = layer->rules; rule < layer->rules + layer->count; rule++) {
        if (!rule->glob || !egress_rule_leads_to(rule, destination))
            continue;
        if (method && rule_allows(rule, method, path))
            return true;
        restricted = true;
    }
    return !restricted;
}

bool http_rules_allow(const struct egress_rules *rules, const struct egress_destination *destination,
                      const char *method, const char *path)
{
    for (size_t i = 0; i < rules->layer_count; i++)
        if (!layer_allows(&rules->layers[i], destination, method, path))
            return false;
    return true;
}

bool http_rules_restrict(const struct egress_rules *rules, const struct egress_destination *destination)
{
    return !http_rules_allow(rules, destination, NULL, NULL);
}
