#include "runtime/sandbox/snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/timestamp.h"
#include "runtime/cli/cli.h"
#include "runtime/container/store.h"
#include "runtime/sandbox/sandbox.h"

static const char help[] =
    "Usage: csbx [FLAG...] snapshot create [--replace] SANDBOX NAME\n"
    "       csbx [FLAG...] snapshot list [--images] [--format FORMAT] [--quiet]\n"
    "       csbx [FLAG...] snapshot delete NAME...\n"
    "       csbx [FLAG...] snapshot export NAME [FILE]\n"
    "       csbx [FLAG...] snapshot import [--image IMAGE] FILE [NAME]\n"
    "\n"
    "A snapshot has all the files of a sandbox at one instant. `csbx up` and `csbx do` start from one with\n"
    "--from NAME, and `csbx rollback` returns to one. export writes an OCI image, which podman loads. "
    "import\n"
    "reads such an export, or any image. A FILE of - is a standard stream.\n"
    "\n"
    "  --replace            take the place of a snapshot that has the name\n"
    "  --images             list the images that --image has unpacked; delete takes their names too\n"
    "  -f, --format FORMAT  table (default) or json\n"
    "  -q, --quiet          print only the names\n"
    "  -o, --output FILE    another way to give export its FILE (default: -)\n"
    "  --image IMAGE        which of several images in FILE: a name, a tag or an id\n";

typedef int action(const struct sandbox_place *place, int argc, char **argv, struct error *error);

static int create(const struct sandbox_place *place, int argc, char **argv, struct error *error)
{
    bool replace = false;
    const struct cli_flag flags[] = {{"replace", .given = &replace}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 2, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    /* A limit on the size of files is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    return sandbox_open(&sandbox, place, argv[optind], error)
               ?: (replace ? snapshot_replace : snapshot_create)(&sandbox, argv[optind + 1], NULL, error);
}

static int print_json(const struct buffer *infos, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_array(&writer, NULL);
    buffer_for_each (info, infos, const struct snapshot_info) {
        json_open_object(&writer, NULL);
        json_put_string(&writer, "name", info->name);
        json_put_boolean(&writer, "damaged", info->damaged);
        if (!info->damaged) {
            json_put_string(&writer, "created", timestamp_format(info->created, true).text);
            json_put_string(&writer, "sandbox", info->sandbox);
            json_put_string(&writer, "root", info->root);
            json_put_unsigned(&writer, "files", info->files);
            json_put_unsigned(&writer, "bytes", info->bytes);
        }
        json_close_object(&writer);
    }
    json_close_array(&writer);
    return cli_print_json(&writer, error);
}

static void append_size(struct buffer *text, uint64_t bytes)
{
    const char *unit = "KMGTPE";
    double size = (double)bytes / KIB;
    for (; size >= 1000 && unit[1]; unit++)
        size /= KIB;
    buffer_printf(text, "%6.1f%c", size, *unit);
}

static int print_table(const struct buffer *infos, bool quiet, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    int name_width = (int)strlen("NAME"), sandbox_width = (int)strlen("SANDBOX");
    buffer_for_each (info, infos, const struct snapshot_info) {
        name_width = MAX(name_width, (int)strlen(info->name));
        sandbox_width = MAX(sandbox_width, (int)strlen(info->sandbox));
    }
    if (!quiet)
        buffer_printf(&text, "%-*s   %-20s   %8s   %7s   %-*s   ROOT\n", name_width, "NAME", "CREATED",
                      "FILES", "SIZE", sandbox_width, "SANDBOX");
    buffer_for_each (info, infos, const struct snapshot_info) {
        if (quiet) {
            buffer_printf(&text, "%s\n", info->name);
        } else if (info->damaged) {
            buffer_printf(&text, "%-*s   damaged, or made by a newer csbx\n", name_width, info->name);
        } else {
            buffer_printf(&text, "%-*s   %-20s   %8" PRIu64 "   ", name_width, info->name,
                          timestamp_format(info->created, false).text, info->files);
            append_size(&text, info->bytes);
            buffer_printf(&text, "   %-*s   %s\n", sandbox_width, *info->sandbox ? info->sandbox : "-",
                          info->root);
        }
    }
    return cli_print_buffer(&text, error);
}

static int list(const struct sandbox_place *place, int argc, char **argv, struct error *error)
{
    const char *format = NULL;
    bool quiet = false, images = false;
    const struct cli_flag flags[] = {{"format", 'f', .value = &format},
                                     {"quiet", 'q', .given = &quiet},
                                     {"images", .given = &images},
                                     {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 0, .maximum = 0}, error);
    if (err)
        return MIN(err, 0);
    int as_json = cli_choice("--format", format, (const char *[]){"table", "json", NULL}, error);
    AUTO_BUFFER struct buffer infos = BUFFER_INIT(GIB);
    if (as_json < 0 || (images ? snapshot_list_images : snapshot_list)(place, &infos, error))
        return -error->code;
    return as_json && !quiet ? print_json(&infos, error) : print_table(&infos, quiet, error);
}

/* Like rm, it goes on after a failure. */
static int delete_all(const struct sandbox_place *place, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, .minimum = 1, .maximum = INT_MAX}, error);
    if (err)
        return MIN(err, 0);
    for (int i = optind; i < argc; i++) {
        struct error own;
        if (!snapshot_delete(place, argv[i], &own))
            continue;
        if (err)
            log_error("%s", error->text);
        *error = own;
        err = -own.code;
    }
    return err;
}

/* csbx-archive takes the store on trust, so it is checked here. */
static int run_archiver(const struct sandbox_place *place, const char *const words[4], struct error *error)
{
    AUTO_CLOSE int store = store_open(place->store, ".", true, error);
    const char *arguments[] = {words[0], place->store, words[1], words[2], words[3]};
    return store < 0 ? store : cli_archive(NULL, ARRAY_SIZE(arguments), (char **)arguments, error);
}

static int export(const struct sandbox_place *place, int argc, char **argv, struct error *error)
{
    const char *file = NULL;
    const struct cli_flag flags[] = {{"output", 'o', .value = &file}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    if (file && argv[optind + 1])
        return error_set(error, EINVAL, "give the file once: by --output, or after the name");
    return run_archiver(place, (const char *[]){"export-snapshot", argv[optind], file ?: argv[optind + 1] ?: "-", NULL},
                        error);
}

static int import(const struct sandbox_place *place, int argc, char **argv, struct error *error)
{
    const char *image = "";
    const struct cli_flag flags[] = {{"image", .value = &image}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    return run_archiver(place, (const char *[]){"import-snapshot", argv[optind], image, argv[optind + 1]},
                        error);
}

int cli_snapshot(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    static const struct {
        const char *name;
        action *run;
    } actions[] = {
        {"create", create}, {"list", list}, {"delete", delete_all}, {"export", export}, {"import", import}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, NULL, 1, INT_MAX, true}, error);
    if (err)
        return MIN(err, 0);
    int first = optind;
    optind = 0;
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        if (strcmp(argv[first], actions[i].name) != 0)
            continue;
        struct sandbox_place place;
        /* cli_parse() names the command in its messages. */
        char command[32];
        snprintf(command, sizeof(command), "snapshot %s", actions[i].name);
        argv[first] = command;
        return sandbox_place_find(&place, options->state_root, error)
                   ?: actions[i].run(&place, argc - first, argv + first, error);
    }
    return error_set(error, EINVAL, "snapshot has no \"%.80s\": give create, list, delete, export or import",
                     argv[first]);
}
