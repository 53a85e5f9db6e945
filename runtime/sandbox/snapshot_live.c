/* The calls of snapshot.h that talk to a sandbox's sentry. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "protocol/channel.h"
#include "protocol/control.h"
#include "protocol/snapshot/channels.h"
#include "protocol/snapshot/client.h"
#include "runtime/container/durable.h"
#include "runtime/container/store.h"
#include "runtime/sandbox/sandbox.h"
#include "runtime/sandbox/snapshot_info.h"
#include "runtime/sandbox/snapshot_mount.h"
#include "snapshot/base.h"
#include "snapshot/draft.h"

/* How long to wait for a sentry that is serving other snapshots, and how often to ask. */
#define BUSY_TIMEOUT (60 * SECOND)
#define BUSY_INTERVAL (20 * MILLISECOND)
/* For the names and attributes of a sandbox's files, which its sentry holds and --disk does not count. */
#define MAX_OWN_TABLE_BYTES (512 * MIB)

static int open_channel(const struct sandbox *sandbox, enum channel_kind kind, uint32_t version,
                        struct error *error)
{
    AUTO_CLOSE int connection = sandbox_connect(sandbox, error);
    if (connection < 0)
        return connection;
    const struct timespec interval = time_to_timespec(BUSY_INTERVAL);
    for (int64_t deadline = clock_now() + BUSY_TIMEOUT;; nanosleep(&interval, NULL)) {
        int channel =
            channel_connect(connection, (struct channel_request){kind, version, SOCK_SEQPACKET}, error);
        if (channel != -EBUSY || clock_now() > deadline)
            return channel == -ESRCH ? sandbox_explain_stop(sandbox, error) : channel;
    }
}

static int audit(const struct sandbox *sandbox, const char *name, bool is_rollback, struct error *error)
{
    if (!sandbox->settings.audit)
        return 0;
    AUTO_CLOSE int file = (int)errno_result(memfd_create("csbx-snapshot-name", MFD_CLOEXEC));
    int err = file < 0 ? file : fd_write_all(file, name, strlen(name));
    if (err)
        return error_system(error, -err, "cannot record the snapshot in the audit log");
    const struct control_request request = {.type = CONTROL_AUDIT_SNAPSHOT, .number = is_rollback};
    return sandbox_ask(sandbox, request, file, error);
}

static int read_base(const struct sandbox *sandbox, struct buffer *base, struct error *error)
{
    int err = durable_read(&sandbox->container, DURABLE_BASE, base, error);
    return err == -ENOENT ? sandbox_explain_stop(sandbox, error) : err;
}

static int open_parent(void *context, const struct snapshot_id *id)
{
    const struct snapshot_draft *draft = context;
    return stored_open_id(draft->store, id);
}

static int reserve(void *draft, uint64_t bytes)
{
    return snapshot_draft_reserve(draft, bytes);
}

static int capture(const struct sandbox *sandbox, struct snapshot_draft *draft,
                   struct snapshot_header *header, struct error *error)
{
    AUTO_CLOSE int channel = open_channel(sandbox, CHANNEL_SNAPSHOT, SNAPSHOT_CHANNEL_VERSION, error);
    if (channel < 0)
        return channel;
    const struct capture_target target = {
        .directory = draft->directory,
        .open_parent = open_parent,
        .reserve = reserve,
        .context = draft,
        .max_bytes = sandbox->settings.ceilings.disk ?: INT64_MAX,
        .max_table_bytes = MAX_OWN_TABLE_BYTES,
    };
    int err = snapshot_capture(channel, &target, header, error);
    return draft->full ? snapshot_draft_fail(ENOSPC, error) : err;
}

/* The lock keeps an owned snapshot from getting its name after sandbox_down() has deleted the others. */
static int commit(struct sandbox *sandbox, struct snapshot_draft *draft, const char *name, bool replace,
                  struct error *error)
{
    bool is_owned = snapshot_is_owned(sandbox, name);
    if (is_owned && sandbox_lock(sandbox, error))
        return -error->code;
    int err = snapshot_draft_commit(draft, name, replace, error);
    if (is_owned)
        sandbox_unlock(sandbox);
    return err;
}

static int create(struct sandbox *sandbox, const char *name, bool replace, struct snapshot_info *info,
                  struct error *error)
{
    AUTO_BUFFER struct buffer base = BUFFER_INIT(MANIFEST_MAX_BYTES);
    if (stored_check_name(name, error) || read_base(sandbox, &base, error))
        return -error->code;
    AUTO_CLOSE int store = store_open(sandbox->place.store, ".", true, error);
    AUTO_SNAPSHOT_DRAFT struct snapshot_draft draft = SNAPSHOT_DRAFT_INIT;
    if (store < 0 || (!replace && snapshot_draft_check_free(store, name, error)) ||
        snapshot_draft_begin(&draft, store, error))
        return -error->code;

    struct snapshot_header header;
    manifest_add(&draft.manifest, MANIFEST_SANDBOX, sandbox->name, "");
    manifest_copy_base(&draft.manifest, &base);
    base_add_stamps(&draft.manifest, &base);
    if (capture(sandbox, &draft, &header, error) || commit(sandbox, &draft, name, replace, error))
        return -error->code;
    /* The snapshot stands even if the sandbox, and so its log, has ended meanwhile. */
    audit(sandbox, name, false, &(struct error){0});
    if (info)
        *info = snapshot_info_make(name, &draft.manifest, &header);
    return 0;
}

int snapshot_create(struct sandbox *sandbox, const char *name, struct snapshot_info *info,
                    struct error *error)
{
    return create(sandbox, name, false, info, error);
}

int snapshot_replace(struct sandbox *sandbox, const char *name, struct snapshot_info *info,
                     struct error *error)
{
    return create(sandbox, name, true, info, error);
}

/* The whole index is checked first, since a rollback cannot be taken back. */
static int roll_back(struct sandbox *sandbox, int store, const char *name, struct error *error)
{
    AUTO_BUFFER struct buffer base = BUFFER_INIT(MANIFEST_MAX_BYTES);
    AUTO_STORED struct stored_snapshot snapshot = STORED_SNAPSHOT_INIT;
    if (stored_open(&snapshot, store, name, error) || read_base(sandbox, &base, error) ||
        base_check(&snapshot.manifest, name, &base, NULL, NULL, error))
        return -error->code;
    int err = snapshot_check_index(snapshot.reader);
    if (err)
        return stored_fail(name, -err, error);
    AUTO_CLOSE int mount = snapshot_mount(snapshot_reader_directory(snapshot.reader), error);
    if (mount < 0 || sandbox_lock(sandbox, error))
        return -error->code;
    AUTO_CLOSE int channel = sandbox->container.record.paused
                                 ? error_set(error, EBUSY, "the sandbox %s is paused; csbx resume %s first",
                                             sandbox->name, sandbox->name)
                                 : open_channel(sandbox, CHANNEL_ROLLBACK, ROLLBACK_CHANNEL_VERSION, error);
    /* The record comes first, so that no rollback lacks one if this process is killed. */
    err = channel < 0 ? channel : audit(sandbox, name, true, error) ?: snapshot_request_rollback(channel, mount, error);
    sandbox_unlock(sandbox);
    return err;
}

int sandbox_rollback(struct sandbox *sandbox, const char *name, struct error *error)
{
    AUTO_CLOSE int store = store_open(sandbox->place.store, ".", false, error);
    if (store < 0 && store != -ENOENT)
        return store;
    int err = roll_back(sandbox, store, name, error);
    stored_sweep(store);
    return err;
}
