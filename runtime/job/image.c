#include "runtime/job/image.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/content_hash.h"
#include "base/directory.h"
#include "base/fd.h"
#include "base/helper_programs.h"
#include "base/log.h"

#define SOURCES "image-sources"
#define TO_IMAGES "../" STORED_IMAGES "/"
/* Longer than a tick of the clock by which Linux times a file's changes. */
#define SETTLING_TIME (20 * MILLISECOND)

struct source {
    char path[PATH_MAX];
    const char *choice; /* empty if none is given */
    int fd;
};

static void close_source(struct source *source)
{
    fd_close(&source->fd);
}

/* The shortest path that exists counts, since an image's name has colons of its own. */
static int open_source(struct source *source, const char *given, struct error *error)
{
    const int flags = O_RDONLY | O_NOCTTY | O_CLOEXEC;
    snprintf(source->path, sizeof(source->path), "%s", given);
    source->choice = "";
    source->fd = open(given, flags);
    int code = errno;
    for (const char *colon = given; source->fd < 0 && code == ENOENT && (colon = strchr(colon + 1, ':'));) {
        snprintf(source->path, sizeof(source->path), "%.*s", (int)(colon - given), given);
        source->choice = colon + 1;
        source->fd = open(source->path, flags);
    }
    if (source->fd < 0 && code == ENOENT)
        return error_set(error, code,
                         "%s does not exist; csbx fetches no image, so give what `podman save -o FILE` or "
                         "`docker save -o FILE` wrote",
                         given);
    return source->fd < 0 ? error_system(error, code, "%s", given) : 0;
}

struct stamp {
    char text[NAME_MAX + 1]; /* empty for a source that is no file, such as a pipe */
    int64_t changed;
};

/* All else in a layout is named by its digest, from one of these files. */
static struct stamp stamp_source(const struct source *source)
{
    struct stamp stamp = {0};
    struct stat status;
    int length = 0;
    const char *const parts[] = {"", "index.json", "manifest.json"};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (fstatat(source->fd, parts[i], &status, AT_EMPTY_PATH) || !S_ISREG(status.st_mode))
            continue;
        int64_t changed = time_from_timespec(status.st_ctim);
        stamp.changed = MAX(stamp.changed, changed);
        length +=
            snprintf(stamp.text + length, sizeof(stamp.text) - (size_t)length, "%jx-%jx-%jx-%" PRIx64 "-",
                     (uintmax_t)status.st_dev, (uintmax_t)status.st_ino, (uintmax_t)status.st_size, changed);
    }
    if (length)
        snprintf(stamp.text + length, sizeof(stamp.text) - (size_t)length, "%" PRIx64,
                 content_hash_of_bytes(source->choice, strlen(source->choice)));
    return stamp;
}

static int open_remembered(int store, int sources, const struct stamp *stamp, struct stored_snapshot *image,
                           char name[STORED_NAME_BYTES], struct error *error)
{
    char target[STORED_NAME_BYTES] = "";
    if (readlinkat(sources, stamp->text, target, sizeof(target) - 1) < (ssize_t)strlen(TO_IMAGES))
        return -ENOENT;
    snprintf(name, STORED_NAME_BYTES, STORED_IMAGE_PREFIX "%.100s", target + strlen(TO_IMAGES));
    return stored_is_image_name(name) ? stored_open(image, store, name, error) : -ENOENT;
}

static int forget_if_deleted(int sources, const char *name, void *context)
{
    if (faccessat(sources, name, F_OK, 0))
        unlinkat(sources, name, 0);
    return 0;
}

/* It gets no variable, since one may be a secret. It answers with the image's name, or with why it has
 * failed. */
static int run_unpacker(const struct source *source, const char *store_path, char name[STORED_NAME_BYTES],
                        struct error *error)
{
    char program[PATH_MAX], answer[sizeof(error->text)] = "";
    if (helpers_find("csbx-archive", program, error))
        return -error->code;
    AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);
    pid_t child = output < 0 ? -1 : fork();
    if (child < 0)
        return error_system(error, errno, "cannot start a process");
    if (!child) {
        if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && dup2(source->fd, STDIN_FILENO) >= 0 &&
            dup2(output, STDOUT_FILENO) >= 0)
            execle(program, program, "unpack-image", store_path, source->choice, NULL, (char *[]){NULL});
        dprintf(output, "%s: %s", program, strerror(errno));
        _exit(1);
    }
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ||
        pread(output, answer, sizeof(answer) - 1, 0) < 0)
        return error_system(error, errno, "%s", program);
    if (status || !stored_is_image_name(answer))
        return error_set(error, EINVAL, "%s: %s", source->path,
                         *answer ? answer : "csbx-archive was cut short");
    snprintf(name, STORED_NAME_BYTES, "%.100s", answer);
    return 0;
}

/* A file that is remembered has been still for a tick, so that a later change must move its time. */
static int unpack_and_remember(const struct source *source, const struct stamp *stamp, int sources,
                               const char *store_path, char name[STORED_NAME_BYTES], struct error *error)
{
    if (clock_read(CLOCK_REALTIME) - stamp->changed < SETTLING_TIME)
        nanosleep(&(struct timespec){0, SETTLING_TIME}, NULL);
    directory_for_each(sources, forget_if_deleted, NULL);
    if (run_unpacker(source, store_path, name, error))
        return -error->code;
    char target[sizeof(TO_IMAGES) + STORED_NAME_BYTES];
    snprintf(target, sizeof(target), TO_IMAGES "%s", name + strlen(STORED_IMAGE_PREFIX));
    if (*stamp->text && !strcmp(stamp->text, stamp_source(source).text) &&
        symlinkat(target, sources, stamp->text))
        log_debug("cannot remember the image of %s: %s", source->path, strerror(errno));
    return 0;
}

int job_image_open(const char *given, int store, const char *store_path, struct stored_snapshot *image,
                   char name[STORED_NAME_BYTES], struct error *error)
{
    CLEANUP(close_source) struct source source;
    if (open_source(&source, given, error))
        return -error->code;
    AUTO_CLOSE int sources = stored_open_area(store, SOURCES, true);
    if (sources < 0)
        return error_system(error, -sources, "cannot make %s/" SOURCES, store_path);
    const struct stamp stamp = stamp_source(&source);
    int err = open_remembered(store, sources, &stamp, image, name, error);
    if (err != -ENOENT)
        return err;
    /* When many jobs start at once, one unpacks the image and the others then find it. */
    if (*stamp.text && flock(sources, LOCK_EX))
        return error_system(error, errno, "cannot lock %s/" SOURCES, store_path);
    err = open_remembered(store, sources, &stamp, image, name, error);
    if (err != -ENOENT)
        return err;
    return unpack_and_remember(&source, &stamp, sources, store_path, name, error)
               ?: stored_open(image, store, name, error);
}
