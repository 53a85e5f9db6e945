#include "sentry/vfs/io.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static ssize_t move_guest(struct io *io, enum guest_direction direction, struct iovec local)
{
    static struct guest_range window[IOV_MAX];
    size_t count = 0, skip = io->done, wanted = local.iov_len;
    for (size_t i = 0; i < io->range_count && wanted; i++) {
        struct guest_range range = io->ranges[i];
        if (skip >= range.size) {
            skip -= range.size;
            continue;
        }
        window[count] = (struct guest_range){range.start + skip, MIN(range.size - skip, wanted)};
        wanted -= window[count++].size;
        skip = 0;
    }
    struct guest_memory *memory = io->context;
    return memory->copy(memory, direction, local, window, count);
}

struct io io_for_guest(struct guest_memory *memory, const struct guest_range *ranges, size_t count)
{
    struct io io = {.move = move_guest, .context = memory, .ranges = ranges, .range_count = count};
    for (size_t i = 0; i < count; i++)
        io.left += ranges[i].size;
    return io;
}

static ssize_t move_local(struct io *io, enum guest_direction direction, struct iovec local)
{
    char *own = (char *)io->context + io->done;
    if (direction == TO_GUEST)
        memcpy(own, local.iov_base, local.iov_len);
    else
        memcpy(local.iov_base, own, local.iov_len);
    return (ssize_t)local.iov_len;
}

struct io io_for_local(void *data, size_t size)
{
    return (struct io){.move = move_local, .context = data, .left = size};
}

void io_skip(struct io *io, size_t size)
{
    io->done += size;
    io->left -= size;
}

void io_rewind(struct io *io, size_t size)
{
    io->done -= size;
    io->left += size;
}

static ssize_t move(struct io *io, enum guest_direction direction, void *data, size_t size)
{
    size = MIN(size, io->left);
    if (!size)
        return 0;
    ssize_t moved = io->move(io, direction, (struct iovec){data, size});
    if (moved > 0)
        io_skip(io, (size_t)moved);
    return moved;
}

ssize_t io_put(struct io *io, const void *data, size_t size)
{
    return move(io, TO_GUEST, (void *)data, size);
}

ssize_t io_get(struct io *io, void *data, size_t size)
{
    return move(io, FROM_GUEST, data, size);
}

static int move_all(struct io *io, enum guest_direction direction, void *data, size_t size)
{
    ssize_t moved = move(io, direction, data, size);
    if (moved < 0)
        return (int)moved;
    if ((size_t)moved == size)
        return 0;
    io_rewind(io, (size_t)moved);
    return -EFAULT;
}

int io_put_all(struct io *io, const void *data, size_t size)
{
    return move_all(io, TO_GUEST, (void *)data, size);
}

int io_get_all(struct io *io, void *data, size_t size)
{
    return move_all(io, FROM_GUEST, data, size);
}

static ssize_t move_spans(struct io *io, enum guest_direction direction, const struct iovec spans[2])
{
    ssize_t first = move(io, direction, spans[0].iov_base, spans[0].iov_len);
    if (first < (ssize_t)spans[0].iov_len)
        return first;
    ssize_t second = move(io, direction, spans[1].iov_base, spans[1].iov_len);
    return second < 0 && first ? first : first + second;
}

ssize_t io_put_spans(struct io *io, const struct iovec spans[2])
{
    return move_spans(io, TO_GUEST, spans);
}

ssize_t io_get_spans(struct io *io, const struct iovec spans[2])
{
    return move_spans(io, FROM_GUEST, spans);
}

ssize_t io_put_ring(struct io *io, const struct ring *ring, size_t offset, size_t size)
{
    if (offset >= ring->size)
        return 0;
    struct iovec spans[2];
    ring_spans(ring, offset, MIN(size, ring->size - offset), spans);
    return io_put_spans(io, spans);
}

ssize_t io_get_ring(struct io *io, struct ring *ring, size_t size)
{
    size = MIN(size, io->left);
    int err = ring_reserve(ring, size);
    if (err)
        return err;
    struct iovec spans[2];
    ring_spans(ring, ring->size, size, spans);
    ssize_t moved = io_get_spans(io, spans);
    if (moved > 0)
        ring_commit(ring, (size_t)moved);
    return moved;
}

ssize_t io_put_zeroes(struct io *io, size_t size)
{
    static char zeroes[64 * KIB];
    size_t done = 0;
    while (done < size && io->left) {
        ssize_t moved = io_put(io, zeroes, MIN(size - done, sizeof(zeroes)));
        if (moved <= 0)
            return done ? (ssize_t)done : moved;
        done += (size_t)moved;
    }
    return (ssize_t)done;
}
