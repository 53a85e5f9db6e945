/* A sandbox's timeout and its pauses. The broker keeps the deadline, so it holds while no server runs. */
#include <errno.h>

#include "api/serve/instance.h"
#include "api/serve/templates.h"

int64_t instance_end_time(const struct instance *instance)
{
    int64_t pause_time = instance->pause_time, deadline = instance->deadline;
    return MIN(pause_time, deadline);
}

static int refuse_paused(const struct instance *instance, int code, struct error *error)
{
    return instance->paused ? error_set(error, code, "the sandbox is paused; connect to it first") : 0;
}

static int set_timeout(struct instance *instance, struct sandbox *sandbox, int64_t timeout, bool then_pause,
                       struct error *error)
{
    if (sandbox_set_timeout(sandbox, timeout + (then_pause ? INSTANCE_PAUSE_GRACE : 0), error))
        return -error->code;
    instance->deadline = sandbox->settings.deadline;
    instance->pause_time = then_pause ? clock_read(CLOCK_REALTIME) + timeout : TIME_NEVER;
    return 0;
}

static int change_timeout(struct instance *instance, int64_t timeout, bool may_shorten, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    pthread_mutex_lock(&instance->lock);
    int err = instance_open_locked(instance, &sandbox, error) ?: refuse_paused(instance, EBUSY, error);
    if (!err && (may_shorten || clock_read(CLOCK_REALTIME) + timeout > instance_end_time(instance)))
        err = set_timeout(instance, &sandbox, timeout, instance->spec.auto_pause, error);
    pthread_mutex_unlock(&instance->lock);
    return err;
}

int instance_set_timeout(struct instance *instance, int64_t timeout, struct error *error)
{
    return change_timeout(instance, timeout, true, error);
}

int instance_extend_timeout(struct instance *instance, int64_t timeout, struct error *error)
{
    return change_timeout(instance, timeout, false, error);
}

/* A rollback to the present ends the processes, and keeps the files. */
static int restart(struct sandbox *sandbox, struct error *error)
{
    char snapshot[SNAPSHOT_NAME_BYTES];
    if (templates_take_temporary(sandbox, snapshot, error))
        return -error->code;
    int err = sandbox_rollback(sandbox, snapshot, error);
    templates_drop_temporary(snapshot);
    return err;
}

static int pause_locked(struct instance *instance, bool keeps_memory, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (instance_open_locked(instance, &sandbox, error) || refuse_paused(instance, EALREADY, error))
        return -error->code;
    /* First, since the snapshot may take longer than the sandbox has left. */
    int64_t left = MAX(instance_end_time(instance) - clock_read(CLOCK_REALTIME), SECOND);
    if (set_timeout(instance, &sandbox, MAX_TIMEOUT, false, error))
        return -error->code;
    int err = (keeps_memory ? 0 : restart(&sandbox, error)) ?: sandbox_pause(&sandbox, error);
    if (err)
        set_timeout(instance, &sandbox, MIN(left, MAX_TIMEOUT), instance->spec.auto_pause,
                    &(struct error){0});
    instance->paused = !err;
    return err;
}

int instance_pause(struct instance *instance, bool keeps_memory, struct error *error)
{
    pthread_mutex_lock(&instance->lock);
    int err = pause_locked(instance, keeps_memory, error);
    pthread_mutex_unlock(&instance->lock);
    return err;
}

int instance_pause_if_due(struct instance *instance, struct error *error)
{
    int err = 0;
    pthread_mutex_lock(&instance->lock);
    if (instance->pause_time <= clock_read(CLOCK_REALTIME)) {
        /* Where there is no room for a snapshot, a pause that keeps the memory loses nothing. */
        if (instance->spec.pause_keeps_memory || pause_locked(instance, false, error))
            err = pause_locked(instance, true, error);
        instance->pause_time = TIME_NEVER;
    }
    pthread_mutex_unlock(&instance->lock);
    return err;
}

int instance_resume(struct instance *instance, int64_t timeout, bool keeps_memory, struct error *error)
{
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    pthread_mutex_lock(&instance->lock);
    int err = instance_open_locked(instance, &sandbox, error) ?: sandbox_resume(&sandbox, error);
    if (!err) {
        instance->paused = false;
        err = keeps_memory ? 0 : restart(&sandbox, error);
        err = set_timeout(instance, &sandbox, timeout, instance->spec.auto_pause, error) ?: err;
    }
    pthread_mutex_unlock(&instance->lock);
    return err;
}

int instance_enter(struct instance *instance, struct sandbox *sandbox, bool wakes, struct error *error)
{
    int err = instance_open(instance, sandbox, error);
    if (!err && instance->paused && wakes && instance->spec.auto_resume) {
        sandbox_close(sandbox);
        *sandbox = SANDBOX_INIT;
        err = instance_resume(instance, MAX(instance->spec.timeout, DEFAULT_TIMEOUT), true, error);
        err = err && err != -EALREADY ? err : instance_open(instance, sandbox, error);
    }
    return err ?: refuse_paused(instance, ESRCH, error);
}
