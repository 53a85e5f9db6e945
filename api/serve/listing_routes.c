/* The list of sandboxes, and its filters. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/control.h"
#include "api/serve/routes.h"

struct filter {
    bool running, paused;
    const char *template;
    int64_t started_after;
    struct buffer metadata; /* see decode_metadata_filter() */
};

static void free_filter(struct filter *filter)
{
    buffer_free(&filter->metadata);
}

/* One SDK repeats the parameter, and the other separates the states by commas. */
static enum MHD_Result add_states(void *context, enum MHD_ValueKind kind, const char *key, const char *value)
{
    struct filter *filter = context;
    if (!strcmp(key, "state") && value) {
        filter->running |= strstr(value, "running") != NULL;
        filter->paused |= strstr(value, "paused") != NULL;
    }
    return MHD_YES;
}

static int read_filter(struct request *request, struct filter *filter)
{
    const char *after = request_query(request, "startedAfter");
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, add_states, filter);
    if (!filter->running && !filter->paused) {
        if (*(request_query(request, "state") ?: ""))
            return error_set(&request->error, EINVAL, "state is neither running nor paused");
        filter->running = filter->paused = true;
    }
    filter->template = request_query(request, "template");
    if (after && !decode_time(after, &filter->started_after))
        return error_set(&request->error, EINVAL, "startedAfter is not a time such as 2030-01-31T12:00:00Z");
    return decode_metadata_filter(request_query(request, "metadata") ?: "", &filter->metadata,
                                  &request->error);
}

static bool passes(const struct filter *filter, const struct instance *instance)
{
    for (const char *key = filter->metadata.data, *value;
         key && key < filter->metadata.data + filter->metadata.size; key = value + strlen(value) + 1) {
        struct json member = json_member(instance->spec.metadata, key);
        value = key + strlen(key) + 1;
        if (!json_present(member) || strcmp(json_string(member), value) != 0)
            return false;
    }
    return (instance->paused ? filter->paused : filter->running) &&
           instance->created >= filter->started_after &&
           (!filter->template || !strcmp(filter->template, instance->spec.template));
}

static void put_sandbox(struct json_writer *writer, const void *instance)
{
    json_open_object(writer, NULL);
    control_put_identity(writer, instance);
    control_put_state(writer, instance);
    json_close_object(writer);
}

/* The first version of the API has no pages, and lists only running sandboxes. */
static int list(struct request *request)
{
    CLEANUP(free_filter) struct filter filter = {.metadata = BUFFER_INIT(MIB)};
    bool is_paged = strcmp(request->path, "/sandboxes") != 0;
    if (read_filter(request, &filter))
        return -request->error.code;
    filter.paused &= is_paged;

    AUTO_INSTANCES struct buffer all = registry_all();
    AUTO_BUFFER struct buffer items = BUFFER_INIT(64 * MIB);
    int64_t now = clock_read(CLOCK_REALTIME);
    size_t running = 0;
    buffer_for_each (each, &all, struct instance *) {
        const struct instance *instance = *each;
        if (instance->deadline <= now || !passes(&filter, instance))
            continue;
        running += !instance->paused;
        buffer_append(&items, &(struct page_item){instance->created, instance->name, instance},
                      sizeof(struct page_item));
    }
    char total[32];
    snprintf(total, sizeof(total), "%zu", running);
    return control_reply_page(request, &items, is_paged, put_sandbox)
               ?: request_add_header(request, "X-Total-Running", total);
}

const struct route listing_routes[] = {
    {"GET", "/sandboxes", ROUTE_CONTROL, .handle = list},
    {"GET", "/v2/sandboxes", ROUTE_CONTROL, .handle = list},
    {0},
};
