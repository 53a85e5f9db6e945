#include "api/serve/registry.h"

#include <errno.h>
#include <string.h>

#include "api/serve/access.h"
#include "api/serve/monitoring.h"
#include "api/serve/usage.h"
#include "base/log.h"

#define RETRY_INTERVAL (30 * SECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list instances = LIST_INIT(instances);
static size_t count; /* with those that are being started or stopped, which are in no list */

/* The registry takes over one of the caller's references. */
static void insert(struct instance *instance)
{
    pthread_mutex_lock(&lock);
    list_append(&instances, &instance->node);
    pthread_mutex_unlock(&lock);
}

static bool reserve_place(void)
{
    pthread_mutex_lock(&lock);
    bool has_room = count < server.max_sandboxes;
    count += has_room;
    pthread_mutex_unlock(&lock);
    return has_room;
}

static void free_place(void)
{
    pthread_mutex_lock(&lock);
    count--;
    pthread_mutex_unlock(&lock);
}

int registry_restore(struct error *error)
{
    AUTO_BUFFER struct buffer names = BUFFER_INIT(64 * MIB);
    if (sandbox_list(&server.launch.place, &names, error))
        return -error->code;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        const char *name = names.data + at;
        struct instance *instance;
        if (strncmp(name, INSTANCE_NAME_PREFIX, strlen(INSTANCE_NAME_PREFIX)) != 0)
            continue;
        int err = instance_adopt(name, &instance, error);
        if (!err) {
            count++;
            insert(instance);
        } else if (err != -EMEDIUMTYPE && err != -ENOENT) {
            log_warning("cannot take over the sandbox %s: %s", name, error->text);
        }
    }
    return 0;
}

static bool has_expired(const struct instance *instance, const void *now)
{
    return instance->deadline <= *(const int64_t *)now;
}

/* So that the place of one that has just expired is free at once. */
static void remove_one_expired(void)
{
    struct error ignored;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    struct instance *instance = registry_search(has_expired, &(int64_t){clock_read(CLOCK_REALTIME)});
    if (instance && instance_open(instance, &sandbox, &ignored) == -ESRCH)
        registry_stop(instance, &ignored);
    registry_release(instance);
}

int registry_start(struct instance *instance, const char *snapshot, int64_t timeout,
                   const struct network_spec *network, struct error *error)
{
    if (!reserve_place()) {
        remove_one_expired();
        if (!reserve_place())
            return error_set(error, EAGAIN, "there are %zu sandboxes, which is the server's --max-sandboxes",
                             server.max_sandboxes);
    }
    if (instance_start(instance, snapshot, timeout, network, error)) {
        free_place();
        return -error->code;
    }
    registry_hold(instance);
    insert(instance);
    monitoring_count(COUNTER_SANDBOXES);
    return 0;
}

int registry_stop(struct instance *instance, struct error *error)
{
    pthread_mutex_lock(&lock);
    bool is_listed = !list_empty(&instance->node);
    list_remove(&instance->node);
    pthread_mutex_unlock(&lock);
    if (!is_listed)
        return error_set(error, ESRCH, "The sandbox was not found");
    int err = instance_stop(instance, error);
    if (err && err != -ESRCH) {
        insert(instance);
        return err;
    }
    free_place();
    registry_release(instance);
    return err;
}

struct instance *registry_search(bool (*accepts)(const struct instance *instance, const void *context),
                                 const void *context)
{
    struct instance *found = NULL;
    pthread_mutex_lock(&lock);
    list_for_each (instance, &instances, struct instance, node) {
        if (accepts(instance, context)) {
            found = instance;
            found->references++;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static bool has_id(const struct instance *instance, const void *id)
{
    return !strncmp(id, instance->id, INSTANCE_PUBLIC_DIGITS) && access_is_same_secret(id, instance->id);
}

struct instance *registry_find(const char *id)
{
    return registry_search(has_id, id);
}

void registry_hold(struct instance *instance)
{
    pthread_mutex_lock(&lock);
    instance->references++;
    pthread_mutex_unlock(&lock);
}

void registry_release(struct instance *instance)
{
    if (!instance)
        return;
    pthread_mutex_lock(&lock);
    bool is_last = !--instance->references;
    pthread_mutex_unlock(&lock);
    if (is_last)
        instance_free(instance);
}

struct buffer registry_all(void)
{
    struct buffer all = BUFFER_INIT(64 * MIB);
    pthread_mutex_lock(&lock);
    list_for_each (instance, &instances, struct instance, node) {
        buffer_append(&all, &instance, sizeof(instance));
        instance->references += !all.failed;
    }
    pthread_mutex_unlock(&lock);
    return all;
}

void registry_release_all(struct buffer *all)
{
    buffer_for_each (instance, all, struct instance *)
        registry_release(*instance);
    buffer_free(all);
}

static void tend(struct instance *instance)
{
    struct error error;
    int64_t now = clock_read(CLOCK_REALTIME);
    /* A request that is changing it must not hold up the others. */
    if (clock_now() < instance->retry_time || pthread_mutex_trylock(&instance->lock))
        return;
    pthread_mutex_unlock(&instance->lock);

    int err = instance_pause_if_due(instance, &error);
    if (!err && (has_expired(instance, &now) || usage_is_due(instance, now)))
        err = usage_sample(instance, &error);
    if (err == -ESRCH)
        err = registry_stop(instance, &error);
    if (err && err != -ESRCH && err != -EALREADY) {
        log_warning("%s: %s", instance->name, error.text);
        instance->retry_time = clock_now() + RETRY_INTERVAL;
    }
}

void registry_tend(void)
{
    AUTO_INSTANCES struct buffer all = registry_all();
    buffer_for_each (instance, &all, struct instance *)
        tend(*instance);
}
