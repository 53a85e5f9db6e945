#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "protocol/audit_record.h"
#include "runtime/cli/cli.h"
#include "runtime/summary/learning.h"

static const char help[] =
    "Usage: csbx audit [--all] [--json] FILE\n"
    "       csbx audit --policy FILE...\n"
    "\n"
    "Summarises a log that --audit wrote: what was refused, ran, was written, contacted and read.\n"
    "With - as FILE it reads standard input.\n"
    "\n"
    "  --all     list everything, in full\n"
    "  --json    print all of it as one JSON object\n"
    "  --policy  print the narrowest sensible policy under which those runs work, and on standard error\n"
    "            what was refused\n";

static int read_log(struct summary *summary, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC) : dup(STDIN_FILENO);
    int err = fd < 0 ? -errno : summary_read(summary, fd);
    if (err)
        return error_system(error, -err, "%s", path);
    if (summary->records)
        return 0;
    if (summary->other_versions)
        return error_set(error, EINVAL,
                         "%s: its version is not %d, the one that this csbx reads; use a newer csbx", path,
                         AUDIT_VERSION);
    return error_set(error, EINVAL, "%s: no audit record is in it; name a file that --audit wrote", path);
}

static int print_json(const struct summary *summary, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(2 * GIB);
    struct json_writer writer = json_writer_start(&text, false);
    if (!summary_write_json(summary, &writer))
        return cli_print_json(&writer, error);
    json_writer_finish(&writer);
    return error_system(error, ENOMEM, "cannot sort the summary");
}

static int learn_from(struct learning *learning, const char *path, struct error *error)
{
    CLEANUP(summary_free) struct summary summary;
    summary_init(&summary);
    learning_begin_log(learning, &summary);
    if (read_log(&summary, path, error))
        return -error->code;
    if (summary.damaged || summary.missing || summary.other_versions)
        log_warning("%s: records are missing or damaged, so the policy may be too narrow", path);
    return 0;
}

static int print_policy(char **paths, struct error *error)
{
    CLEANUP(learning_free) struct learning learning;
    learning_init(&learning);
    for (; *paths; paths++)
        if (learn_from(&learning, *paths, error))
            return -error->code;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB), notes = BUFFER_INIT(MIB);
    struct json_writer writer = json_writer_start(&text, true);
    int err = learning_write_policy(&learning, &writer, &notes, error);
    fd_write_all(STDERR_FILENO, notes.data, notes.size);
    if (!err)
        return cli_print_json(&writer, error);
    json_writer_finish(&writer);
    return err;
}

int cli_audit(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    bool all = false, json = false, policy = false;
    const struct cli_flag flags[] = {
        {"all", 'a', .given = &all}, {"json", .given = &json}, {"policy", .given = &policy}, {0}};
    int err =
        cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = INT_MAX}, error);
    if (err)
        return MIN(err, 0);
    if (policy && (all || json))
        return error_set(error, EINVAL,
                         "--policy prints a policy file, so it takes neither --all nor --json");
    if (!policy && argc - optind > 1)
        return error_set(error, EINVAL, "audit summarises one log; only --policy takes several");

    /* A guest chose the names. */
    uint64_t key[2];
    if (getrandom(key, sizeof(key), 0) == sizeof(key))
        hash_seed(key);
    if (policy)
        return print_policy(argv + optind, error);
    CLEANUP(summary_free) struct summary summary;
    summary_init(&summary);
    err = read_log(&summary, argv[optind], error);
    if (err)
        return err;
    if (json)
        return print_json(&summary, error);
    summary_print(&summary, all, stdout);
    return fflush(stdout) || ferror(stdout) ? error_system(error, errno, "standard output") : 0;
}
