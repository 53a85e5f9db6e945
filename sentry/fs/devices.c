/*
 * The memory devices, such as /dev/null and /dev/zero (Linux's drivers/char/mem.c), and opening a device by
 * its number.
 */
#include "sentry/fs/devices.h"

#include <errno.h>
#include <linux/random.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/tty/tty.h"

#define MEMORY_MAJOR 1

/*
 * The most that one read of an endless device gives, so that it does not keep the sentry from other guests.
 */
#define MAX_PER_READ (256 * MIB)

static ssize_t read_nothing(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    return 0;
}

static ssize_t read_zeroes(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    return io_put_zeroes(io, MAX_PER_READ);
}

ssize_t device_put_random(struct io *io)
{
    static char chunk[16 * KIB];
    ssize_t done = 0;
    while (io->left && (size_t)done < MAX_PER_READ) {
        ssize_t moved = getrandom(chunk, MIN(io->left, sizeof(chunk)), 0);
        moved = moved < 0 ? -errno : io_put(io, chunk, (size_t)moved);
        if (moved <= 0)
            return done ? done : moved;
        done += moved;
    }
    return done;
}

static ssize_t read_random(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    return device_put_random(io);
}

static long random_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    return request == RNDGETENTCNT
               ? guest_write(caller->memory, argument, &(int){DEVICE_ENTROPY_BITS}, sizeof(int))
               : -EINVAL;
}

static ssize_t discard(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    size_t size = io->left;
    io_skip(io, size);
    return (ssize_t)size;
}

static ssize_t write_full(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    return -ENOSPC;
}

static int map_zeroes(struct caller *caller, struct file *file, bool shared)
{
    if (!shared || file_is_writable(file))
        return FILE_MAPS_ANONYMOUS;
    /* Anonymous memory could be made writable later, which this mapping must not. */
    AUTO_CLOSE int zeroes = memfd_create("zero", MFD_CLOEXEC);
    return zeroes < 0 || ftruncate(zeroes, INT64_MAX) ? -ENOMEM : host_reopen(zeroes, O_RDONLY);
}

/* Indexed by minor number. */
static const struct file_ops memory_devices[] = {
    [3] = {.read = read_nothing, .write = discard, .seek = file_seek_nowhere},
    [5] = {.read = read_zeroes, .write = discard, .seek = file_seek_nowhere, .map = map_zeroes},
    [7] = {.read = read_zeroes, .write = write_full, .seek = file_seek_nowhere},
    [8] = {.read = read_random, .write = discard, .seek = file_seek_nowhere, .ioctl = random_ioctl},
    [9] = {.read = read_random, .write = discard, .seek = file_seek_nowhere, .ioctl = random_ioctl},
};

int device_open(struct caller *caller, struct file *file)
{
    dev_t device = file->inode->special_device;
    if (major(device) != MEMORY_MAJOR)
        return tty_open_device(caller, file);
    if (minor(device) >= ARRAY_SIZE(memory_devices) || !memory_devices[minor(device)].read)
        return -ENXIO;
    file->ops = &memory_devices[minor(device)];
    return 0;
}
