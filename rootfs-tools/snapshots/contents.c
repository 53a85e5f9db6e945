#include "rootfs-tools/snapshots/contents.h"

#include <errno.h>

int contents_fail(int code, struct error *error)
{
    if (code == EINVAL || code == EBADMSG)
        return error_set(error, EBADMSG, "it is damaged; save or copy it again");
    if (code == EFBIG || code == ENOMEM)
        return error_set(error, code, "it has more files, or larger ones, than a snapshot can hold here");
    return snapshot_draft_fail(code, error);
}

int contents_store(struct snapshot_draft *draft, struct snapshot_writer *writer, struct layer_reader *reader,
                   const struct layer_entry *entry, struct snapshot_file *out, struct error *error)
{
    int err = snapshot_writer_begin_file(writer, entry->size);
    while (!err) {
        struct reader bytes = {0};
        uint64_t offset = 0;
        int result = layer_reader_next_run(reader, entry, &bytes, &offset, error);
        if (result < 0)
            return result;
        if (!result)
            break;
        /* Each run of a sparse file takes a block at least. */
        err = snapshot_draft_reserve(draft, bytes.size + SNAPSHOT_PAGE_BYTES)
                  ?: snapshot_writer_add_bytes(writer, offset, bytes.data, bytes.size);
    }
    err = err ?: snapshot_writer_end_file(writer, out);
    return err ? contents_fail(-err, error) : 0;
}
