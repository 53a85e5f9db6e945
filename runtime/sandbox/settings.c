#include "runtime/sandbox/settings.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "broker/results/result_file.h"
#include "policy/policy_rules.h"
#include "runtime/container/durable.h"

/* The value in `ceilings` that the rule sets, or NULL. A ceiling is stored under its rule's name. */
static uint64_t *ceiling_of(const struct policy_rule *rule, struct policy_ceilings *ceilings)
{
    size_t offset = rule->field - offsetof(struct policy, ceilings);
    return offset < sizeof(*ceilings) ? (uint64_t *)(void *)((char *)ceilings + offset) : NULL;
}

struct sandbox_settings sandbox_settings_make(const struct policy *policy, struct oci_pairs labels,
                                              int64_t timeout)
{
    int64_t now = clock_read(CLOCK_REALTIME);
    int64_t latest = time_add(now, (int64_t)policy->ceilings.timeout ?: TIME_NEVER);
    return (struct sandbox_settings){
        .ceilings = policy->ceilings,
        .deadline = MIN(time_add(now, timeout ?: TIME_NEVER), latest),
        .latest_deadline = latest,
        .labels = labels,
        .report = policy->report,
        .changes = policy->changes,
        .audit = policy->audit,
        .rootfs = policy->rootfs,
        .mounts = policy->mounts,
        .mount_count = policy->mount_count,
    };
}

int sandbox_settings_check_result(const struct sandbox_settings *settings, const char *option,
                                  const char *path, struct error *error)
{
    const struct {
        const char *option, *path;
    } own[] = {
        {"--audit", settings->audit}, {"--report", settings->report}, {"--changes", settings->changes}};
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (result_file_same_path(path, own[i].path))
            return error_set(error, EEXIST, "%s: %s is the sandbox's own %s; name another file", option, path,
                             own[i].option);
    return 0;
}

int sandbox_labels_check(struct oci_pairs labels, struct error *error)
{
    size_t bytes = 0;
    if (labels.count > SANDBOX_MAX_LABELS)
        return error_set(error, E2BIG, "a sandbox has at most %d labels", SANDBOX_MAX_LABELS);
    for (size_t i = 0; i < labels.count; i++) {
        bytes += strlen(labels.items[i].key) + strlen(labels.items[i].value);
        if (oci_pairs_find(&(struct oci_pairs){labels.items, i}, labels.items[i].key))
            return error_set(error, EINVAL, "the label \"%.80s\" is given twice", labels.items[i].key);
    }
    if (bytes > SANDBOX_MAX_LABEL_BYTES)
        return error_set(error, E2BIG, "a sandbox's labels take at most %lu KiB",
                         SANDBOX_MAX_LABEL_BYTES / KIB);
    return 0;
}

void sandbox_labels_encode(struct oci_pairs labels, struct json_writer *writer)
{
    json_open_object(writer, "labels");
    for (size_t i = 0; i < labels.count; i++)
        json_put_string(writer, labels.items[i].key, labels.items[i].value);
    json_close_object(writer);
}

struct oci_pairs sandbox_labels_decode(struct json top)
{
    struct oci_pairs labels = {memory_array(SANDBOX_MAX_LABELS, sizeof(*labels.items)), 0};
    if (!labels.items)
        json_fail_memory(top.document);
    json_for_each (label, json_member(top, "labels"), JSON_OBJECT)
        if (labels.items && labels.count < SANDBOX_MAX_LABELS)
            labels.items[labels.count++] =
                (struct oci_pair){(char *)json_key(label), (char *)json_string(label)};
    return labels;
}

static const char *const mount_kinds[] = {
    [POLICY_READ_ONLY] = "ro", [POLICY_READ_WRITE] = "rw", [POLICY_COPY_ON_WRITE] = "cow"};

static void encode_mounts(const struct sandbox_settings *settings, struct json_writer *writer)
{
    json_open_array(writer, "mounts");
    for (size_t i = 0; i < settings->mount_count; i++) {
        json_open_object(writer, NULL);
        json_put_string(writer, "kind", mount_kinds[settings->mounts[i].kind]);
        json_put_string(writer, "source", settings->mounts[i].source);
        json_put_string(writer, "destination", settings->mounts[i].destination);
        json_close_object(writer);
    }
    json_close_array(writer);
}

