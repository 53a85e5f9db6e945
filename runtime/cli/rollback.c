#include "base/log.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot.h"

static const char help[] = "Usage: csbx [FLAG...] rollback SANDBOX NAME\n"
                           "\n"
                           "Ends all processes of a sandbox, and gives it the files of the snapshot NAME. "
                           "What it has written since\n"
                           "is lost. Its name, its rules and its ports stay.\n";

int cli_rollback(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, .minimum = 2, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    const char *name = argv[optind + 1];
    struct sandbox_place place;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (sandbox_place_find(&place, options->state_root, error) ||
        sandbox_open(&sandbox, &place, argv[optind], error) || sandbox_rollback(&sandbox, name, error))
        return -error->code;
    AUTO_BUFFER struct buffer drift = BUFFER_INIT(2 * KIB);
    snapshot_describe_drift(&place, name, &drift);
    if (drift.size)
        log_warning("%s", drift.data);
    return 0;
}
