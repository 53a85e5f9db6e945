/* The commands that read archives run in a program of their own, which keeps libarchive out of this one. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "runtime/cli/cli.h"

#define PROGRAM "csbx-archive"

int cli_archive(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    static const char *const places[] = {"", "../libexec/csbx/"};
    char folder[PATH_MAX] = "", path[2 * PATH_MAX];
    if (readlink("/proc/self/exe", folder, sizeof(folder) - 1) < 0)
        return error_system(error, errno, "/proc/self/exe");
    *basename(folder) = '\0';
    AUTO_FREE char **arguments = memory_array((size_t)argc + 2, sizeof(*arguments));
    if (!arguments)
        return error_set(error, ENOMEM, "out of memory");
    arguments[0] = path;
    memcpy(arguments + 1, argv, (size_t)argc * sizeof(*argv));

    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        snprintf(path, sizeof(path), "%s%s" PROGRAM, folder, places[i]);
        execv(path, arguments);
        if (errno != ENOENT)
            return error_system(error, errno, "%s", path);
    }
    return error_set(error, ENOENT, "%s needs " PROGRAM ", in %s or in %s%s; `make install` puts it there",
                     argv[0], folder, folder, places[1]);
}
