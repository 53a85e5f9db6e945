#include "api/launch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "policy/proxy_url.h"

#define PROXY_VARIABLE "CSBX_PROXY_URL"

enum {
    WORD_PROGRAM = 1,
    WORD_ROOT,
    WORD_COUNT,
    WORD_FIRST_FLAG,
};

static void append_word(struct buffer *words, const char *word)
{
    buffer_append(words, &word, sizeof(word));
}

/* What follows --NAME in `word`: "" or "=VALUE". NULL for any other word. */
static const char *after_name(const char *word, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(word, "--", 2) != 0 || strncmp(word + 2, name, length) != 0)
        return NULL;
    const char *rest = word + 2 + length;
    return !*rest || *rest == '=' ? rest : NULL;
}

/* The value is "" if the word is the last. */
static const char *find_value(const struct buffer *words, const char *name)
{
    const char *value = NULL, **items = (const char **)words->data;
    size_t count = words->size / sizeof(*items);
    for (size_t i = 0; i < count; i++) {
        const char *rest = after_name(items[i], name);
        if (rest)
            value = *rest ? rest + 1 : i + 1 < count ? items[i + 1] : "";
    }
    return value;
}

const char *launch_option(const struct launch *launch, const char *name)
{
    return find_value(&launch->options, name);
}

const char *launch_flag(const struct launch *launch, const char *name)
{
    return find_value(&launch->flags, name);
}

/* csbx has checked these flags already. */
static int open_log(const struct buffer *flags, struct error *error)
{
    const char *path = find_value(flags, "log"), *format = find_value(flags, "log-format");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0644) : log_fd();
    if (fd < 0)
        return error_system(error, errno, "--log: %s", path);
    log_configure(fd, find_value(flags, "debug"));
    log_set_format(format && !strcmp(format, "json") ? LOG_JSON : LOG_TEXT);
    return 0;
}

/* Returns how many of `words` the first of them takes as an own option, which may be none; or -errno. */
static int take_own_option(char **words, const struct cli_flag *own, struct error *error)
{
    for (const struct cli_flag *flag = own; flag && flag->name; flag++) {
        const char *rest = after_name(words[0], flag->name);
        if (!rest)
            continue;
        if (!flag->value) {
            *flag->given = true;
            return *rest ? error_set(error, EINVAL, "--%s takes no value", flag->name) : 1;
        }
        if (!*rest && (!words[1] || !strncmp(words[1], "--", 2)))
            return error_set(error, EINVAL, "--%s needs a value", flag->name);
        *flag->value = *rest ? rest + 1 : words[1];
        return *rest ? 1 : 2;
    }
    return 0;
}

/* A proxy's login goes to `csbx up` in a variable, since the process list shows arguments. */
static int hide_proxy_login(struct buffer *options, struct error *error)
{
    const char *url = find_value(options, "proxy");
    if (!url || !strchr(url, '@'))
        return 0;
    if (setenv(PROXY_VARIABLE, url, true))
        return error_system(error, errno, "--proxy");
    buffer_for_each (word, options, char *) {
        const char *rest = after_name(*word, "proxy");
        if (!rest)
            continue;
        word += !*rest;
        proxy_url_hide_login(*rest ? (char *)rest + 1 : *word);
        *word = *rest ? "--proxy=" PROXY_FROM_VARIABLE PROXY_VARIABLE : PROXY_FROM_VARIABLE PROXY_VARIABLE;
    }
    return 0;
}

int launch_parse(int argc, char **argv, const struct cli_flag *own, const char *help, struct launch *out,
                 struct error *error)
{
    *out = (struct launch){.flags = BUFFER_INIT(MIB), .options = BUFFER_INIT(MIB)};
    int64_t count = argc > WORD_COUNT ? cli_number("", argv[WORD_COUNT], argc - WORD_FIRST_FLAG, error) : -1;
    if (count < 0)
        return error_set(error, EINVAL, "%s is run by csbx (see csbx --help)", basename(argv[0]));
    out->program = argv[WORD_PROGRAM];
    char **words = argv + WORD_FIRST_FLAG;
    while (count--)
        append_word(&out->flags, *words++);
    while (*words) {
        if (!strcmp(*words, "--help") || !strcmp(*words, "-h"))
            return cli_print(help, error) ?: CLI_HELPED;
        int taken = take_own_option(words, own, error);
        if (taken < 0)
            return taken;
        if (!taken)
            append_word(&out->options, *words);
        words += taken ?: 1;
    }
    if (out->flags.failed || out->options.failed)
        return error_set(error, E2BIG, "too many options");
    return hide_proxy_login(&out->options, error) ?: open_log(&out->flags, error) ?: sandbox_place_find(&out->place, argv[WORD_ROOT], error);
}

void launch_free(struct launch *launch)
{
    buffer_free(&launch->flags);
    buffer_free(&launch->options);
}

/* Makes `out` the words of `first` and of `second`, and a NULL. */
static const char *const *join(struct buffer *out, const struct buffer *first, const char *const *second)
{
    buffer_append(out, buffer_text(first), first->size);
    for (; second && *second; second++)
        append_word(out, *second);
    append_word(out, NULL);
    return (const char *const *)out->data;
}

int launch_spawn(const struct launch *launch, const char *name, const struct sandbox_spawn_request *request,
                 struct error *error)
{
    AUTO_BUFFER struct buffer flags = BUFFER_INIT(2 * MIB), options = BUFFER_INIT(2 * MIB);
    struct sandbox_spawn_request whole = *request;
    whole.program = launch->program;
    whole.flags = join(&flags, &launch->flags, request->flags);
    whole.options = join(&options, &launch->options, request->options);
    if (flags.failed || options.failed)
        return error_set(error, ENOMEM, "out of memory");
    return sandbox_spawn(&launch->place, name, &whole, error);
}
