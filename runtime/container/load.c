#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/timestamp.h"
#include "protocol/flat_process.h"
#include "runtime/container/container.h"
#include "runtime/container/durable.h"
#include "runtime/container/store.h"

void container_close(struct container *container)
{
    fd_close(&container->control);
    guest_io_close(&container->io);
    state_close(&container->state);
    scratch_close(&container->scratch);
    cgroups_free(&container->cgroups);
    oci_config_free(container->config);
    memory_free(container->flat_process);
    *container = CONTAINER_INIT;
}

static int decode_record(struct container *container, const struct buffer *text, struct error *error)
{
    int err = state_record_decode(buffer_text(text), text->size, &container->record, error);
    memcpy(container->scratch.path, container->record.scratch, sizeof(container->scratch.path));
    return err;
}

static int decode_config(struct container *container, const struct buffer *text, struct error *error)
{
    /* Its warnings were given when the container was created. */
    int log = log_redirect(-1);
    int err =
        oci_config_parse(buffer_text(text), text->size, container->record.bundle, &container->config, error);
    log_redirect(log);
    return err;
}

/* One that has been recovered has no process, and no control socket by which to run one. */
static int read_lasting_config(struct container *container, struct error *error)
{
    static const char blank[] = "{\"root\": {\"path\": \"/\"}, \"linux\": {}}";
    const struct state *state = &container->state;
    int err = oci_config_parse(blank, strlen(blank), container->record.bundle, &container->config, error);
    if (!container->config)
        return err;
    AUTO_CLOSE int fd = openat(state->directory, STATE_PROCESS, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    err = fd < 0 ? -errno : flat_process_read(fd, &container->flat_process);
    if (err == -ENOENT && faccessat(state->directory, STATE_CONTROL, F_OK, 0))
        return 0;
    if (!container->flat_process)
        return error_system(error, -err, "%s/%s/" STATE_PROCESS, state->root, state->id);
    container->config->process = *container->flat_process;
    container->config->process.program = NULL;
    container->config->process.args = (struct oci_strings){container->flat_process->args.items + 1, 0};
    return 0;
}

static int decode_cgroups(struct container *container, const struct buffer *text, struct error *error)
{
    return cgroups_load(&container->cgroups, buffer_text(text), error);
}

int container_read(struct container *container, struct error *error)
{
    static const struct {
        const char *name;
        int (*decode)(struct container *container, const struct buffer *text, struct error *error);
    } files[] = {
        {STATE_RECORD, decode_record}, {STATE_CONFIG, decode_config}, {STATE_CGROUP, decode_cgroups}};

    const struct state *state = &container->state;
    int first = 0;
    for (size_t i = 0, count = container->config ? 1 : ARRAY_SIZE(files); i < count; i++) {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
        struct error failure;
        bool is_generated = *container->record.durable && files[i].decode == decode_config;
        int err = is_generated ? read_lasting_config(container, &failure)
                               : state_read(state, files[i].name, &text, &failure);
        if (!err && !is_generated && files[i].decode(container, &text, &failure))
            err = error_prefix(&failure, "%s/%s/%s", state->root, state->id, files[i].name);
        if (!err || first)
            continue;
        /* The record is the last to be written and the first to be removed. */
        if (err == -ENOENT && faccessat(state->directory, STATE_RECORD, F_OK, 0))
            first = error_set(error, ENOENT, "container does not exist: %s", state->id);
        else
            first = error_set(error, EUCLEAN, "cannot load container %s (delete --force removes it): %s",
                              state->id, failure.text);
    }
    return first;
}

int container_open(struct container *container, const char *root, const char *id, struct error *error)
{
    char store[PATH_MAX];
    int err = state_open(&container->state, root, id, false, error);
    if (err != -ENOENT)
        return err;
    store_find(store);
    return durable_recover(store, root, id, error) ?: state_open(&container->state, root, id, false, error);
}

int container_load(struct container *container, const char *root, const char *id,
                   enum container_access access, struct error *error)
{
    int err = container_open(container, root, id, error);
    if (err)
        return err;
    err = access == CONTAINER_LOCKED ? state_lock(&container->state, TIME_NEVER) : 0;
    if (err && err != -ENOENT)
        return error_system(error, -err, "cannot lock %s/%s", root, id);
    return container_read(container, error);
}

bool container_note_cpu_limit(struct container *container, const struct resource_limits *change)
{
    if (!container->cgroups.ceilings.millicpus || !(change->cpu_quota || change->cpu_period))
        return false;
    container->record.cpu_quota = change->cpu_quota ?: container->record.cpu_quota;
    container->record.cpu_period = change->cpu_period ?: container->record.cpu_period;
    return true;
}

int container_save(const struct container *container, struct error *error)
{
    if (container->state.directory < 0)
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    state_record_encode(&container->record, &text);
    return state_write(&container->state, STATE_RECORD, &text, error);
}

int container_save_cgroups(const struct container *container, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    cgroups_save(&container->cgroups, &text);
    return state_write(&container->state, STATE_CGROUP, &text, error);
}

enum container_status container_status(const struct container *container)
{
    return state_record_status(&container->record);
}

struct hook_state container_hook_state(const struct container *container, enum container_status status)
{
    /* The specification requires an id, and a bundle that is run by its directory has none. */
    static char stand_in[32];
    snprintf(stand_in, sizeof(stand_in), "csbx-%d", getpid());
    const char *id = container->state.id ? container->state.id : stand_in;
    return (struct hook_state){container->config, id, status, container->record.broker.pid};
}

/* getpwuid() would load shared libraries, which a static program must not. */
const char *container_owner(const struct container *container)
{
    static char name[LOGIN_NAME_MAX];
    struct stat status = {0};
    fstat(container->state.directory, &status);
    snprintf(name, sizeof(name), "#%u", status.st_uid);
    FILE *users = fopen("/etc/passwd", "re");
    if (!users)
        return name;
    const struct passwd *user;
    while ((user = fgetpwent(users)) && user->pw_uid != status.st_uid)
        continue;
    if (user)
        snprintf(name, sizeof(name), "%s", user->pw_name);
    fclose(users);
    return name;
}

void container_describe(const struct container *container, struct json_writer *writer)
{
    struct hook_state state = container_hook_state(container, container_status(container));
    hooks_write_state(writer, &state);
    if (!*container->record.durable)
        json_put_string(writer, "rootfs", container->config->root);
    json_put_string(writer, "created", timestamp_format(container->record.created, true).text);
    json_put_string(writer, "owner", container_owner(container));
}
