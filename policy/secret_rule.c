#include "policy/secret_rule.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "policy/env_file.h"

#define SYNTAX "expected NAME@HOST[:PORT], and perhaps " SECRET_FILE_OPTION "PATH"

/* Whether the shell has put a variable's value where its name belongs, as for $TOKEN@example.org. */
static bool is_value_of_variable(const char *name)
{
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (equals && !strcmp(equals + 1, name))
            return !env_find_on_host(name, strlen(name));
    }
    return false;
}

static const char *parse_host(const char *text, size_t length, struct egress_rule *out)
{
    char host[EGRESS_NAME_BYTES + sizeof(".:65535")];
    if (length >= sizeof(host))
        return "its host is longer than any host name";
    snprintf(host, sizeof(host), "%.*s", (int)length, text);
    if (strpbrk(host, "*/"))
        return "a secret goes to one host, so give no wildcard, scheme, path or prefix length";
    if (egress_rule_check(host, &(struct error){0}) || egress_rule_parse(host, out, &(struct error){0}))
        return "HOST is a name or an address, and PORT is from 1 to 65535; " SYNTAX;
    out->text = NULL;
    return NULL;
}

int secret_rule_parse(const char *text, struct secret_rule *out, struct error *error)
{
    *out = (struct secret_rule){0};
    size_t length = env_name_length(text);
    if (!length || length >= sizeof(out->name) || isdigit((unsigned char)*text))
        return error_set(error, EINVAL, SYNTAX ", with a NAME of at most %d letters, digits and _.-",
                         SECRET_NAME_BYTES - 1);
    memcpy(out->name, text, length);
    const char *rest = text + length, *file = strstr(rest, SECRET_FILE_OPTION), *fault = NULL;
    if (!file && is_value_of_variable(out->name))
        return error_set(error, EINVAL, "give the variable's name, not its value: leave out the $");
    length = file ? (size_t)(file - rest) : strlen(rest);
    out->file = file ? file + strlen(SECRET_FILE_OPTION) : NULL;
    out->has_host = *rest == '@';
    if (memchr(rest, '=', length))
        fault = "the value comes from the variable or from a file, and is never in the rule; " SYNTAX;
    else if (out->has_host)
        fault = parse_host(rest + 1, length - 1, &out->host);
    else if (length)
        return error_set(error, EINVAL, SYNTAX);
    if (!fault && file && !*out->file)
        fault = "the file's name is empty";
    return fault ? error_set(error, EINVAL, "%s: %s", out->name, fault) : 0;
}

int secret_rule_check(const char *text, struct error *error)
{
    struct secret_rule rule;
    if (secret_rule_parse(text, &rule, error))
        return -error->code;
    /* A word that is not the name of a variable may be a value. */
    bool is_name = rule.file || env_find_on_host(rule.name, strlen(rule.name));
    return rule.has_host ? 0
                         : error_set(error, EINVAL, "%s%sit names no host; " SYNTAX, is_name ? rule.name : "",
                                     is_name ? ": " : "");
}
