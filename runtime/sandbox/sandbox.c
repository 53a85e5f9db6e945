/* Finding sandboxes, and the calls that change one while it runs. */
#include "runtime/sandbox/sandbox.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "runtime/container/durable.h"
#include "runtime/container/store.h"
#include "runtime/sandbox/settings.h"

#define LOCK_TIMEOUT (60 * SECOND)

int sandbox_place_find(struct sandbox_place *place, const char *root, struct error *error)
{
    store_find(place->store);
    if (snprintf(place->root, PATH_MAX, "%s", root ?: state_default_root()) >= PATH_MAX)
        return error_system(error, ENAMETOOLONG, "--root");
    return 0;
}

/* A name that starts with a dash would be taken for an option by the commands that come later. */
int sandbox_check_name(const char *name, struct error *error)
{
    if (state_is_valid_id(name) && *name != '-')
        return 0;
    return error_set(error, EINVAL,
                     "\"%s\" cannot name a sandbox: use up to %d letters, digits and _+-. and no - in front",
                     TEXT_SHOW(name), NAME_MAX);
}

static int not_found(const struct sandbox *sandbox, struct error *error)
{
    return error_set(error, ENOENT, "there is no sandbox %s (csbx list shows those that there are)",
                     sandbox->name);
}

/*
 * A running sandbox without its settings would lack its ceilings. A stopped one can still be removed, and one
 * that is being made has none yet.
 */
static int read_state(struct sandbox *sandbox, struct error *error)
{
    struct container *container = &sandbox->container;
    int err = container_read(container, error);
    if (err)
        return err == -ENOENT ? not_found(sandbox, error) : err;
    if (!*container->record.durable)
        return error_set(error, EMEDIUMTYPE, "%s is a container, and not a sandbox that csbx up has made",
                         sandbox->name);
    enum container_status status = container_status(container);
    if (!sandbox_settings_load(&sandbox->settings, &sandbox->container, error) ||
        status == CONTAINER_STOPPED || status == CONTAINER_CREATING)
        return 0;
    /* It may have been ended and removed since its status was taken. */
    if (container_status(container) == CONTAINER_STOPPED)
        return 0;
    error->code = EUCLEAN;
    return error_prefix(error, "cannot load the sandbox %s (csbx delete --force removes it)", sandbox->name);
}

int sandbox_open(struct sandbox *sandbox, const struct sandbox_place *place, const char *name,
                 struct error *error)
{
    *sandbox = SANDBOX_INIT;
    if (sandbox_check_name(name, error) || durable_recover(place->store, place->root, name, error))
        return -error->code;
    sandbox->place = *place;
    snprintf(sandbox->name, sizeof(sandbox->name), "%s", name);
    int err = state_open(&sandbox->container.state, sandbox->place.root, sandbox->name, false, error);
    return err == -ENOENT ? not_found(sandbox, error) : err ?: read_state(sandbox, error);
}

void sandbox_close(struct sandbox *sandbox)
{
    sandbox_settings_free(&sandbox->settings);
    container_close(&sandbox->container);
}

int sandbox_connect(const struct sandbox *sandbox, struct error *error)
{
    int connection = unix_socket_connect(sandbox->container.state.directory, STATE_CONTROL, SOCK_SEQPACKET);
    if (connection == -ECONNREFUSED || connection == -ENOENT)
        return sandbox_explain_stop(sandbox, error);
    if (connection < 0)
        return error_system(error, -connection, "cannot connect to the broker of %s", sandbox->name);
    return connection;
}

int sandbox_lock(struct sandbox *sandbox, struct error *error)
{
    int err = state_lock(&sandbox->container.state, LOCK_TIMEOUT);
    if (err == -EWOULDBLOCK)
        return error_set(error, EBUSY, "another command is still changing the sandbox %s; try again later",
                         sandbox->name);
    if (err && err != -ENOENT)
        return error_system(error, -err, "cannot lock %s/%s", sandbox->place.root, sandbox->name);
    err = read_state(sandbox, error);
    if (err)
        sandbox_unlock(sandbox);
    return err;
}

