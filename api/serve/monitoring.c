#include "api/serve/monitoring.h"

#include <errno.h>
#include <inttypes.h>

#include "api/serve/clients.h"
#include "api/serve/process.h"
#include "api/serve/registry.h"
#include "api/serve/routes.h"
#include "api/serve/usage.h"

#define STATUS_CLASSES 6

static _Atomic uint64_t counters[COUNTERS], replies[STATUS_CLASSES];

void monitoring_count(enum counter counter)
{
    counters[counter]++;
}

void monitoring_count_reply(unsigned status)
{
    replies[MIN(status / 100, STATUS_CLASSES - 1)]++;
}

static void describe(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP csbx_%s %s\n# TYPE csbx_%s %s\n", name, help, name, type);
}

static void put(struct buffer *out, const char *name, const char *type, const char *help, uint64_t value)
{
    describe(out, name, type, help);
    buffer_printf(out, "csbx_%s %" PRIu64 "\n", name, value);
}

static void put_sandboxes(struct buffer *out)
{
    AUTO_INSTANCES struct buffer all = registry_all();
    uint64_t running = 0, paused = 0, memory = 0, disk = 0;
    buffer_for_each (instance, &all, struct instance *) {
        struct usage_sample latest = usage_latest(*instance);
        *((*instance)->paused ? &paused : &running) += 1;
        memory += latest.usage.memory;
        disk += latest.usage.disk;
    }
    describe(out, "sandboxes", "gauge", "Sandboxes that exist.");
    buffer_printf(
        out, "csbx_sandboxes{state=\"running\"} %" PRIu64 "\ncsbx_sandboxes{state=\"paused\"} %" PRIu64 "\n",
        running, paused);
    put(out, "sandboxes_max", "gauge", "The value of --max-sandboxes.", server.max_sandboxes);
    put(out, "sandboxes_started_total", "counter", "Sandboxes started.", counters[COUNTER_SANDBOXES]);
    put(out, "sandboxes_memory_bytes", "gauge", "Memory that the sandboxes use, as last sampled.", memory);
    put(out, "sandboxes_disk_bytes", "gauge", "Disk that the sandboxes use, as last sampled.", disk);
}

static int report_metrics(struct request *request)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    put_sandboxes(&text);
    put(&text, "commands", "gauge", "Commands and terminals that run.", process_count());
    put(&text, "commands_started_total", "counter", "Commands and terminals started.",
        counters[COUNTER_COMMANDS]);
    put(&text, "connections", "gauge", "Open connections.", clients_count());
    put(&text, "connections_max", "gauge", "The value of --max-connections.", server.max_connections);
    describe(&text, "http_responses_total", "counter", "Replies, by the class of their status.");
    for (size_t i = 1; i < STATUS_CLASSES; i++)
        buffer_printf(&text, "csbx_http_responses_total{code=\"%zuxx\"} %" PRIu64 "\n", i,
                      (uint64_t)replies[i]);
    if (text.failed)
        return error_set(&request->error, ENOMEM, "out of memory");
    return request_reply(request, MHD_HTTP_OK, "text/plain; version=0.0.4", text.data, text.size);
}

static int report_health(struct request *request)
{
    return request_reply(request, MHD_HTTP_OK, "text/plain", "ok\n", 3);
}

const struct route monitoring_routes[] = {
    {"GET", "/health", ROUTE_OPEN, .handle = report_health},
    {"HEAD", "/health", ROUTE_OPEN, .handle = report_health},
    {"GET", "/metrics", ROUTE_CONTROL, .handle = report_metrics},
    {0},
};
