/* Makes a snapshot again from its export (export_format.h), which is hostile. */
#pragma once

#include "protocol/snapshot/writer.h"
#include "rootfs-tools/catalog.h"
#include "snapshot/draft.h"

/*
 * `directory` has the unpacked export, and `image` and `config` are of its layout. Gives the writer all of
 * the snapshot, and the draft its manifest's records. Returns 0 or -errno.
 */
int restore_export(int directory, const struct catalog_image *image, struct json config,
                   struct snapshot_draft *draft, struct snapshot_writer *writer,
                   struct snapshot_lineage *lineage, struct error *error);