static void decode_mounts(struct json list, struct sandbox_settings *settings)
{
    settings->mounts = memory_array(json_count(list), sizeof(*settings->mounts));
    if (!settings->mounts)
        return json_fail_memory(list.document);
    json_for_each (mount, list, JSON_ARRAY) {
        int kind = json_choice(json_member(mount, "kind"), "kind", mount_kinds, ARRAY_SIZE(mount_kinds));
        settings->mounts[settings->mount_count++] =
            (struct policy_mount){MAX(kind, 0), (char *)json_string(json_member(mount, "source")),
                                  (char *)json_string(json_member(mount, "destination"))};
    }
}

void sandbox_settings_encode(const struct sandbox_settings *settings, struct buffer *text)
{
    struct policy_ceilings ceilings = settings->ceilings;
    struct json_writer writer = json_writer_start(text, false);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "version", SANDBOX_SETTINGS_VERSION);
    json_open_object(&writer, "ceilings");
    for (const struct policy_rule *rule = policy_rules; rule < policy_rules + policy_rule_count; rule++) {
        const uint64_t *ceiling = ceiling_of(rule, &ceilings);
        if (ceiling && *ceiling)
            json_put_unsigned(&writer, rule->name, *ceiling);
    }
    json_close_object(&writer);
    json_put_signed(&writer, "deadline", settings->deadline);
    json_put_signed(&writer, "latestDeadline", settings->latest_deadline);
    json_put_string(&writer, "report", settings->report);
    json_put_string(&writer, "changes", settings->changes);
    json_put_string(&writer, "audit", settings->audit);
    json_put_string(&writer, "rootfs", settings->rootfs);
    encode_mounts(settings, &writer);
    sandbox_labels_encode(settings->labels, &writer);
    json_close_object(&writer);
    text->failed |= json_writer_finish(&writer) != 0;
}

static const char *optional_string(struct json value)
{
    return json_present(value) ? json_string(value) : NULL;
}

static void decode(struct json top, struct sandbox_settings *settings)
{
    struct json version = json_require(json_member(top, "version"));
    if (json_unsigned(version, UINT32_MAX) != SANDBOX_SETTINGS_VERSION)
        json_fail(version, "this csbx reads version %d", SANDBOX_SETTINGS_VERSION);
    for (const struct policy_rule *rule = policy_rules; rule < policy_rules + policy_rule_count; rule++) {
        uint64_t *ceiling = ceiling_of(rule, &settings->ceilings);
        if (ceiling)
            *ceiling = json_unsigned(json_member(json_member(top, "ceilings"), rule->name), UINT64_MAX);
    }
    settings->deadline = json_signed(json_member(top, "deadline"), 0, TIME_NEVER);
    settings->latest_deadline = json_signed(json_member(top, "latestDeadline"), 0, TIME_NEVER);
    settings->report = optional_string(json_member(top, "report"));
    settings->changes = optional_string(json_member(top, "changes"));
    settings->audit = optional_string(json_member(top, "audit"));
    settings->rootfs = optional_string(json_member(top, "rootfs"));
    decode_mounts(json_member(top, "mounts"), settings);
    settings->labels = sandbox_labels_decode(top);
}

void sandbox_settings_free(struct sandbox_settings *settings)
{
    memory_free(settings->labels.items);
    memory_free(settings->mounts);
    json_free(&settings->stored);
    *settings = (struct sandbox_settings){.deadline = TIME_NEVER, .latest_deadline = TIME_NEVER};
}

int sandbox_settings_load(struct sandbox_settings *settings, const struct container *container,
                          struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    sandbox_settings_free(settings);
    if (durable_read(container, DURABLE_SETTINGS, &text, error))
        return -error->code;
    if (!json_parse(&settings->stored, buffer_text(&text), text.size, error))
        decode(json_require(json_root(&settings->stored)), settings);
    if (!json_result(&settings->stored))
        return 0;
    sandbox_settings_free(settings);
    return error_prefix(error, "%s/" DURABLE_SETTINGS, container->record.durable);
}

int sandbox_settings_save(const struct sandbox_settings *settings, const struct container *container,
                          struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    sandbox_settings_encode(settings, &text);
    return durable_write(container, DURABLE_SETTINGS, &text, error);
}
