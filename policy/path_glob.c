#include "policy/path_glob.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

#define BIT(index) (UINT64_C(1) << (index))

static int add_part(struct path_glob *glob, const char *part, struct error *error)
{
    if (!strcmp(part, ".") || !strcmp(part, ".."))
        return error_set(error, EINVAL,
                         "no resolved path has \"%s\" in it; leave that out, or give the whole path", part);
    if (glob->count == PATH_GLOB_MAX_PARTS)
        return error_set(error, E2BIG, "the pattern has more than %d parts", PATH_GLOB_MAX_PARTS - 1);
    size_t length = strlen(part), backslashes = 0;
    while (backslashes < length && part[length - 1 - backslashes] == '\\')
        backslashes++;
    if (backslashes % 2)
        return error_set(error, EINVAL, "a name ends in a backslash; write two to mean one");
    if (!strcmp(part, "**"))
        glob->any_depth |= BIT(glob->count);
    if (!strpbrk(part, "*?[\\"))
        glob->literal |= BIT(glob->count);
    glob->parts[glob->count++] = part;
    return 0;
}

int path_glob_compile(struct path_glob *out, const char *text, struct error *error)
{
    *out = (struct path_glob){.storage = memory_string(text)};
    if (!out->storage)
        return error_set(error, ENOMEM, "out of memory");
    int err = *text == '/' ? 0 : add_part(out, "**", error);
    for (char *rest = out->storage, *part; !err && (part = strsep(&rest, "/"));)
        err = *part ? add_part(out, part, error) : 0;
    return err;
}

void path_glob_free(struct path_glob *glob)
{
    memory_free(glob->storage);
    glob->storage = NULL;
}

/* What is wrong with the character at `at`, which no backslash precedes, or NULL. */
static const char *find_foreign_syntax(const char *text, const char *at)
{
    bool starts_name = at == text || at[-1] == '/';
    if (iscntrl((unsigned char)*at) || !strncmp(at, "\xef\xbb\xbf", 3))
        return "it has a control character or a byte order mark; give one pattern at a time";
    if (strchr("{},|", *at))
        return "braces and lists are not expanded; give one pattern at a time";
    if (*at == '~' && at == text && (!at[1] || strchr(at, '/')))
        return "\"~\" is not expanded; give the whole path, or a name such as .ssh for any folder";
    if (*at == '$' && starts_name && (isalpha((unsigned char)at[1]) || (at[1] && strchr("_{(", at[1]))))
        return "variables are not expanded; give the whole path";
    if (*at == '!' && at == text)
        return "\"!\" makes no exception to another pattern";
    if ((*at == '^' && at == text) || (*at == '$' && !at[1]))
        return "a pattern is a glob, not a regular expression";
    if (strchr("'\"", *at) && at == text)
        return "the quotes would be part of the name";
    if (!strncmp(at, "**", 2) && !(starts_name && strchr("/", at[2])))
        return "\"**\" spans folders only as a whole name, as in /work/**/*.key";
    if (*at == '\\' && isalnum((unsigned char)at[1]))
        return "folders are separated by \"/\"";
    return NULL;
}

int path_glob_check(const char *text, struct error *error)
{
    for (const char *at = text; *at; at += *at == '\\' && at[1] ? 2 : 1) {
        const char *problem = find_foreign_syntax(text, at);
        if (problem)
            return error_set(error, EINVAL, "\"%.80s\": %s (a backslash takes the next character as it is)",
                             text, problem);
    }
    CLEANUP(path_glob_free) struct path_glob glob = {0};
    return path_glob_compile(&glob, text, error);
}

/* "**" may also stand for nothing. */
static path_glob_progress skip_any_depth(const struct path_glob *glob, path_glob_progress progress)
{
    for (path_glob_progress before = 0; progress != before;) {
        before = progress;
        progress |= (progress & glob->any_depth) << 1;
    }
    return progress;
}

static path_glob_progress take_name(const struct path_glob *glob, path_glob_progress progress,
                                    const char *name)
{
    path_glob_progress next = progress & glob->any_depth;
    for (uint64_t left = progress & ~glob->any_depth; left; left &= left - 1) {
        int index = __builtin_ctzll(left);
        const char *part = glob->parts[index];
        /* A name such as "[id].tsx" is also matched by itself. */
        if (!(glob->ignores_case ? strcasecmp : strcmp)(part, name) ||
            (!(glob->literal & BIT(index)) &&
             fnmatch(part, name, glob->ignores_case ? FNM_CASEFOLD : 0) != FNM_NOMATCH))
            next |= BIT(index + 1);
    }
    return skip_any_depth(glob, next);
}

/* Moves `*path` past the name that it starts with. */
static path_glob_progress take_next_name(const struct path_glob *glob, path_glob_progress progress,
                                         const char **path)
{
    char name[NAME_MAX + 1];
    size_t length = strcspn(*path, "/");
    *(char *)mempcpy(name, *path, MIN(length, NAME_MAX)) = '\0';
    *path += length;
    return take_name(glob, progress, name);
}

path_glob_progress path_glob_follow(const struct path_glob *glob, const char *path)
{
    path_glob_progress progress = skip_any_depth(glob, BIT(0));
    while (!(progress & BIT(glob->count))) {
        path += strspn(path, "/");
        if (!*path || !progress)
            return progress;
        progress = take_next_name(glob, progress, &path);
    }
    return PATH_GLOB_MATCHED;
}

void path_glob_escape(const char *path, struct buffer *out)
{
    for (; *path; path++)
        buffer_printf(out, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
}

void path_glob_rebase(const struct path_glob *glob, const char *from, const char *to, struct buffer *out)
{
    path_glob_progress progress = skip_any_depth(glob, BIT(0));
    while (*(from += strspn(from, "/")))
        progress = take_next_name(glob, progress & ~BIT(glob->count), &from);
    /*
     * What follows a leading "**" matches below `to` as it is, and a bit just after "**" adds nothing to it.
     */
    if (progress & BIT(glob->count))
        progress = BIT(glob->count);
    else
        progress &= ~(glob->any_depth & BIT(0)) & ~((progress & glob->any_depth) << 1);
    for (; progress; progress &= progress - 1) {
        path_glob_escape(to, out);
        for (size_t i = (size_t)__builtin_ctzll(progress); i < glob->count; i++)
            buffer_printf(out, "/%s", glob->parts[i]);
        buffer_extend(out, 1);
    }
}
