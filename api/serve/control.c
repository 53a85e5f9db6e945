#include "api/serve/control.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/text.h"
#include "base/timestamp.h"

int control_find(struct request *request)
{
    request->instance = registry_find(request->parameter);
    if (request->instance)
        return 0;
    error_set(&request->error, ESRCH, "there is no sandbox \"%s\"; it may have expired",
              TEXT_SHOW(request->parameter));
    return -ESRCH;
}

int control_open(struct request *request)
{
    return control_find(request) ?: instance_open(request->instance, &request->sandbox, &request->error);
}

int control_reply_nothing(struct request *request)
{
    return request_reply(request, MHD_HTTP_NO_CONTENT, NULL, NULL, 0);
}

void control_put_identity(struct json_writer *writer, const struct instance *instance)
{
    json_put_string(writer, "sandboxID", instance->id);
    json_put_string(writer, "templateID", instance->spec.template);
    json_put_string(writer, "alias", instance->spec.template);
    json_put_string(writer, "clientID", "csbx");
    json_put_string(writer, "envdVersion", ENVD_VERSION);
}

void control_put_tokens(struct json_writer *writer, const struct instance *instance)
{
    json_put_string(writer, "domain", server.domain);
    json_put_string(writer, "envdAccessToken", instance->token);
    if (!instance->spec.is_public)
        json_put_string(writer, "trafficAccessToken", instance->traffic_token);
}

unsigned control_cpu_count(const struct instance *instance)
{
    uint64_t all = (uint64_t)get_nprocs(), allowed = (instance->ceilings.millicpus + 999) / 1000;
    return (unsigned)(allowed ? MIN(allowed, all) : all);
}

void control_put_state(struct json_writer *writer, const struct instance *instance)
{
    json_put_string(writer, "state", instance->paused ? "paused" : "running");
    json_put_string(writer, "startedAt", timestamp_format(instance->created, true).text);
    json_put_string(writer, "endAt", timestamp_format(instance_end_time(instance), true).text);
    json_put_unsigned(writer, "cpuCount", control_cpu_count(instance));
    json_put_unsigned(writer, "memoryMB", instance->ceilings.memory / MIB);
    json_put_unsigned(writer, "diskSizeMB", instance->ceilings.disk / MIB);
    json_open_object(writer, "metadata");
    json_for_each (member, instance->spec.metadata, JSON_OBJECT)
        json_put_string(writer, json_key(member), json_string(member));
    json_close_object(writer);
}

int control_reply_sandbox(struct request *request, unsigned status)
{
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    control_put_identity(writer, request->instance);
    control_put_tokens(writer, request->instance);
    json_close_object(writer);
    return request_reply_json(request, status);
}

static int compare_items(const void *one, const void *other, void *context)
{
    const struct page_item *a = one, *b = other;
    const struct page *page = context;
    int order = a->time != b->time ? (a->time < b->time ? -1 : 1) : strcmp(a->name, b->name);
    return page->ascending ? order : -order;
}

int control_reply_page(struct request *request, struct buffer *items, bool is_paged,
                       void (*put)(struct json_writer *writer, const void *value))
{
    struct page page = {.limit = SIZE_MAX};
    if (is_paged && decode_page(request_query(request, "limit"), request_query(request, "nextToken"),
                                request_query(request, "order"), &page, &request->error))
        return -request->error.code;
    if (items->failed)
        return error_set(&request->error, ENOMEM, "out of memory");
    if (items->size)
        qsort_r(items->data, items->size / sizeof(struct page_item), sizeof(struct page_item), compare_items,
                &page);

    const struct page_item cursor = {.time = page.time, .name = page.name}, *last = NULL;
    char token[sizeof(page.name)] = "";
    struct json_writer *writer = request_writer(request);
    json_open_array(writer, NULL);
    buffer_for_each (item, items, const struct page_item) {
        if (page.has_cursor && compare_items(item, &cursor, &page) <= 0)
            continue;
        if (last && !page.limit) {
            snprintf(token, sizeof(token), "%" PRId64 ".%s", last->time, last->name);
            break;
        }
        page.limit--;
        put(writer, item->value);
        last = item;
    }
    json_close_array(writer);
    return request_reply_json(request, MHD_HTTP_OK)
               ?: *token ? request_add_header(request, "X-Next-Token", token)
                         : 0;
}
