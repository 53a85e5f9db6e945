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

/* Whether `source` is the file, its folder or a folder above that, by whatever name. */
static bool lies_in(const struct result_file *file, const char *source)
{
    struct stat top, here, below = {0};
    if (!source || stat(source, &top))
        return false;
    if (!fstatat(file->folder, file->name, &here, AT_SYMLINK_NOFOLLOW) && same_file(&here, &top))
        return true;
    AUTO_CLOSE int folder = openat(file->folder, ".", O_PATH | O_CLOEXEC);
    for (; !fstat(folder, &here) && !same_file(&here, &below); below = here) {
        if (same_file(&here, &top))
            return true;
        AUTO_CLOSE int left = folder;
        folder = openat(left, "..", O_PATH | O_CLOEXEC);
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

static int open_folder(struct result_file *file, const char *path, struct error *error)
{
    char folder[PATH_MAX];
    const char *name = basename(path);
    if (strlen(path) >= sizeof(folder) || strlen(name) > NAME_MAX)
        return error_system(error, ENAMETOOLONG, "%s", path);
    if (!*name)
        return error_system(error, EISDIR, "%s", path);
    snprintf(file->name, sizeof(file->name), "%s", name);
    snprintf(folder, sizeof(folder), "%.*s", (int)(name - path), path);

    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    file->folder = (int)syscall(SYS_openat2, AT_FDCWD, folder, &how, sizeof(how));
    if (file->folder < 0 && errno == ELOOP)
        return error_set(error, ELOOP,
                         "%s leads through a symbolic link, which is not followed; name the real folder",
                         path);
    if (file->folder < 0 || faccessat(file->folder, ".", W_OK, AT_EACCESS))
        return error_system(error, errno, "cannot write in %s", folder);
    return 0;
}

static int clear_place(const struct result_file *file, const char *path, struct error *error)
{
    struct stat status;
    if (fstatat(file->folder, file->name, &status, AT_SYMLINK_NOFOLLOW))
        return errno == ENOENT ? 0 : error_system(error, errno, "%s", path);
    if (S_ISLNK(status.st_mode))
        return error_set(error, ELOOP, "%s is a symbolic link, which is not followed; name a regular file",
                         path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EEXIST, "%s is not a regular file; name one that is, or a new one", path);
    return unlinkat(file->folder, file->name, 0) ? error_system(error, errno, "cannot replace %s", path) : 0;
}

int result_file_prepare(struct result_file *file, const char *option, const char *path,
                        const struct oci_config *config, bool overlay, struct error *error)
{
    *file = RESULT_FILE_INIT;
    int err = open_folder(file, path, error);
    const char *holder = err || !config ? NULL : find_writable_holder(file, config, overlay);
    if (holder)
        err = error_set(error, EPERM, "%s is inside %s, which the job can write; name a file outside it",
                        path, holder);
    if (!err)
        err = clear_place(file, path, error);
    if (!err)
        return 0;
    fd_close(&file->folder);
    return error_prefix(error, "%s", option);
}

int result_file_begin(struct result_file *file)
{
    uint64_t tag;
    if (getrandom(&tag, sizeof(tag), 0) != sizeof(tag))
        return -errno;
    snprintf(file->draft, sizeof(file->draft), ".csbx-%016" PRIx64, tag);
    return (int)errno_result(
        openat(file->folder, file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
}

int result_file_end(struct result_file *file, int err)
{
    if (!err)
        err = (int)errno_result(renameat(file->folder, file->draft, file->folder, file->name));
    if (err)
        unlinkat(file->folder, file->draft, 0);
    return err;
}

int result_file_write(struct result_file *file, const struct buffer *text)
{
    AUTO_CLOSE int fd = text->failed ? -ENOMEM : result_file_begin(file);
    return fd < 0 ? fd : result_file_end(file, fd_write_all(fd, text->data, text->size));
}
