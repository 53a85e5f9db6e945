#include "policy/path_glob.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

#define BIT(index) (UINT64_C(1) << (index))

static int add_part(struct path_glob *glob, const char *part, struct error *error)
{
    if (!strcmp(part, ".") || !strcmp(part, ".."))
        return error_set(error, EINVAL, "no resolved path has \"%s\" in it; leave that out", part);
    if (glob->count == PATH_GLOB_MOST_PARTS)
        return error_set(error, E2BIG, "the pattern has more than %d parts", PATH_GLOB_MOST_PARTS - 1);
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

int path_glob_check(const char *text, struct error *error)
{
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
        if (glob->literal & BIT(index) ? !strcmp(part, name) : fnmatch(part, name, 0) != FNM_NOMATCH)
            next |= BIT(index + 1);
    }
    return skip_any_depth(glob, next);
}

path_glob_progress path_glob_follow(const struct path_glob *glob, const char *path)
{
    path_glob_progress progress = skip_any_depth(glob, BIT(0));
    while (!(progress & BIT(glob->count))) {
        path += strspn(path, "/");
        if (!*path || !progress)
            return progress;
        char name[NAME_MAX + 1];
        size_t length = strcspn(path, "/");
        *(char *)mempcpy(name, path, MIN(length, NAME_MAX)) = '\0';
        progress = take_name(glob, progress, name);
        path += length;
    }
    return PATH_GLOB_MATCHED;
}
