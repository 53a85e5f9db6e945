#include "protocol/changes_assembly.h"

#include <errno.h>
#include <string.h>

#include "base/disk_space.h"
#include "base/fd.h"

/* A layer of this size may go into the disk's reserve, so that a nearly full disk costs no job its work. */
#define MIN_ROOM (64 * MIB)

uint64_t changes_measure_room(int fd)
{
    struct statfs status;
    return fstatfs(fd, &status) ? MIN_ROOM : MAX(disk_space_above_reserve(&status), MIN_ROOM);
}

static int write_bytes(struct changes_assembly *assembly, const void *bytes, size_t size)
{
    content_hash_add(&assembly->checksum, bytes, size);
    return fd_write_all(assembly->file, bytes, size);
}

static int write_comment(struct changes_assembly *assembly)
{
    AUTO_BUFFER struct buffer blocks = BUFFER_INIT(PAGE_BYTES);
    tar_append_comment(&blocks, CHANGES_VERSION);
    return blocks.failed ? -ENOMEM : write_bytes(assembly, blocks.data, blocks.size);
}

int changes_assembly_add(struct changes_assembly *assembly, const char *bytes, size_t size)
{
    /* Tar readers fail on a global header that no entry follows. */
    int err = !assembly->received && size && bytes[0] ? write_comment(assembly) : 0;
    size_t held = assembly->received % TAR_BLOCK_BYTES,
           filling = held ? MIN(size, TAR_BLOCK_BYTES - held) : 0;
    size_t whole = ROUND_DOWN(size - filling, TAR_BLOCK_BYTES);
    assembly->received += size;
    memcpy(assembly->rest + held, bytes, filling);
    if (!err && held + filling == TAR_BLOCK_BYTES)
        err = write_bytes(assembly, assembly->rest, TAR_BLOCK_BYTES);
    memcpy(assembly->rest, bytes + filling + whole, size - filling - whole);
    return err ?: write_bytes(assembly, bytes + filling, whole);
}

int changes_assembly_finish(struct changes_assembly *assembly, const struct buffer *context, uint64_t *lost)
{
    struct changes_stream_end end;
    memcpy(&end, assembly->rest, sizeof(end));
    if (assembly->received % TAR_BLOCK_BYTES != sizeof(end) || end.magic != CHANGES_STREAM_MAGIC)
        return -EPIPE;
    AUTO_BUFFER struct buffer tail = BUFFER_INIT(GIB);
    buffer_append(&tail, context->data, context->size);
    buffer_align(&tail, TAR_BLOCK_BYTES);
    content_hash_add(&assembly->checksum, tail.data, tail.size);
    changes_append_footer(&tail, &(struct changes_footer){end.manifest_bytes, context->size,
                                                          content_hash_result(&assembly->checksum)});
    *lost = end.lost;
    return tail.failed || context->failed ? -ENOMEM : fd_write_all(assembly->file, tail.data, tail.size);
}
