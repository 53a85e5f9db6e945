#include "broker/results/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/same_file.h"

/* Whether `source` is the file, its directory or a directory above that, by whatever name. */
static bool lies_in(const struct result_file *file, const char *source)
{
    struct stat top, here, below = {0};
    if (!source || stat(source, &top))
        return false;
    if (!fstatat(file->directory, file->name, &here, AT_SYMLINK_NOFOLLOW) && same_file(&here, &top))
        return true;
    AUTO_CLOSE int directory = openat(file->directory, ".", O_PATH | O_CLOEXEC);
    for (; !fstat(directory, &here) && !same_file(&here, &below); below = here) {
        if (same_file(&here, &top))
            return true;
        AUTO_CLOSE int left = directory;
        directory = openat(left, "..", O_PATH | O_CLOEXEC);
    }
    return false;
}

/* The source of a mount through which the job could change the file, or NULL. */
static const char *find_writable_holder(const struct result_file *file, const struct oci_config *config,
                                        bool overlay)
{
    if (!config->root_readonly && !overlay && lies_in(file, config->root))
        return config->root;
    for (size_t i = 0; i < config->mount_count; i++) {
        const struct oci_mount *mount = &config->mounts[i];
        if (mount->type == OCI_MOUNT_BIND && !(mount->flags & MS_RDONLY) && !mount->copy_on_write &&
            lies_in(file, mount->source))
            return mount->source;
    }
    return NULL;
}

static int open_directory(struct result_file *file, const char *path, struct error *error)
{
    char directory[PATH_MAX];
    const char *name = basename(path);
    if (strlen(path) >= sizeof(directory) || strlen(name) > NAME_MAX)
        return error_system(error, ENAMETOOLONG, "%s", path);
    if (!*name)
        return error_system(error, EISDIR, "%s", path);
    snprintf(file->name, sizeof(file->name), "%s", name);
    snprintf(directory, sizeof(directory), "%.*s", (int)(name - path), path);

    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    file->directory = (int)syscall(SYS_openat2, AT_FDCWD, directory, &how, sizeof(how));
    if (file->directory < 0 && errno == ELOOP)
        return error_set(error, ELOOP,
                         "%s leads through a symbolic link, which is not followed; name the real folder",
                         path);
    if (file->directory < 0 || faccessat(file->directory, ".", W_OK, AT_EACCESS))
        return error_system(error, errno, "cannot write in %s", directory);
    return 0;
}

/* A write lock, which no guest can take through a mount that it can only read. */
void result_file_claim(int fd)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
}

static bool is_claimed(const struct result_file *file)
{
    struct flock lock = {.l_type = F_RDLCK};
    AUTO_CLOSE int fd = openat(file->directory, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static int clear_place(const struct result_file *file, const char *path, struct error *error)
{
    struct stat status;
    if (fstatat(file->directory, file->name, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : error_system(error, errno, "%s", path);
    if (S_ISLNK(status.st_mode))
        return error_set(error, ELOOP, "%s is a symbolic link, which is not followed; name a regular file",
                         path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EEXIST, "%s is not a regular file; name one that is, or a new one", path);
    if (is_claimed(file))
        return error_set(error, EBUSY, "%s is still being written by another job; name another file", path);
    return unlinkat(file->directory, file->name, 0) ? error_system(error, errno, "cannot replace %s", path)
                                                    : 0;
}

int result_file_prepare(struct result_file *file, const char *option, const char *path,
                        const struct oci_config *config, bool overlay, struct error *error)
{
    *file = RESULT_FILE_INIT;
    int err = open_directory(file, path, error);
    const char *holder = err || !config ? NULL : find_writable_holder(file, config, overlay);
    if (holder)
        err = error_set(error, EPERM, "%s is inside %s, which the job can write; name a file outside it",
                        path, holder);
    if (!err)
        err = clear_place(file, path, error);
    if (!err)
        return 0;
    fd_close(&file->directory);
    return error_prefix(error, "%s", option);
}

static bool stat_directory_of(const char *path, struct stat *status)
{
    char directory[PATH_MAX];
    snprintf(directory, sizeof(directory), "%.*s", (int)(basename(path) - path), path);
    return !stat(directory, status);
}

bool result_file_same_path(const char *a, const char *b)
{
    struct stat of_a, of_b;
    if (!a || !b || strcmp(basename(a), basename(b)) != 0)
        return false;
    return !strcmp(a, b) ||
           (stat_directory_of(a, &of_a) && stat_directory_of(b, &of_b) && same_file(&of_a, &of_b));
}

int result_file_begin(struct result_file *file)
{
    uint64_t tag;
    if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
        return -errno;
    snprintf(file->draft, sizeof(file->draft), ".csbx-%016" PRIx64, tag);
    return (int)errno_result(
        openat(file->directory, file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

int result_file_end(struct result_file *file, int err)
{
    if (!err)
        err = (int)errno_result(renameat(file->directory, file->draft, file->directory, file->name));
    if (err)
        unlinkat(file->directory, file->draft, 0);
    return err;
}

int result_file_write(struct result_file *file, const struct buffer *text)
{
    AUTO_CLOSE int fd = text->failed ? -ENOMEM : result_file_begin(file);
    return fd < 0 ? fd : result_file_end(file, fd_write_all(fd, text->data, text->size));
}
