#include "sentry/fs/tmpfs/backing_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

struct name {
    char text[24];
};

static struct name name_of(const struct backing_file *file)
{
    struct name name;
    snprintf(name.text, sizeof(name.text), "%" PRIu64, file->number);
    return name;
}

static int open_file(struct backing_file *file, int flags)
{
    int fd = fd_result(openat(file->directory, name_of(file).text, O_RDWR | O_CLOEXEC | flags, 0600));
    if (fd >= 0)
        fd_cache_put(&file->cached, fd);
    return fd;
}

int backing_file_create(struct backing_file *file, int directory)
{
    static uint64_t last_number;
    *file = (struct backing_file){{.fd = -1}, directory, ++last_number};
    return open_file(file, O_CREAT | O_EXCL);
}

int backing_file_fd(struct backing_file *file)
{
    int fd = fd_cache_get(&file->cached);
    return fd >= 0 ? fd : open_file(file, 0);
}

void backing_file_remove(struct backing_file *file)
{
    fd_cache_close(&file->cached);
    unlinkat(file->directory, name_of(file).text, 0);
}
