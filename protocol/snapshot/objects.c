/* The writer's data objects. */
#include <elf.h>
#include <errno.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "protocol/snapshot/writer_internal.h"

/* A later snapshot that shares one file of a pack keeps all of it. */
#define PACK_BYTES (4 * MIB)
/* With more new objects than this, one syncfs is quicker than an fsync of each. */
#define MAX_SEPARATE_SYNCS 512

static uint32_t object_count(const struct snapshot_writer *writer)
{
    return (uint32_t)(writer->objects.size / sizeof(struct snapshot_object_state));
}

static int add_object(struct snapshot_writer *writer, bool linked)
{
    if (object_count(writer) == SNAPSHOT_MAX_RECORDS)
        return -EFBIG;
    buffer_append(&writer->objects, &(struct snapshot_object_state){.linked = linked},
                  sizeof(struct snapshot_object_state));
    return writer->objects.failed ? -ENOMEM : (int)object_count(writer);
}

static int create_object(const struct snapshot_writer *writer, uint32_t number)
{
    return (int)errno_result(openat(writer->directory, snapshot_object_name(number).text,
                                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
}

/* Starts the write-back too, so that the syncs at the end have less to wait for. */
static int seal_object(int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = SNAPSHOT_OBJECT_TIME}};
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return (int)errno_result(futimens(fd, times));
}

static int write_at(int fd, uint64_t offset, const void *bytes, size_t size)
{
    return lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : fd_write_all(fd, bytes, size);
}

static int write_pack(struct snapshot_writer *writer)
{
    if (!writer->pack_number)
        return 0;
    AUTO_CLOSE int fd = create_object(writer, writer->pack_number);
    int err = fd < 0 ? fd : fd_write_all(fd, writer->pack.data, writer->pack.size);
    writer->pack_number = 0;
    buffer_truncate(&writer->pack, 0);
    return err ? err : seal_object(fd);
}

/* Gives the present file an object of its own, with the bytes that it has had so far. */
static int unpack_file(struct snapshot_writer *writer)
{
    int number = add_object(writer, false);
    writer->fd = number < 0 ? number : create_object(writer, (uint32_t)number);
    if (writer->fd < 0)
        return writer->fd;
    writer->object = (uint32_t)number;
    int err = fd_write_all(writer->fd, buffer_text(&writer->pack) + writer->start_in_pack,
                           writer->pack.size - writer->start_in_pack);
    buffer_truncate(&writer->pack, writer->start_in_pack);
    return err;
}

int snapshot_writer_begin_file(struct snapshot_writer *writer, uint64_t size)
{
    if (size > INT64_MAX)
        return -EFBIG;
    int err = writer->pack.size >= PACK_BYTES ? write_pack(writer) : 0;
    writer->size = size;
    writer->data_pages = 0;
    writer->start_in_pack = writer->pack.size;
    writer->hash = (struct content_hash){0};
    writer->cloned = false;
    return err || size <= SNAPSHOT_MAX_PACKED_BYTES ? err : unpack_file(writer);
}

void snapshot_writer_try_clone(struct snapshot_writer *writer, int fd)
{
    writer->cloned = writer->fd >= 0 && !ioctl(writer->fd, FICLONE, fd);
}

static uint64_t pages_for(uint64_t bytes)
{
    return ROUND_UP(bytes, SNAPSHOT_PAGE_BYTES) / SNAPSHOT_PAGE_BYTES;
}

int snapshot_writer_add_bytes(void *context, uint64_t offset, const void *bytes, size_t size)
{
    struct snapshot_writer *writer = context;
    uint64_t reached = writer->hash.offset;
    if (offset < reached || offset > writer->size || size > writer->size - offset)
        return -EINVAL;
    if (!size)
        return 0;
    writer->data_pages += pages_for(offset + size) - MAX(offset / SNAPSHOT_PAGE_BYTES, pages_for(reached));
    content_hash_skip_to(&writer->hash, offset);
    content_hash_add(&writer->hash, bytes, size);
    int err = writer->fd < 0 && offset > reached ? unpack_file(writer) : 0;
    if (err || writer->fd >= 0)
        return err || writer->cloned ? err : write_at(writer->fd, offset, bytes, size);
    buffer_append(&writer->pack, bytes, size);
    return writer->pack.failed ? -ENOMEM : 0;
}

static int end_packed_file(struct snapshot_writer *writer, struct snapshot_contents *contents)
{
    contents->stored = (uint32_t)(writer->pack.size - writer->start_in_pack);
    if (!contents->stored)
        return 0;
    int number = writer->pack_number ? (int)writer->pack_number : add_object(writer, false);
    if (number < 0)
        return number;
    contents->storage = SNAPSHOT_PACKED;
    contents->object = writer->pack_number = (uint32_t)number;
    contents->offset = (uint32_t)writer->start_in_pack;
    return 0;
}

int snapshot_writer_end_file(struct snapshot_writer *writer, struct snapshot_file *out)
{
    *out = (struct snapshot_file){{.hash = content_hash_result(&writer->hash)},
                                  writer->size,
                                  writer->data_pages * (SNAPSHOT_PAGE_BYTES / 512)};
    /* Programs and libraries are mapped, which takes a file of their own. */
    bool is_elf = writer->pack.size >= writer->start_in_pack + SELFMAG &&
                  !memcmp(writer->pack.data + writer->start_in_pack, ELFMAG, SELFMAG);
    int err = is_elf ? unpack_file(writer) : 0;
    if (err || writer->fd < 0)
        return err ? err : end_packed_file(writer, &out->contents);
    out->contents.storage = SNAPSHOT_WHOLE;
    out->contents.object = writer->object;
    AUTO_CLOSE int fd = fd_take(&writer->fd);
    return ftruncate(fd, (off_t)writer->size) ? -errno : seal_object(fd);
}

int snapshot_writer_link_object(struct snapshot_writer *writer, const struct snapshot_reader *from,
                                uint32_t object)
{
    if (linkat(snapshot_reader_directory(from), snapshot_object_name(object).text, writer->directory,
               snapshot_object_name(object_count(writer) + 1).text, 0))
        return -errno;
    return add_object(writer, true);
}

static int sync_object(const struct snapshot_writer *writer, uint32_t number)
{
    AUTO_CLOSE int fd = openat(writer->directory, snapshot_object_name(number).text, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) ? -errno : 0;
}

int snapshot_objects_finish(struct snapshot_writer *writer)
{
    const struct snapshot_object_state *states = (const void *)writer->objects.data;
    size_t unsynced = 0;
    int err = write_pack(writer);
    for (uint32_t i = 0; !err && i < object_count(writer); i++) {
        unsynced += states[i].used && !states[i].linked;
        if (!states[i].used)
            err = (int)errno_result(unlinkat(writer->directory, snapshot_object_name(i + 1).text, 0));
    }
    if (!err && unsynced > MAX_SEPARATE_SYNCS)
        return (int)errno_result(syncfs(writer->directory));
    for (uint32_t i = 0; !err && i < object_count(writer); i++)
        if (states[i].used && !states[i].linked)
            err = sync_object(writer, i + 1);
    return err;
}
