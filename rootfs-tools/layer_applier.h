/*
 * Applies one layer's entries to a directory, and writes nothing outside it. Symlinks on the way to an entry,
 * the directory's own or the layer's, are resolved as if the directory were "/". One at an entry's own name
 * is replaced. A file is replaced and never rewritten, since it may have a hard link elsewhere.
 *
 * What is made belongs to the caller and has no set-id bit. Device nodes are passed over, and the directory
 * itself keeps its attributes.
 */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"
#include "rootfs-tools/layer_reader.h"

struct layer_applier {
    int root;
    struct map made;      /* the files that this layer has put there, which its removals leave alone */
    struct list all_made; /* the latest first */
    size_t devices;       /* passed over */
    bool links_set_id;    /* set by a caller that made every set-id file there, to allow hard links to them */
};

/* Borrows `root`. */
void layer_applier_init(struct layer_applier *applier, int root);
void layer_applier_free(struct layer_applier *applier);

/* The directory that holds an entry's `path`, which `make` makes if it is missing; or -errno. */
int layer_applier_open_parent(const struct layer_applier *applier, const char *path, bool make);

/* `entry` is the reader's present one; its paths may have been rewritten. These return 0 or -errno. */
int layer_applier_add(struct layer_applier *applier, struct layer_reader *reader,
                      const struct layer_entry *entry, struct error *error);
/* Gives the directories their modes and times, which could not be done while they were being filled. */
int layer_applier_finish(struct layer_applier *applier, struct error *error);
