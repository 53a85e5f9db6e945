/* From a tar's entry into a snapshot that is being written. */
#pragma once

#include "protocol/snapshot/writer.h"
#include "rootfs-tools/layer_reader.h"
#include "snapshot/draft.h"

/* Stores the bytes of the reader's present entry, a regular file. Returns 0 or -errno. */
int contents_store(struct snapshot_draft *draft, struct snapshot_writer *writer, struct layer_reader *reader,
                   const struct layer_entry *entry, struct snapshot_file *out, struct error *error);

/* Records a failure of the writer, which is the disk's fault or the archive's. Returns -code. */
int contents_fail(int code, struct error *error);
