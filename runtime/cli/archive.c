/* The commands that read archives run in a program of their own, which keeps libarchive out of this one. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/helper_programs.h"
#include "base/memory.h"
#include "runtime/cli/cli.h"

int cli_archive(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    char path[PATH_MAX];
    if (helpers_find("csbx-archive", path, error))
        return error_prefix(error, "%s", argv[0]);
    AUTO_FREE char **arguments = memory_array((size_t)argc + 2, sizeof(*arguments));
    if (!arguments)
        return error_set(error, ENOMEM, "out of memory");
    arguments[0] = path;
    memcpy(arguments + 1, argv, (size_t)argc * sizeof(*argv));
    execv(path, arguments);
    return error_system(error, errno, "%s", path);
}
