#include "runtime/container/durable.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/content_hash.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "runtime/container/store.h"
#include "snapshot/stored.h"

#define SANDBOXES "sandboxes"
/* The boot's id, the record and the cgroups, with a NUL after each of the first two. */
#define DURABLE_STATE "state"
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define ID_BYTES 64
#define LOCK_TIMEOUT (2 * SECOND)

/* Machines may share a home directory, and one must not take another's sandboxes for dead. */
void durable_find_all(const char *store, const char *root, char path[PATH_MAX])
{
    char machine[ID_BYTES] = "", absolute[PATH_MAX], working[PATH_MAX], name[64];
    fd_read_text(AT_FDCWD, "/etc/machine-id", machine, sizeof(machine));
    path_join(*root == '/' ? "" : getcwd(working, sizeof(working)) ?: "", root, absolute);
    if (*absolute)
        path_normalize(absolute);
    snprintf(name, sizeof(name), SANDBOXES "/%016" PRIx64,
             content_hash_of_bytes(machine, strlen(machine)) ^
                 content_hash_of_bytes(absolute, strlen(absolute)));
    path_join(store, name, path);
}

static int file_error(const struct container *container, const char *name, int err, struct error *error)
{
    return err < 0 ? error_system(error, -err, "%s/%s", container->record.durable, name) : err;
}

int durable_open(const struct container *container, const char *name, int flags, struct error *error)
{
    int fd = open(PATH_JOIN(container->record.durable, name), flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    return file_error(container, name, (int)errno_result(fd), error);
}

int durable_read(const struct container *container, const char *name, struct buffer *text,
                 struct error *error)
{
    AUTO_CLOSE int fd = durable_open(container, name, O_RDONLY | O_NONBLOCK, error);
    return fd < 0 ? fd : file_error(container, name, buffer_read_fd(text, fd), error);
}

int durable_write(const struct container *container, const char *name, const struct buffer *text,
                  struct error *error)
{
    const char *path = PATH_JOIN(container->record.durable, name);
    int err = text->failed ? -ENOMEM : whole_file_replace(AT_FDCWD, path, text->data, text->size, 0600);
    return file_error(container, name, err, error);
}

int durable_remove(const struct container *container, struct error *error)
{
    static const char *const names[] = {DURABLE_STATE, DURABLE_SETTINGS, DURABLE_BASE, DURABLE_MESSAGES,
                                        DURABLE_END};
    const char *path = container->record.durable;
    if (!*path)
        return 0;
    AUTO_CLOSE int store = open(PATH_JOIN(path, "../../.."), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    stored_sweep(store);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (file_error(container, names[i], whole_file_remove(AT_FDCWD, PATH_JOIN(path, names[i])), error))
            return -error->code;
    return rmdir(path) && errno != ENOENT ? error_system(error, errno, "cannot remove %s", path) : 0;
}

int durable_create(const struct container *container, const struct container_lasting *lasting,
                   struct error *error)
{
    AUTO_CLOSE int sandboxes = store_open(lasting->store, SANDBOXES, true, error);
    if (sandboxes < 0)
        return sandboxes;
    int err = state_make_directories(container->record.durable);
    if (err)
        return error_system(error, -err, "cannot make %s", container->record.durable);
    return durable_write(container, DURABLE_SETTINGS, lasting->settings, error)
               ?: durable_write(container, DURABLE_BASE, lasting->base, error);
}

int durable_save(const struct container *container, struct error *error)
{
    char boot[ID_BYTES] = "";
    fd_read_text(AT_FDCWD, BOOT_ID, boot, sizeof(boot));
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_append(&text, boot, strlen(boot) + 1);
    state_record_encode(&container->record, &text);
    buffer_extend(&text, 1);
    cgroups_save(&container->cgroups, &text);
    return durable_write(container, DURABLE_STATE, &text, error);
}

static const char *take_string(struct reader *reader)
{
    return reader_take(reader, strnlen((const char *)reader->data, reader->size) + 1) ?: "";
}

/*
 * The copy is not synced, so a crash of the host may have emptied it. The record then stays that of a stopped
 * sandbox with nothing to clean up. After a restart its pids and cgroups may be anybody's.
 */
static void restore(struct container *container)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct error ignored;
    struct state_record saved;
    char boot[ID_BYTES] = "";
    if (durable_read(container, DURABLE_STATE, &text, &ignored))
        return;
    struct reader reader = READER_INIT(buffer_text(&text), text.size + 1);
    const char *saved_boot = take_string(&reader), *record = take_string(&reader);
    if (state_record_decode(record, strlen(record), &saved, &ignored))
        return;
    memcpy(saved.durable, container->record.durable, sizeof(saved.durable));
    fd_read_text(AT_FDCWD, BOOT_ID, boot, sizeof(boot));
    if (strcmp(boot, saved_boot) != 0)
        saved.creator = saved.broker = (struct host_process){0};
    else
        cgroups_load(&container->cgroups, take_string(&reader), &ignored);
    container->record = saved;
}

static bool has_record(const char *root, const char *id)
{
    return !access(PATH_JOIN(PATH_JOIN(root, id), STATE_RECORD), F_OK);
}

static int recover(const char *store, const char *all, const char *root, const char *id, struct error *error)
{
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    container.record = (struct state_record){.phase = CONTAINER_RUNNING, .bundle = "/"};
    const char *path = path_join(all, id, container.record.durable);
    if (!state_is_valid_id(id) || access(path, F_OK) || has_record(root, id))
        return 0;
    AUTO_CLOSE int top = store_open(store, ".", false, error);
    if (top < 0 || state_open(&container.state, root, id, true, error))
        return -error->code;
    /* Whoever has the lock is making, removing or recovering it. */
    if (state_lock(&container.state, LOCK_TIMEOUT) || has_record(root, id))
        return 0;
    if (access(path, F_OK))
        return state_remove(&container.state, error);
    restore(&container);
    return container_save_cgroups(&container, error) ?: container_save(&container, error);
}

int durable_recover(const char *store, const char *root, const char *id, struct error *error)
{
    char all[PATH_MAX];
    if (has_record(root, id))
        return 0;
    durable_find_all(store, root, all);
    return recover(store, all, root, id, error);
}

int durable_recover_all(const char *store, const char *root, struct error *error)
{
    char all[PATH_MAX];
    durable_find_all(store, root, all);
    DIR *listing = opendir(all);
    if (!listing)
        return 0;
    int err = 0;
    for (const struct dirent *entry; !err && (entry = readdir(listing));)
        err = recover(store, all, root, entry->d_name, error);
    closedir(listing);
    return err;
}
