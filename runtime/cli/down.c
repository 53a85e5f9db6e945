#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/sandbox.h"

static const char help[] = "Usage: csbx [FLAG...] down NAME\n"
                           "\n"
                           "Ends a sandbox that `csbx up` made, waits for its --changes and its --report, "
                           "and removes it. It fails if\n"
                           "one of those is lost.\n";

int cli_down(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, NULL, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    struct sandbox_place place;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    AUTO_BUFFER struct buffer messages = BUFFER_INIT(GIB);
    if (sandbox_place_find(&place, options->state_root, error) ||
        sandbox_open(&sandbox, &place, argv[optind], error))
        return -error->code;
    err = sandbox_down(&sandbox, &(struct sandbox_remains){.messages = &messages}, error);
    fd_write_all(STDERR_FILENO, messages.data, messages.size);
    return err;
}
