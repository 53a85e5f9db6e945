/*
 * A snapshot's trees as one OCI layer, and the files that the layer lacks as a second tar (export_format.h).
 * The same snapshot always gives the same bytes. Nothing is read from the host's directories under the
 * snapshot, since its manifest may be a stranger's.
 */
#pragma once

#include "protocol/snapshot/reader.h"
#include "rootfs-tools/snapshots/output.h"

struct export_layer {
    struct snapshot_reader *reader;
    struct buffer trees; /* of struct export_tree, sorted by place */
    struct buffer order; /* see EXPORT_ORDER; complete after both tars */
    /*
     * Names that a layer cannot give: those whose contents are the host's, those that look like whiteouts,
     * and paths that are too long.
     */
    size_t omitted;
    char first_omitted[PATH_MAX];

    uint32_t *first_names; /* by node: where its first path is in `paths`, or 0 if it has had no entry */
    struct buffer paths, path, text, header, extents;
    struct output *output;
};

/* Borrows `reader`. All return 0 or -errno, the reader's or the output's. Either way the caller frees
 * `layer`. */
int export_layer_init(struct export_layer *layer, struct snapshot_reader *reader);
void export_layer_free(struct export_layer *layer);

/* Each writes a whole tar. The second goes with the last call of the first. */
int export_layer_write(struct export_layer *layer, struct output *output);
int export_layer_write_unlisted(struct export_layer *layer, struct output *output);
