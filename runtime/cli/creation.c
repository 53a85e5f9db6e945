#include "runtime/cli/creation.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/cli/saved_flags.h"
#include "runtime/container/policy_config.h"

static bool is_socket_activated(void)
{
    const char *pid = getenv("LISTEN_PID"), *count = getenv("LISTEN_FDS");
    return pid && count && strtol(pid, NULL, 10) == getpid() && strtol(count, NULL, 10) > 0;
}

static int check_flags(struct creation *creation, struct error *error)
{
    if (creation->no_pivot)
        return error_set(
            error, EOPNOTSUPP,
            "--no-pivot: not supported: csbx needs pivot_root to take the host's files out of reach");
    if (is_socket_activated())
        return error_set(
            error, EOPNOTSUPP,
            "LISTEN_FDS: socket activation is not supported: a sandbox cannot accept on a socket "
            "of the host's; publish a port instead");
    int64_t count = cli_number("--preserve-fds", creation->preserve_fds, GUEST_MAX_PRESERVED, error);
    creation->request.io.preserved_count = (size_t)MAX(count, 0);
    return (int)MIN(count, 0);
}

static int read_policy_files(struct runtime_options *options, struct error *error)
{
    if (options->policy_files.failed)
        return error_set(error, E2BIG, "--policy is given too often");
    buffer_for_each (path, &options->policy_files, char *)
        if (policy_read_file(&options->policy, *path, POLICY_FOR_BUNDLE, error))
            return -error->code;
    return 0;
}

/* Adds the flags that an earlier command has left in the bundle, and leaves this one's for the next. */
static int carry_flags_over(struct oci_config *config, struct runtime_options *options, struct error *error)
{
    bool has_policy = options->policy_files.size;
    if (saved_flags_restore(config, options, error))
        return -error->code;
    if (!has_policy && read_policy_files(options, error))
        return error_prefix(error, "cannot start without the policy of an earlier start");
    return saved_flags_save(config, options, error);
}

int creation_prepare(struct creation *creation, const struct runtime_options *options, struct error *error)
{
    creation->options = *options;
    struct policy *policy = &creation->options.policy;
    struct buffer *files = &creation->options.policy_files;
    *files = BUFFER_INIT(MIB);
    buffer_append(files, buffer_text(&options->policy_files), options->policy_files.size);
    buffer_append(files, buffer_text(&creation->policy_files), creation->policy_files.size);
    struct oci_config *config = NULL;
    int err = check_flags(creation, error);
    if (!err)
        err = read_policy_files(&creation->options, error);
    if (!err)
        err = oci_config_load(creation->bundle ? creation->bundle : ".", &config, error);
    if (!err)
        err = carry_flags_over(config, &creation->options, error);
    if (!err)
        err = policy_config_apply(config, policy, error);
    if (err)
        oci_config_free(config);
    else
        creation->request.config = config;
    return err;
}

void creation_free(struct creation *creation)
{
    if (creation->options.results)
        results_note(creation->options.results, &creation->options.policy);
    policy_free(&creation->options.policy);
    buffer_free(&creation->options.policy_files);
    buffer_free(&creation->policy_files);
}
