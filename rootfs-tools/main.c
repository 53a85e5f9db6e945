#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/map.h"
#include "rootfs-tools/commands.h"

static const struct {
    const char *name;
    archive_command *run;
} commands[] = {
    {"changes", archive_changes},
    {"records", archive_records},
    {"rootfs", archive_rootfs},
    {"unpack-image", archive_unpack_image},
    {"import-snapshot", archive_import_snapshot},
    {"export-snapshot", archive_export_snapshot},
};

int archive_refuse_use(struct error *error)
{
    return error_set(error, EINVAL, "csbx-archive is a part of csbx; see `csbx --help`");
}

static int dispatch(int argc, char **argv, struct error *error)
{
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(commands); i++)
        if (!strcmp(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1, error);
    return archive_refuse_use(error);
}

int main(int argc, char **argv)
{
    struct error error = {0};
    uint64_t key[2];
    if (getrandom(key, sizeof(key), 0) == sizeof(key))
        hash_seed(key);
    int status = dispatch(argc, argv, &error);
    if (status >= 0)
        return status;
    log_error("%s", error.text);
    return 1;
}
