/* Reads tars that may be compressed: an archive, or the layers of an image, each checked against its digests.
 */
#pragma once

#include "rootfs-tools/catalog.h"
#include "rootfs-tools/layer_reader.h"

/* Takes the entries of one tar, up to its end. Returns 0 or -errno. */
typedef int layer_consumer(struct layer_reader *reader, void *context, struct error *error);

/* Both return 0 or -errno. Damage may show only after `consume` has had all of a tar. */
int layers_read_archive(int fd, layer_consumer *consume, void *context, struct error *error);
/* From the lowest layer on. `config` is the image's, and `error` is also that of its document. */
int layers_read_image(int directory, const struct catalog_image *image, struct json config,
                      layer_consumer *consume, void *context, struct error *error);
