#include "base/path.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

bool path_climbs(const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && !strncmp(path, "..", length))
            return true;
    }
    return false;
}

static void rewrite(char *path, bool climbs)
{
    char *end = path;
    const char *name = path;
    for (size_t length; *(name += strspn(name, "/")); name += length) {
        length = strcspn(name, "/");
        if (climbs && length == 2 && !strncmp(name, "..", length)) {
            end = memrchr(path, '/', (size_t)(end - path)) ?: path;
        } else if (length != 1 || *name != '.') {
            *end++ = '/';
            end = (char *)memmove(end, name, length) + length;
        }
    }
    end[end == path] = '\0';
}

void path_tidy(char *path)
{
    rewrite(path, false);
}

void path_normalize(char *path)
{
    rewrite(path, true);
}

const char *path_within(const char *path, const char *directory)
{
    size_t length = strcmp(directory, "/") != 0 ? strlen(directory) : 0;
    return !strncmp(path, directory, length) && (!path[length] || path[length] == '/') ? path + length : NULL;
}

bool path_matches_any(const char *path, const char *const *patterns, size_t count, int flags)
{
    for (size_t i = 0; i < count; i++)
        if (!fnmatch(patterns[i], path, flags))
            return true;
    return false;
}

char *path_join(const char *directory, const char *name, char out[PATH_MAX])
{
    if (snprintf(out, PATH_MAX, "%s/%s", strcmp(directory, "/") != 0 ? directory : "", name) >= PATH_MAX)
        out[0] = '\0';
    return out;
}
