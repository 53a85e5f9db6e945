/* An input is read as a config.json, as the process of an exec, and as a container's state.json. */
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "oci/config.h"
#include "protocol/flat_process.h"
#include "runtime/container/seccomp_profile.h"
#include "runtime/container/state_record.h"
#include "sentry/kernel/seccomp/profile.h"
#include "tests/fuzz/support/target.h"

static bool is_accepted(int err, const struct error *error)
{
    REQUIRE(!err || (err == -error->code && *error->text));
    return !err;
}

static void check_same_strings(const struct oci_strings *one, const struct oci_strings *other)
{
    REQUIRE(one->count == other->count && !one->items[one->count] && !other->items[one->count]);
    for (size_t i = 0; i < one->count; i++)
        REQUIRE(!strcmp(one->items[i], other->items[i]));
}

static void check_process(const struct oci_process *process)
{
    REQUIRE(*process->cwd == '/');
    if (!process->args.count)
        return;
    AUTO_CLOSE int flat = flat_process_write(process);
    AUTO_FREE struct oci_process *copy = NULL;
    REQUIRE(!flat_process_read(flat, &copy));
    REQUIRE(!strcmp(copy->cwd, process->cwd) && copy->group_count == process->group_count);
    check_same_strings(&copy->args, &process->args);
    check_same_strings(&copy->env, &process->env);
}

static void check_profile(const struct oci_seccomp *seccomp)
{
    struct error error;
    if (is_accepted(seccomp_profile_compile(seccomp, &(struct policy_list){0}, &error), &error))
        for (long number = 0; seccomp->given && number < CALL_NUMBERS; number++)
            REQUIRE(profile_action(&(struct call){number, {1, 2, 3}, 0}) != PROFILE_CONDITIONAL);
    buffer_free(&profile.program);
    profile = (struct profile){0};
}

/* What the headers promise to the rest of csbx. */
static void check_config(const struct oci_config *config)
{
    REQUIRE(*config->root == '/' && (!config->hostname || strlen(config->hostname) <= HOST_NAME_MAX));
    for (size_t i = 0; i < config->mount_count; i++) {
        const struct oci_mount *mount = &config->mounts[i];
        REQUIRE(*mount->destination == '/' && mount->source);
        REQUIRE(mount->type != OCI_MOUNT_BIND || mount->overlay_options || *mount->source == '/');
    }
    for (size_t i = 0; i < config->device_count; i++)
        REQUIRE(*config->devices[i].path == '/');
    for (size_t i = 0; i < config->masked_paths.count; i++)
        REQUIRE(*config->masked_paths.items[i] == '/');
    for (size_t i = 0; i < config->resources.count; i++)
        REQUIRE(!strchr(config->resources.items[i].subject, '/'));
    check_profile(&config->seccomp);
}

static void check_record(const struct state_record *record)
{
    struct state_record again;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    state_record_encode(record, &text);
    REQUIRE(!text.failed && !state_record_decode(text.data, text.size, &again, &(struct error){0}));
    REQUIRE(again.phase == record->phase && again.created == record->created);
    REQUIRE(again.broker.pid == record->broker.pid && again.broker.started == record->broker.started);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    struct oci_config *config;
    struct state_record record;
    struct error error;
    log_redirect(-1);
    if (is_accepted(oci_config_parse(text, size, "/bundle", &config, &error), &error)) {
        check_config(config);
        check_process(&config->process);
        oci_config_free(config);
    } else if (is_accepted(oci_process_parse(text, size, "process.json", &config, &error), &error)) {
        check_process(&config->process);
        oci_config_free(config);
    } else if (is_accepted(state_record_decode(text, size, &record, &error), &error)) {
        check_record(&record);
    }
    REQUIRE(!memory_in_use());
    return 0;
}
