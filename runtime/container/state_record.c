#include "runtime/container/state_record.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "oci/json.h"
#include "oci/json_writer.h"

static const char *const status_names[] = {
    [CONTAINER_CREATING] = "creating", [CONTAINER_CREATED] = "created", [CONTAINER_RUNNING] = "running",
    [CONTAINER_PAUSED] = "paused",     [CONTAINER_STOPPED] = "stopped",
};

const char *container_status_name(enum container_status status)
{
    return status_names[status];
}

enum container_status state_record_status(const struct state_record *record)
{
    if (!host_process_is_alive(record->phase == CONTAINER_CREATING ? record->creator : record->broker))
        return CONTAINER_STOPPED;
    return record->paused ? CONTAINER_PAUSED : record->phase;
}

static void encode_process(struct json_writer *writer, const char *key, struct host_process process)
{
    json_open_object(writer, key);
    json_put_signed(writer, "pid", process.pid);
    json_put_unsigned(writer, "startTime", process.started);
    json_close_object(writer);
}

void state_record_encode(const struct state_record *record, struct buffer *text)
{
    struct json_writer writer = json_writer_start(text, true);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "version", STATE_RECORD_VERSION);
    json_put_string(&writer, "phase", status_names[record->phase]);
    json_put_boolean(&writer, "paused", record->paused);
    json_put_boolean(&writer, "transient", record->transient);
    json_put_signed(&writer, "created", record->created);
    json_put_string(&writer, "bundle", record->bundle);
    if (*record->scratch)
        json_put_string(&writer, "scratch", record->scratch);
    if (*record->durable)
        json_put_string(&writer, "durable", record->durable);
    if (record->cpu_quota || record->cpu_period) {
        json_put_unsigned(&writer, "cpuQuota", record->cpu_quota);
        json_put_unsigned(&writer, "cpuPeriod", record->cpu_period);
    }
    encode_process(&writer, "creator", record->creator);
    encode_process(&writer, "broker", record->broker);
    json_close_object(&writer);
    text->failed |= json_writer_finish(&writer) != 0;
}

static struct json required(struct json object, const char *key)
{
    return json_require(json_member(object, key));
}

static struct host_process decode_process(struct json process)
{
    pid_t pid = (pid_t)json_unsigned(required(process, "pid"), INT_MAX);
    return (struct host_process){pid, json_unsigned(required(process, "startTime"), UINT64_MAX)};
}

static void decode_fields(struct json top, struct state_record *record)
{
    int phase = json_choice(json_member(top, "phase"), "phase", status_names, CONTAINER_RUNNING + 1);
    record->phase = MAX(phase, 0);
    record->paused = json_boolean(json_member(top, "paused"));
    record->transient = json_boolean(json_member(top, "transient"));
    record->created = json_signed(required(top, "created"), 0, INT64_MAX);
    record->cpu_quota = json_unsigned(json_member(top, "cpuQuota"), INT64_MAX);
    record->cpu_period = json_unsigned(json_member(top, "cpuPeriod"), INT64_MAX);
    struct json bundle = required(top, "bundle");
    if (snprintf(record->bundle, PATH_MAX, "%s", json_string(bundle)) >= PATH_MAX || record->bundle[0] != '/')
        json_fail(bundle, "expected an absolute path");
    snprintf(record->scratch, PATH_MAX, "%s", json_string(json_member(top, "scratch")));
    snprintf(record->durable, PATH_MAX, "%s", json_string(json_member(top, "durable")));
    record->creator = decode_process(required(top, "creator"));
    record->broker = decode_process(required(top, "broker"));
}

int state_record_decode(const char *text, size_t size, struct state_record *record, struct error *error)
{
    CLEANUP(json_free) struct json_document document;
    if (json_parse(&document, text, size, error))
        return -error->code;
    struct json top = json_require(json_root(&document));
    uint64_t version = json_unsigned(required(top, "version"), UINT32_MAX);
    if (!json_result(&document) && version != STATE_RECORD_VERSION)
        return error_set(error, EPROTONOSUPPORT, "the format has version %" PRIu64 ", and this csbx reads %d",
                         version, STATE_RECORD_VERSION);
    struct state_record decoded = {0};
    decode_fields(top, &decoded);
    if (!json_result(&document))
        *record = decoded;
    return json_result(&document);
}
