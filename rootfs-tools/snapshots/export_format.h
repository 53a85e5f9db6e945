/*
 * An exported snapshot is a tar of an OCI layout with one image of one layer. A layer cannot say all that an
 * index does, so beside the layout lies a directory that other programs pass over:
 *
 *   csbx/manifest, csbx/index   as in the store
 *   csbx/unlisted.tar           the files with bytes that have no entry in the layer, named by their numbers
 *   csbx/order                  the node of each regular file in the layer and then in that tar, as a
 * uint32_t
 *
 * So the bytes are in the archive once, and an import takes all else from the index.
 */
#pragma once

#include "snapshot/manifest.h"

#define EXPORT_DIRECTORY "csbx"
#define EXPORT_MANIFEST EXPORT_DIRECTORY "/" MANIFEST_FILE
#define EXPORT_UNLISTED EXPORT_DIRECTORY "/unlisted.tar"
#define EXPORT_ORDER EXPORT_DIRECTORY "/order"

/* The image's name is this and the snapshot's, which is always a valid tag. */
#define EXPORT_REPOSITORY "localhost/csbx-snapshot:"
