#include <errno.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "broker/spawn/spawn.h"

/* Linux 6.3 added this flag, and can be set to demand it. */
#define MEMFD_EXEC 16

/* The Makefile embeds both programs, by way of embed.S. */
extern const char sentry_image[], sentry_image_end[], stub_image[], stub_image_end[];

int sealed_program_open(const char *name, const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_EXEC);
    if (fd < 0 && errno == EINVAL)
        fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int err = fd < 0 ? -errno : fd_write_all(fd, bytes, size);
    if (!err && fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE))
        err = -errno;
    return err ? err : fd_take(&fd);
}

int stub_image_open(void)
{
    return sealed_program_open("csbx-stub", stub_image, (uintptr_t)stub_image_end - (uintptr_t)stub_image);
}

int sentry_image_open(void)
{
    uintptr_t start = (uintptr_t)sentry_image, end = (uintptr_t)sentry_image_end;
    int image = sealed_program_open(SENTRY_NAME, sentry_image, end - start);
    /* The broker never reads these pages again, so they need not stay mapped in it. */
    size_t skipped = -start % PAGE_BYTES;
    madvise((void *)(sentry_image + skipped), (end - start - skipped) / PAGE_BYTES * PAGE_BYTES,
            MADV_DONTNEED);
    return image;
}
