/*
 * Flattens an image's layers into one tree of a snapshot. Names and attributes are kept in memory, and bytes
 * go to the snapshot's writer as they come. No name of the image ever reaches the host, and owners are only
 * numbers in the index, so an ordinary user gets what root does.
 *
 * Entries mean what they do to layer_applier.h. Device nodes are passed over, and so are the extended
 * attributes that unpack.h does not give to root.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "protocol/snapshot/writer.h"
#include "rootfs-tools/layers.h"
#include "snapshot/draft.h"

struct image_tree {
    struct snapshot_draft *draft;
    struct snapshot_writer *writer;
    struct image_inode *root;
    struct map names;          /* by directory and text */
    struct buffer allocations; /* of pointers: what a later layer removes is freed only at the end */
    uint32_t layer;            /* the present one, from 1 */
};

/* Borrows both. Returns 0 or -errno, as do the next two. Either way the caller frees `tree`. */
int image_tree_init(struct image_tree *tree, struct snapshot_draft *draft, struct snapshot_writer *writer,
                    struct error *error);
/* A layer_consumer, whose context is the tree. */
int image_tree_add_layer(struct layer_reader *reader, void *context, struct error *error);
/* Gives the writer the result, as the tree "/". */
int image_tree_write(struct image_tree *tree, struct error *error);
void image_tree_free(struct image_tree *tree);
