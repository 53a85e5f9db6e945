/* csbx rootfs */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/directory.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/options.h"
#include "base/text.h"
#include "rootfs-tools/bundle_config.h"
#include "rootfs-tools/catalog.h"
#include "rootfs-tools/commands.h"
#include "rootfs-tools/draft_directory.h"
#include "rootfs-tools/progress.h"
#include "rootfs-tools/unpack.h"

static const char help[] =
    "Usage: csbx rootfs [OPTION...] SOURCE DIR [-- COMMAND...]\n"
    "\n"
    "Makes the new folder DIR, a bundle: DIR/rootfs and DIR/config.json. SOURCE is an OCI layout, what\n"
    "`podman save` or `docker save` wrote, or a tar of a root; - is standard input. A COMMAND follows the\n"
    "image's entrypoint in place of its own.\n"
    "\n"
    "  --image NAME           which of several images: a name, a tag or an id\n"
    "  --platform OS/ARCH     which of several platforms (default: linux/amd64)\n"
    "  --plain                SOURCE is a tar of a root, whatever it looks like\n"
    "  -t, --tty              the bundle's process gets a terminal\n"
    "\n"
    "For example:\n"
    "  podman save python | csbx rootfs - python\n"
    "  csbx do --rootfs python/rootfs -- python3 -V\n";

#define ROOT "rootfs"
/* An archive is read once, into this directory of the draft. Only then is it known what it holds. */
#define UNPACKED "archive"

struct order {
    const char *source_name, *image, *platform;
    int source;
    bool source_is_directory, plain, terminal;
    char **command;
};

static int make_directory(int parent, const char *name, struct error *error)
{
    int fd = mkdirat(parent, name, 0755) ? -1 : openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_system(error, errno, "cannot make a folder") : fd;
}

static int unpack_image(const struct order *order, int directory, int draft, struct json_document *config,
                        struct unpack_omissions *omissions, struct error *error)
{
    CLEANUP(catalog_free) struct catalog catalog;
    if (catalog_read(&catalog, directory, error))
        return -error->code;
    const struct catalog_image *image =
        catalog_choose(&catalog, order->image, order->platform, "--image or --platform", error);
    if (!image || blob_parse(directory, &image->config, config, error))
        return -error->code;
    AUTO_CLOSE int root = make_directory(draft, ROOT, error);
    return root < 0 ? root
                    : layers_read_image(directory, image, json_root(config), unpack_layer,
                                        &(struct unpack_target){root, omissions}, error);
}

/* Makes the root, and gives the image's config. */
static int unpack_source(const struct order *order, int draft, struct json_document *config,
                         struct unpack_omissions *omissions, struct error *error)
{
    if (order->source_is_directory)
        return unpack_image(order, order->source, draft, config, omissions, error);
    AUTO_CLOSE int unpacked = make_directory(draft, UNPACKED, error);
    if (unpacked < 0 ||
        layers_read_archive(order->source, unpack_layer, &(struct unpack_target){unpacked, omissions}, error))
        return -error->code;

    if (!order->plain && catalog_is_in(unpacked)) {
        *omissions = (struct unpack_omissions){0};
        if (unpack_image(order, unpacked, draft, config, omissions, error))
            return -error->code;
        int err = directory_remove(draft, UNPACKED);
        return err ? error_system(error, -err, "cannot remove its unpacked copy") : 0;
    }
    if (order->image || order->platform)
        return error_set(error, EINVAL, "it is a tar of a root, so --image and --platform have no meaning");
    if (renameat(draft, UNPACKED, draft, ROOT))
        return error_system(error, errno, "cannot rename a folder");
    return json_parse(config, "{}", strlen("{}"), error);
}

static int write_config(const struct order *order, int draft, const char *draft_path, struct json config,
                        struct error *error)
{
    char root_path[2 * PATH_MAX];
    snprintf(root_path, sizeof(root_path), "%s/" ROOT, draft_path);
    AUTO_CLOSE int root = openat(draft, ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return error_system(error, errno, ROOT);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    const struct bundle_request request = {root, root_path, json_member(config, "config"), order->command,
                                           order->terminal};
    if (bundle_config_write(&request, &text, error))
        return -error->code;
    AUTO_CLOSE int fd = openat(draft, "config.json", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int err = fd < 0 ? -errno : fd_write_all(fd, text.data, text.size);
    return err ? error_system(error, -err, "config.json") : 0;
}

static void warn_of(const struct order *order, size_t count, const char *thing)
{
    if (count)
        log_warning("%s: passed over %zu %s%s", order->source_name, count, thing, count == 1 ? "" : "s");
}

static int fill_bundle(int draft, const char *draft_path, void *context, struct error *error)
{
    const struct order *order = context;
    CLEANUP(json_free) struct json_document config = {0};
    struct unpack_omissions omissions = {0};
    umask(022);
    int err = unpack_source(order, draft, &config, &omissions, error);
    progress_clear();
    if (err || write_config(order, draft, draft_path, json_root(&config), error))
        return error_prefix(error, "%s", order->source_name);
    warn_of(order, omissions.devices, "device node");
    warn_of(order, omissions.attributes, "extended attribute");
    return 0;
}

int archive_rootfs(int argc, char **argv, struct error *error)
{
    struct order order = {0};
    const struct cli_flag flags[] = {{"image", .value = &order.image},
                                     {"platform", .value = &order.platform},
                                     {"plain", .given = &order.plain},
                                     {"tty", 't', .given = &order.terminal},
                                     {0}};
    int err =
        cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 2, .maximum = INT_MAX}, error);
    if (err)
        return MIN(err, 0);
    bool piped = !strcmp(argv[optind], "-");
    order.source_name = piped ? "standard input" : argv[optind];
    order.command = argv + optind + 2;

    struct stat status;
    AUTO_CLOSE int source = order.source =
        piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(argv[optind], O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (source < 0 || fstat(source, &status))
        return error_system(error, errno, "%s", order.source_name);
    if (isatty(source))
        return error_set(error, EINVAL, "%s is a terminal; pipe an archive in, or name one",
                         order.source_name);
    order.source_is_directory = S_ISDIR(status.st_mode);
    if (order.source_is_directory && (order.plain || !catalog_is_in(source)))
        return error_set(error, EINVAL, "%s is no image and no tar; `csbx do --rootfs` takes a root as it is",
                         order.source_name);
    return draft_directory_make(argv[optind + 1], fill_bundle, &order, error);
}