void sandbox_unlock(struct sandbox *sandbox)
{
    state_unlock(&sandbox->container.state);
}

int sandbox_list(const struct sandbox_place *place, struct buffer *names, struct error *error)
{
    char all[PATH_MAX];
    struct dirent **entries;
    durable_find_all(place->store, place->root, all);
    int count = scandir(all, &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT ? 0 : error_system(error, errno, "cannot read %s", all);
    for (int i = 0; i < count; i++) {
        if (state_is_valid_id(entries[i]->d_name))
            buffer_append(names, entries[i]->d_name, strlen(entries[i]->d_name) + 1);
        free(entries[i]);
    }
    free(entries);
    return names->failed ? error_set(error, ENOMEM, "out of memory") : 0;
}

static int set_paused(struct sandbox *sandbox, bool paused, struct error *error)
{
    struct container *container = &sandbox->container;
    int err = sandbox_lock(sandbox, error);
    if (err)
        return err;
    err = paused ? container_pause(container, error) : container_resume(container, error);
    fd_close(&container->control);
    sandbox_unlock(sandbox);
    return err == -ESRCH ? sandbox_explain_stop(sandbox, error) : err;
}

int sandbox_pause(struct sandbox *sandbox, struct error *error)
{
    return set_paused(sandbox, true, error);
}

int sandbox_resume(struct sandbox *sandbox, struct error *error)
{
    return set_paused(sandbox, false, error);
}

int sandbox_ask(const struct sandbox *sandbox, struct control_request request, int fd, struct error *error)
{
    AUTO_CLOSE int connection = sandbox_connect(sandbox, error);
    if (connection < 0)
        return connection;
    int err = control_send(connection, request, fd, error)
                  ?: control_await(connection, CONTROL_TIMEOUT, NULL, error);
    return err == -ESRCH ? sandbox_explain_stop(sandbox, error) : err;
}

int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout, struct error *error)
{
    timeout = MAX(timeout, 0);
    int err = sandbox_lock(sandbox, error);
    if (err)
        return err;
    struct sandbox_settings *settings = &sandbox->settings;
    int64_t deadline = MIN(time_add(clock_read(CLOCK_REALTIME), timeout), settings->latest_deadline);
    err = sandbox_ask(sandbox, (struct control_request){.type = CONTROL_SET_TIMEOUT, .timeout = timeout}, -1,
                      error);
    if (!err) {
        settings->deadline = deadline;
        err = sandbox_settings_save(settings, &sandbox->container, error);
    }
    sandbox_unlock(sandbox);
    return err;
}

int sandbox_set_labels(struct sandbox *sandbox, struct oci_pairs labels, struct error *error)
{
    struct sandbox_settings settings = sandbox->settings;
    settings.labels = labels;
    return sandbox_labels_check(labels, error)
               ?: sandbox_settings_save(&settings, &sandbox->container, error) ?: sandbox_settings_load(&sandbox->settings, &sandbox->container, error);
}

int sandbox_tie(const struct sandbox *sandbox, struct error *error)
{
    AUTO_CLOSE int connection = sandbox_connect(sandbox, error);
    if (connection < 0)
        return connection;
    return control_ask(connection, (struct control_request){.type = CONTROL_TIE}, CONTROL_TIMEOUT, error)
               ?: fd_take(&connection);
}

int sandbox_usage(const struct sandbox *sandbox, struct sandbox_usage *out, struct error *error)
{
    AUTO_CLOSE int answer = memfd_create("csbx-usage", MFD_CLOEXEC);
    if (answer < 0)
        return error_system(error, errno, "memfd_create");
    if (sandbox_ask(sandbox, (struct control_request){.type = CONTROL_USAGE}, answer, error))
        return -error->code;
    *out = (struct sandbox_usage){0};
    return pread(answer, out, sizeof(*out), 0) < 0 ? error_system(error, errno, "cannot read the usage") : 0;
}
