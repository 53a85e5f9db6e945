#include "api/serve/instance.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/access.h"
#include "api/serve/guest_files.h"
#include "base/log.h"
#include "base/memory.h"
#include "runtime/sandbox/network.h"

#define LABEL_SERVER "e2b.server"
#define LABEL_ID "e2b.id"
#define LABEL_TOKEN "e2b.token"
#define LABEL_TRAFFIC_TOKEN "e2b.traffic-token"
#define LABEL_REQUEST "e2b.request"
#define LABEL_IDEMPOTENCY_KEY "e2b.idempotency-key"

/* The default root calls the job's user "user", and gives it /home/user, when it is given as a number. */
#define BASE_USER "1000:1000"

int instance_create(const char *request_text, struct instance **out, struct error *error)
{
    struct instance *instance = memory_alloc(sizeof(*instance));
    char *text = memory_string(request_text);
    if (!instance || !text) {
        memory_free(instance);
        memory_free(text);
        error_set(error, ENOMEM, "out of memory");
        return -ENOMEM;
    }
    instance->references = 1;
    instance->request_text = text;
    instance->pause_time = TIME_NEVER;
    instance->samples = BUFFER_INIT(MIB);
    list_init(&instance->node);
    list_init(&instance->processes);
    pthread_mutex_init(&instance->lock, NULL);
    access_make_secret(instance->id, sizeof(instance->id));
    access_make_secret(instance->token, sizeof(instance->token));
    access_make_secret(instance->traffic_token, sizeof(instance->traffic_token));
    snprintf(instance->name, sizeof(instance->name), INSTANCE_NAME_PREFIX "%.*s", INSTANCE_PUBLIC_DIGITS,
             instance->id);

    int err = json_parse(&instance->document, text, strlen(text), &instance->document_error)
                  ?: decode_sandbox(json_root(&instance->document), &instance->spec);
    if (err) {
        *error = instance->document_error;
        instance_free(instance);
        return err;
    }
    *out = instance;
    return 0;
}

void instance_free(struct instance *instance)
{
    file_watchers_end(instance);
    network_spec_free(&instance->spec.network);
    json_free(&instance->document);
    buffer_free(&instance->samples);
    pthread_mutex_destroy(&instance->lock);
    memory_free(instance->request_text);
    memory_free(instance);
}

static int open_sandbox(const struct instance *instance, struct sandbox *sandbox, struct error *error)
{
    int err = sandbox_open(sandbox, &server.launch.place, instance->name, error);
    return err == -ENOENT ? error_set(error, ESRCH, "The sandbox was not found") : err;
}

int instance_open_locked(struct instance *instance, struct sandbox *sandbox, struct error *error)
{
    struct sandbox_description description;
    if (open_sandbox(instance, sandbox, error))
        return -error->code;
    sandbox_describe(sandbox, &description);
    if (description.status == CONTAINER_STOPPED) {
        instance->deadline = 0;
        return sandbox_explain_stop(sandbox, error);
    }
    instance->paused = description.status == CONTAINER_PAUSED;
    instance->deadline = sandbox->settings.deadline;
    return 0;
}

int instance_open(struct instance *instance, struct sandbox *sandbox, struct error *error)
{
    pthread_mutex_lock(&instance->lock);
    int err = instance_open_locked(instance, sandbox, error);
    pthread_mutex_unlock(&instance->lock);
    return err;
}

/* The parts that never change. */
static void learn(struct instance *instance, const struct sandbox *sandbox)
{
    struct sandbox_description description;
    sandbox_describe(sandbox, &description);
    const struct oci_config *config = sandbox->container.config;
    instance->created = description.created;
    instance->ceilings = sandbox->settings.ceilings;
    instance->paused = description.status == CONTAINER_PAUSED;
    instance->deadline = description.status == CONTAINER_STOPPED ? 0 : sandbox->settings.deadline;
    bool is_default_root = !server.has_root && !strcmp(instance->spec.template, "base");
    instance->starts_in_home =
        !server.has_workdir && (is_default_root || !config || !strcmp(config->process.cwd, "/"));
}

static struct policy_list as_list(const struct buffer *strings)
{
    return (struct policy_list){(char **)(void *)strings->data, strings->size / sizeof(char *)};
}

int instance_narrow_network(const struct sandbox *sandbox, const struct network_spec *network,
                            struct error *error)
{
    struct policy_list denied = as_list(&network->denied), excepted = as_list(&network->excepted);
    return sandbox_narrow_rules(sandbox, &denied, &excepted, error);
}

