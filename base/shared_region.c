#include "base/shared_region.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"

static void *map(int fd, size_t size)
{
    void *region = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return region == MAP_FAILED ? NULL : region;
}

int shared_region_create(size_t size, void **out)
{
    AUTO_CLOSE int fd = memfd_create("csbx-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW))
        return -errno;
    *out = map(fd, size);
    return *out ? fd_take(&fd) : -errno;
}

void *shared_region_attach(int fd, size_t size)
{
    void *region = map(fd, size);
    fd_close(&fd);
    return region;
}
