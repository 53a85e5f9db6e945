/*
 * `csbx changes` runs in csbx-archive, which cannot reach a sandbox. For --sandbox, a child of this process
 * does that on its behalf (protocol/live_changes.h).
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/live_changes.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/changes.h"

static int make_temporary_file(struct error *error)
{
    const char *directory = getenv("TMPDIR") ?: "/var/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/csbx-changes-XXXXXX", directory);
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path))
        return error_system(error, errno, "cannot make a file in %s, which TMPDIR can change", directory);
    return fd_take(&fd);
}

/* Returns the layer's file or -errno. */
static int export(const struct runtime_options *options, const struct live_changes_request *request,
                  struct sandbox_changes *changes, struct error *error)
{
    struct sandbox_place place;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (sandbox_place_find(&place, options->state_root, error) ||
        sandbox_open(&sandbox, &place, request->name, error) ||
        sandbox_changes_open(changes, &sandbox, error))
        return -error->code;
    AUTO_CLOSE int layer = make_temporary_file(error);
    bool to_apply = request->type == LIVE_CHANGES_EXPORT_TO_APPLY;
    int err = layer < 0 ? layer : sandbox_changes_export(changes, &sandbox, to_apply, layer, error);
    /* The layer itself names the files that it lacks. */
    if (err && err != -ENODATA)
        return err;
    lseek(layer, 0, SEEK_SET);
    return fd_take(&layer);
}

static void run_exporter(const struct runtime_options *options, int link)
{
    CLEANUP(sandbox_changes_close) struct sandbox_changes changes = SANDBOX_CHANGES_INIT;
    struct live_changes_request request;
    struct error error;
    if (fd_receive(link, &request, sizeof(request), NULL) != sizeof(request))
        return;
    int layer = export(options, &request, &changes, &error);
    /* An apply that such a signal meets while it renames is completed, and has to be recorded. */
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    fd_send(link, layer < 0 ? &error : &(struct error){0}, sizeof(error), layer);
    fd_close(&layer);
    AUTO_CLOSE int records = -1;
    if (request.type != LIVE_CHANGES_EXPORT_TO_APPLY ||
        fd_receive(link, &request, sizeof(request), &records) != sizeof(request))
        return;
    int err = sandbox_changes_note_applied(&changes, records, &error);
    fd_send(link, err ? &error : &(struct error){0}, sizeof(error), -1);
}

static bool may_name_sandbox(char **words)
{
    while (*words && strncmp(*words, "--s", strlen("--s")) != 0)
        words++;
    return *words;
}

int cli_changes(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    if (!may_name_sandbox(argv))
        return cli_archive(options, argc, argv, error);
    AUTO_FREE char **words = memory_array((size_t)argc + 2, sizeof(*words));
    int ends[2];
    pid_t exporter = !words || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ? -1 : fork();
    if (exporter < 0)
        return error_system(error, errno, "--sandbox");
    close(ends[!!exporter]);
    if (!exporter) {
        run_exporter(options, ends[1]);
        _exit(0);
    }
    char option[64];
    snprintf(option, sizeof(option), "--" LIVE_CHANGES_OPTION "=%d", ends[0]);
    words[0] = argv[0];
    words[1] = option;
    memcpy(words + 2, argv + 1, (size_t)(argc - 1) * sizeof(*argv));
    return cli_archive(options, argc + 1, words, error);
}
