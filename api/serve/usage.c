#include "api/serve/usage.h"

#include <errno.h>
#include <string.h>

#include "api/serve/control.h"
#include "api/serve/routes.h"
#include "base/timestamp.h"

#define SAMPLE_INTERVAL (5 * SECOND)
#define MAX_SAMPLES 120
#define SAMPLE_BYTES sizeof(struct usage_sample)

/* Guards the samples of all instances. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct usage_sample usage_latest(const struct instance *instance)
{
    struct usage_sample latest = {.time = instance->created};
    pthread_mutex_lock(&lock);
    if (instance->samples.size)
        memcpy(&latest, instance->samples.data + instance->samples.size - SAMPLE_BYTES, SAMPLE_BYTES);
    pthread_mutex_unlock(&lock);
    return latest;
}

bool usage_is_due(const struct instance *instance, int64_t now)
{
    int64_t age = now - usage_latest(instance).time;
    return age >= SAMPLE_INTERVAL || age < 0;
}

static void add_sample(struct buffer *samples, const struct usage_sample *sample)
{
    pthread_mutex_lock(&lock);
    if (samples->size == MAX_SAMPLES * SAMPLE_BYTES) {
        memmove(samples->data, samples->data + SAMPLE_BYTES, samples->size - SAMPLE_BYTES);
        buffer_truncate(samples, samples->size - SAMPLE_BYTES);
    }
    buffer_append(samples, sample, SAMPLE_BYTES);
    pthread_mutex_unlock(&lock);
}

int usage_sample(struct instance *instance, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    struct usage_sample before = usage_latest(instance), sample = {.time = clock_read(CLOCK_REALTIME)};
    int err = instance_open(instance, &sandbox, error);
    if (err || (before.time != instance->created && !usage_is_due(instance, sample.time)))
        return err;
    if (sandbox_usage(&sandbox, &sample.usage, error))
        return -error->code;
    if (sample.time > before.time && sample.usage.cpu_time > before.usage.cpu_time)
        sample.busy_cpus =
            (double)(sample.usage.cpu_time - before.usage.cpu_time) / (double)(sample.time - before.time);
    add_sample(&instance->samples, &sample);
    return 0;
}

static void put_sample(struct json_writer *writer, const char *key, const struct instance *instance,
                       const struct usage_sample *sample)
{
    unsigned cpus = control_cpu_count(instance);
    json_open_object(writer, key);
    json_put_string(writer, "timestamp", timestamp_format(sample->time, false).text);
    json_put_signed(writer, "timestampUnix", sample->time / SECOND);
    json_put_unsigned(writer, "cpuCount", cpus);
    json_put_number(writer, "cpuUsedPct", "%.2f", MIN(100 * sample->busy_cpus / cpus, 100));
    json_put_unsigned(writer, "memUsed", sample->usage.memory);
    json_put_unsigned(writer, "memTotal", sample->usage.memory_limit);
    json_put_unsigned(writer, "memCache", 0); /* the page cache is the host's */
    json_put_unsigned(writer, "diskUsed", sample->usage.disk);
    json_put_unsigned(writer, "diskTotal", sample->usage.disk_limit);
    json_close_object(writer);
}

static int report_history(struct request *request)
{
    struct error *error = &request->error;
    const char *last = request_query(request, "end");
    int64_t start = cli_number("start", request_query(request, "start"), UINT32_MAX, error);
    int64_t end = last ? cli_number("end", last, UINT32_MAX, error) : UINT32_MAX;
    int err = start < 0 || end < 0 ? -error->code : control_find(request) ?: usage_sample(request->instance, error);
    if (err)
        return err;
    struct json_writer *writer = request_writer(request);
    json_open_array(writer, NULL);
    pthread_mutex_lock(&lock);
    /* The SDKs round their times to the nearest second. */
    buffer_for_each (sample, &request->instance->samples, const struct usage_sample)
        if (sample->time / SECOND >= start - 1 && sample->time / SECOND <= end)
            put_sample(writer, NULL, request->instance, sample);
    pthread_mutex_unlock(&lock);
    json_close_array(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

static int report_latest(struct request *request)
{
    AUTO_INSTANCES struct buffer all = registry_all();
    const char *ids = request_query(request, "sandbox_ids");
    if (!ids)
        return error_set(&request->error, EINVAL, "sandbox_ids is required");
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    json_open_object(writer, "sandboxes");
    buffer_for_each (instance, &all, struct instance *) {
        if (!strstr(ids, (*instance)->id) || usage_sample(*instance, &request->error))
            continue;
        struct usage_sample latest = usage_latest(*instance);
        put_sample(writer, (*instance)->id, *instance, &latest);
    }
    json_close_object(writer);
    json_close_object(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

const struct route usage_routes[] = {
    {"GET", "/sandboxes/metrics", ROUTE_CONTROL, .handle = report_latest},
    {"GET", "/sandboxes/*/metrics", ROUTE_CONTROL, .handle = report_history},
    {0},
};