static int spawn(struct instance *instance, const char *snapshot, int64_t timeout, struct error *error)
{
    static const char *const results[RESULT_KINDS][2] = {
        [RESULT_AUDIT] = {"--audit", "jsonl"},
        [RESULT_REPORT] = {"--report", "json"},
        [RESULT_CHANGES] = {"--changes", "tar"},
    };
    char paths[RESULT_KINDS][PATH_MAX];
    const char *options[2 * RESULT_KINDS + 3] = {0}, **next = options;
    for (size_t i = 0; i < RESULT_KINDS; i++) {
        if (!server.result_directories[i])
            continue;
        snprintf(paths[i], PATH_MAX, "%s/%s.%s", server.result_directories[i], instance->name, results[i][1]);
        *next++ = results[i][0];
        *next++ = paths[i];
    }
    if (snapshot || (!server.has_user && !server.has_root)) {
        *next++ = snapshot ? "--from" : "--user";
        *next = snapshot ?: BASE_USER;
    }
    struct oci_pair labels[] = {
        {LABEL_SERVER, server.address},          {LABEL_ID, instance->id},
        {LABEL_TOKEN, instance->token},          {LABEL_TRAFFIC_TOKEN, instance->traffic_token},
        {LABEL_REQUEST, instance->request_text}, {LABEL_IDEMPOTENCY_KEY, instance->idempotency_key},
    };
    const struct sandbox_spawn_request request = {
        .options = options, .labels = {labels, ARRAY_SIZE(labels)}, .timeout = timeout};
    return launch_spawn(&server.launch, instance->name, &request, error);
}

int instance_start(struct instance *instance, const char *snapshot, int64_t timeout,
                   const struct network_spec *network, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (spawn(instance, snapshot, timeout + (instance->spec.auto_pause ? INSTANCE_PAUSE_GRACE : 0), error))
        return -error->code;
    /* Nothing but its init runs yet, so the wider rules are never used. */
    int err = open_sandbox(instance, &sandbox, error);
    if (!err && (network->denied.size || network->excepted.size))
        err = instance_narrow_network(&sandbox, network, error);
    if (err) {
        instance_stop(instance, &(struct error){0});
        return err;
    }
    learn(instance, &sandbox);
    if (instance->spec.auto_pause)
        instance->pause_time = clock_read(CLOCK_REALTIME) + timeout;
    return 0;
}

static bool copy_label(const struct sandbox *sandbox, const char *key, char *out, size_t size)
{
    return snprintf(out, size, "%s", oci_pairs_find(&sandbox->settings.labels, key) ?: "") == (int)size - 1;
}

int instance_adopt(const char *name, struct instance **out, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    const struct oci_pairs *labels = &sandbox.settings.labels;
    struct instance *instance;
    int err = sandbox_open(&sandbox, &server.launch.place, name, error);
    if (!err && strcmp(oci_pairs_find(labels, LABEL_SERVER) ?: "", server.address) != 0)
        err = -EMEDIUMTYPE;
    if (err || (err = instance_create(oci_pairs_find(labels, LABEL_REQUEST) ?: "", &instance, error)))
        return err;
    copy_label(&sandbox, LABEL_IDEMPOTENCY_KEY, instance->idempotency_key, sizeof(instance->idempotency_key));
    if (snprintf(instance->name, sizeof(instance->name), "%s", name) != sizeof(instance->name) - 1 ||
        !copy_label(&sandbox, LABEL_ID, instance->id, sizeof(instance->id)) ||
        !copy_label(&sandbox, LABEL_TOKEN, instance->token, sizeof(instance->token)) ||
        !copy_label(&sandbox, LABEL_TRAFFIC_TOKEN, instance->traffic_token,
                    sizeof(instance->traffic_token))) {
        instance_free(instance);
        error_set(error, EBADMSG, "its labels are damaged");
        return -EBADMSG;
    }
    learn(instance, &sandbox);
    if (instance->spec.auto_pause && !instance->paused)
        instance->pause_time = instance->deadline - INSTANCE_PAUSE_GRACE;
    *out = instance;
    return 0;
}

int instance_stop(struct instance *instance, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    struct sandbox_description description;
    if (open_sandbox(instance, &sandbox, error))
        return -error->code;
    sandbox_describe(&sandbox, &description);
    int err = sandbox_down(&sandbox, NULL, error);
    if (err == -ENODATA)
        log_error("%s: %s", instance->name, error->text);
    else if (err && err != -ENOENT)
        return err;
    instance->deadline = 0;
    if (description.status != CONTAINER_STOPPED && err != -ENOENT)
        return 0;
    if (*description.reason && !strstr(description.reason, "timeout") &&
        strcmp(description.reason, "down") != 0)
        log_warning("%s has stopped: %s", instance->name, description.message);
    return error_set(error, ESRCH, "The sandbox was not found");
}
