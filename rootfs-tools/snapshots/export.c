/* csbx snapshot export. csbx has parsed the user's options and checked the store. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "rootfs-tools/commands.h"
#include "rootfs-tools/snapshots/export_image.h"

/* The file that is being written, beside the target. */
static char partial[PATH_MAX + 32];

static void remove_partial_and_die(int number)
{
    unlink(partial);
    raise(number);
}

static void remove_partial_on_signals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    const struct sigaction action = {.sa_handler = remove_partial_and_die, .sa_flags = (int)SA_RESETHAND};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        struct sigaction old;
        if (!sigaction(endings[i], NULL, &old) && old.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    }
}

/* The file appears whole or not at all, and is as private as the store. */
static int write_file(const struct stored_snapshot *snapshot, const char *name, const char *path,
                      struct error *error)
{
    snprintf(partial, sizeof(partial), "%.*s.csbx-export-XXXXXX", (int)(basename(path) - path), path);
    AUTO_CLOSE int fd = mkostemp(partial, O_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "cannot make %s", path);
    remove_partial_on_signals();
    int err = export_image_write(snapshot, name, fd, path, error);
    if (!err && (fsync(fd) || rename(partial, path)))
        err = error_system(error, errno, "cannot write %s", path);
    if (err)
        unlink(partial);
    return err;
}

/* export-snapshot STORE NAME FILE */
int archive_export_snapshot(int argc, char **argv, struct error *error)
{
    if (argc != 4)
        return archive_refuse_use(error);
    const char *name = argv[2], *path = argv[3];
    AUTO_STORED struct stored_snapshot snapshot = STORED_SNAPSHOT_INIT;
    AUTO_CLOSE int store = open(argv[1], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (stored_open(&snapshot, store, name, error))
        return -error->code;
    signal(SIGXFSZ, SIG_IGN);

    /* A symlink is replaced and not followed, since a job may have left it. Those of /dev lead to streams. */
    struct stat status;
    bool piped = !strcmp(path, "-"), in_dev = !strncmp(path, "/dev/", strlen("/dev/"));
    if (!piped && (lstat(path, &status) || S_ISREG(status.st_mode) || (S_ISLNK(status.st_mode) && !in_dev)))
        return write_file(&snapshot, name, path, error);
    AUTO_CLOSE int fd =
        piped ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return error_system(error, errno, "%s", path);
    if (isatty(fd))
        return error_set(error, EINVAL,
                         "an archive is not for a terminal; name a file, or pipe it to podman load");
    return export_image_write(&snapshot, name, fd, piped ? "to standard output" : path, error);
}
