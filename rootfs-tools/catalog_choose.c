/* Which of a catalog's images is meant. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "rootfs-tools/catalog.h"

#define HOST_PLATFORM "linux/amd64"
#define SHORT_ID_DIGITS 12

enum fit {
    FIT_NONE,
    FIT_LOOSE,
    FIT_EXACT,
};

static const char *id_of(const struct catalog_image *image)
{
    return *image->config.digest ? strchr(image->config.digest, ':') + 1 : image->config.path;
}

/* Whether `wanted` is all of `name`, or all that follows one of its slashes or colons. */
static bool is_tail(const char *name, const char *wanted)
{
    size_t length = strlen(name), tail = strlen(wanted);
    return tail <= length && !strcmp(name + length - tail, wanted) &&
           (tail == length || strchr("/:", name[length - tail - 1]));
}

static enum fit fit_name(const struct catalog_image *image, const char *wanted)
{
    if (!wanted || !strcmp(image->name, wanted) || !strcmp(image->config.digest, wanted))
        return FIT_EXACT;
    char latest[2 * sizeof(image->name)];
    snprintf(latest, sizeof(latest), "%s:latest", wanted);
    bool is_id = strlen(wanted) >= SHORT_ID_DIGITS && !strncmp(id_of(image), wanted, strlen(wanted));
    return is_id || is_tail(image->name, wanted) || is_tail(image->name, latest) ? FIT_LOOSE : FIT_NONE;
}

static enum fit fit_platform(const struct catalog_image *image, const char *wanted)
{
    size_t length = strlen(wanted);
    if (!strcmp(image->platform, wanted))
        return FIT_EXACT;
    bool is_variant = !strncmp(image->platform, wanted, length) && image->platform[length] == '/';
    return is_variant || !*image->platform ? FIT_LOOSE : FIT_NONE;
}

static const struct catalog_image *refuse(const struct catalog *catalog, const char *why, const char *how,
                                          struct error *error)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(MIB);
    catalog_for_each (image, catalog) {
        char id[SHORT_ID_DIGITS + 1];
        snprintf(id, sizeof(id), "%.*s", SHORT_ID_DIGITS, id_of(image));
        buffer_printf(&list, "%s%s (%s)", list.size ? ", " : "", TEXT_SHOW(*image->name ? image->name : id),
                      TEXT_SHOW(*image->platform ? image->platform : "any platform"));
    }
    error_set(error, EINVAL, "%s; choose with %s among %s", why, how, buffer_text(&list));
    return NULL;
}

const struct catalog_image *catalog_choose(const struct catalog *catalog, const char *name,
                                           const char *platform, const char *how, struct error *error)
{
    const struct catalog_image *best = NULL;
    unsigned best_rank = 0;
    bool tied = false;
    platform = platform ?: HOST_PLATFORM;
    catalog_for_each (image, catalog) {
        enum fit by_name = fit_name(image, name), by_platform = fit_platform(image, platform);
        unsigned rank = by_name && by_platform ? by_name * FIT_EXACT + by_platform : 0;
        if (rank > best_rank) {
            best = image;
            best_rank = rank;
            tied = false;
        } else if (best && rank == best_rank && strcmp(id_of(image), id_of(best)) != 0) {
            tied = true;
        }
    }
    if (best && !tied)
        return best;
    char why[512];
    snprintf(why, sizeof(why), "it has %s%s%.200s for %.100s", tied ? "several images" : "no image",
             name ? " named " : "", name ?: "", platform);
    return refuse(catalog, why, how, error);
}
