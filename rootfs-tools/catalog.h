/*
 * The images in a directory: an OCI layout, an unpacked archive of `docker save`, or podman's docker-dir. All
 * of it is hostile.
 */
#pragma once

#include "rootfs-tools/blob.h"

/* One name and one platform of an image. An image with two tags is there twice. */
struct catalog_image {
    char name[256];    /* may be empty */
    char platform[64]; /* OS/ARCHITECTURE[/VARIANT]; empty if it does not say */
    struct blob config;
    struct buffer layers; /* of struct blob, the lowest first */
};

struct catalog {
    int directory;
    struct buffer images; /* of struct catalog_image */
    size_t documents;     /* read so far */
};

/* Tells such a directory from a root file system, which may have a manifest.json too. */
bool catalog_is_in(int directory);

/* Borrows `directory`. Returns 0 or -errno; either way the caller frees `catalog`. */
int catalog_read(struct catalog *catalog, int directory, struct error *error);
void catalog_free(struct catalog *catalog);

/*
 * The one image that fits, or NULL and an error that lists them and says `how` to choose. `name` and
 * `platform` may be NULL.
 */
const struct catalog_image *catalog_choose(const struct catalog *catalog, const char *name,
                                           const char *platform, const char *how, struct error *error);

#define catalog_for_each(item, catalog) \
    for (struct catalog_image *item = (struct catalog_image *)(catalog)->images.data; \
         (char *)(item) != (catalog)->images.data + (catalog)->images.size; (item)++)
