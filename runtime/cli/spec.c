#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/cli/cli.h"

static const char help[] = "Usage: csbx spec [--bundle DIR] [--rootless]\n"
                           "\n"
                           "Writes a config.json that runs a shell in the folder rootfs beside it.\n";

static int write_template(const char *bundle, bool rootless, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    AUTO_CLOSE int directory = open(bundle, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd =
        directory < 0 ? -1 : openat(directory, "config.json", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int err = fd < 0 ? -errno : oci_config_template(&text, rootless);
    if (!err)
        err = fd_write_all(fd, text.data, text.size);
    if (err && fd >= 0)
        unlinkat(directory, "config.json", 0);
    return err ? error_system(error, -err, "%s/config.json", bundle) : 0;
}

int cli_spec(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *bundle = ".";
    bool rootless = false;
    const struct cli_flag flags[] = {
        {"bundle", 'b', .value = &bundle}, {"rootless", .given = &rootless}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .maximum = INT_MAX}, error);
    if (err)
        return MIN(err, 0);
    if (optind < argc)
        return error_set(error, EINVAL, "spec takes no argument, and got \"%s\" (use --bundle DIR)",
                         argv[optind]);
    return write_template(bundle, rootless, error);
}
