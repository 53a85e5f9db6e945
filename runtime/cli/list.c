#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/timestamp.h"
#include "runtime/cli/cli.h"
#include "runtime/container/durable.h"
#include "runtime/container/store.h"

/* The layout of runc's table. */
#define COLUMNS 6
#define NARROWEST_COLUMN 12
#define GAP 3

static const char help[] = "Usage: csbx [FLAG...] list [OPTION...]\n"
                           "\n"
                           "Lists the containers and the sandboxes in the state folder.\n"
                           "\n"
                           "  -f, --format FORMAT  table (default) or json\n"
                           "  -q, --quiet          print only the ids\n";

/* What is known of the containers so far, in each of the three forms. */
struct listing {
    struct buffer ids, cells, json; /* each cell ends with a NUL */
    struct json_writer writer;
    size_t widths[COLUMNS];
};

static void add_row(struct listing *listing, const char *const row[COLUMNS])
{
    for (int i = 0; i < COLUMNS; i++) {
        buffer_append(&listing->cells, row[i], strlen(row[i]) + 1);
        listing->widths[i] = MAX(listing->widths[i], strlen(row[i]) + GAP);
    }
}

static void add_container(struct listing *listing, const char *root, const char *id)
{
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    struct error error;
    int err = container_load(&container, root, id, CONTAINER_UNLOCKED, &error);
    if (err && err != -ENOENT)
        log_warning("%s", error.text);
    if (err)
        return;
    enum container_status status = container_status(&container);
    struct timestamp created = timestamp_format(container.record.created, true);
    char pid[16];
    snprintf(pid, sizeof(pid), "%d", status == CONTAINER_STOPPED ? 0 : container.record.broker.pid);
    add_row(listing, (const char *[]){id, pid, container_status_name(status), container.record.bundle,
                                      created.text, container_owner(&container)});
    buffer_printf(&listing->ids, "%s\n", id);
    json_open_object(&listing->writer, NULL);
    container_describe(&container, &listing->writer);
    json_close_object(&listing->writer);
}

static int add_all(struct listing *listing, const char *root, struct error *error)
{
    char store[PATH_MAX];
    store_find(store);
    if (durable_recover_all(store, root, error))
        log_warning("%s", error->text);
    int err = state_check_root(root, false, error);
    if (err)
        return err == -ENOENT ? 0 : err;
    struct dirent **entries;
    int count = scandir(root, &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT ? 0 : error_system(error, errno, "cannot read the state folder %s", root);
    for (int i = 0; i < count; i++) {
        if (state_is_valid_id(entries[i]->d_name))
            add_container(listing, root, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int print_table(const struct listing *listing, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    text.failed = listing->cells.failed;
    int column = 0;
    for (size_t at = 0; at < listing->cells.size; column = (column + 1) % COLUMNS) {
        const char *cell = listing->cells.data + at;
        if (column == COLUMNS - 1)
            buffer_printf(&text, "%s\n", cell);
        else
            buffer_printf(&text, "%-*s", (int)MAX(listing->widths[column], NARROWEST_COLUMN), cell);
        at += strlen(cell) + 1;
    }
    return cli_print_buffer(&text, error);
}

static void listing_free(struct listing *listing)
{
    buffer_free(&listing->ids);
    buffer_free(&listing->cells);
    buffer_free(&listing->json);
}

int cli_list(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *format = NULL;
    bool quiet = false;
    const struct cli_flag flags[] = {{"format", 'f', .value = &format}, {"quiet", 'q', .given = &quiet}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 0, .maximum = 0}, error);
    if (err)
        return MIN(err, 0);
    int as_json = cli_choice("invalid format option", format, (const char *[]){"table", "json", NULL}, error);
    if (as_json < 0)
        return as_json;

    CLEANUP(listing_free) struct listing listing = {.ids.limit = GIB, .cells.limit = GIB, .json.limit = GIB};
    listing.writer = json_writer_start(&listing.json, false);
    add_row(&listing, (const char *[]){"ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"});
    json_open_array(&listing.writer, NULL);
    err = add_all(&listing, options->state_root, error);
    json_close_array(&listing.writer);
    listing.json.failed |= json_writer_finish(&listing.writer) != 0;
    if (err)
        return err;
    if (quiet)
        return cli_print_buffer(&listing.ids, error);
    return as_json ? cli_print_buffer(&listing.json, error) : print_table(&listing, error);
}
