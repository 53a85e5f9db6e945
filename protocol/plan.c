/* Serialises the plan. One set of functions both writes and reads, so the two cannot drift apart. */
#include "protocol/plan.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/shared_region.h"
#include "protocol/oom_score.h"
#include "protocol/profile.h"
#include "protocol/tunables.h"

struct codec {
    struct buffer *out, *descriptors; /* NULL when reading */
    struct reader in;
};

static void code_bytes(struct codec *codec, void *bytes, size_t size)
{
    if (codec->out && size)
        buffer_append(codec->out, bytes, size);
    else if (size)
        reader_copy(&codec->in, bytes, size);
}

/* For a value without pointers or padding. */
#define CODE(value) code_bytes(codec, &(value), sizeof(value))

/* When reading, allocates the array, with one zeroed item more. Returns how many items there are to code. */
static size_t code_array(struct codec *codec, void *pointer, size_t *count, size_t item_size)
{
    CODE(*count);
    if (codec->out)
        return *count;
    void *items = *count <= codec->in.size ? memory_array(*count + 1, item_size) : NULL;
    memcpy(pointer, &items, sizeof(items));
    codec->in.failed |= !items;
    return items ? *count : 0;
}

#define CODE_EACH(items, count, code_item) \
    for (size_t i = 0, end = code_array(codec, &(items), &(count), sizeof(*(items))); i < end; i++) \
    code_item(codec, &(items)[i])

/* `size` is zero for NULL. */
static void code_block(struct codec *codec, char **bytes, size_t *size)
{
    size_t count = code_array(codec, bytes, size, 1);
    code_bytes(codec, *bytes, count);
    if (!codec->out && !count) {
        memory_free(*bytes);
        *bytes = NULL;
    }
}

static void code_string(struct codec *codec, char **text)
{
    code_block(codec, text, &(size_t){*text ? strlen(*text) + 1 : 0});
}

static void code_strings(struct codec *codec, struct oci_strings *strings)
{
    CODE_EACH(strings->items, strings->count, code_string);
}

static void code_descriptor(struct codec *codec, int *fd)
{
    CODE(*fd);
    if (codec->descriptors)
        buffer_append(codec->descriptors, fd, sizeof(*fd));
}

static void code_descriptors(struct codec *codec, int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        code_descriptor(codec, &fds[i]);
}

static void code_group(struct codec *codec, gid_t *group)
{
    CODE(*group);
}

static void code_process(struct codec *codec, struct oci_process *process)
{
    code_strings(codec, &process->args);
    code_string(codec, &process->program);
    code_strings(codec, &process->env);
    code_string(codec, &process->cwd);
    CODE(process->terminal), CODE(process->console_height), CODE(process->console_width);
    CODE(process->uid), CODE(process->gid), CODE(process->umask), CODE(process->capabilities);
    CODE_EACH(process->groups, process->group_count, code_group);
    for (struct oci_rlimit *limit = process->rlimits; limit < process->rlimits + RLIM_NLIMITS; limit++)
        CODE(limit->given), CODE(limit->soft), CODE(limit->hard);
    CODE(process->no_new_privileges), CODE(process->oom_score_given), CODE(process->oom_score_adjustment);
    struct oci_scheduling *scheduling = &process->scheduling;
    CODE(scheduling->policy_given), CODE(scheduling->policy), CODE(scheduling->nice),
        CODE(scheduling->io_priority);
}

/* Without the id mappings, which the broker has applied. */
static void code_mount(struct codec *codec, struct oci_mount *mount)
{
    code_string(codec, &mount->destination);
    code_string(codec, &mount->source);
    code_string(codec, &mount->overlay_options);
    CODE(mount->type), CODE(mount->flags), CODE(mount->size), CODE(mount->inodes), CODE(mount->copy_up);
    CODE(mount->mode), CODE(mount->mode_given), CODE(mount->ptmx_mode);
    CODE(mount->uid), CODE(mount->gid), CODE(mount->gid_given);
    CODE(mount->copy_on_write), CODE(mount->public_only);
    CODE(mount->stand_in.given), CODE(mount->stand_in.uid), CODE(mount->stand_in.gid);
}

static void code_file(struct codec *codec, struct oci_file *file)
{
    code_string(codec, &file->path);
    code_string(codec, &file->text);
    CODE(file->mode), CODE(file->uid), CODE(file->gid), CODE(file->modified);
}

static void code_device(struct codec *codec, struct oci_device *device)
{
    code_string(codec, &device->path);
    CODE(device->mode), CODE(device->number), CODE(device->uid), CODE(device->gid);
}

static void code_guarded_file(struct codec *codec, struct guarded_file *file)
{
    CODE(*file);
}

static void code_id_mapping(struct codec *codec, struct oci_id_mapping *mapping)
{
    CODE(*mapping);
}

static void code_pair(struct codec *codec, struct oci_pair *pair)
{
    code_string(codec, &pair->key);
    code_string(codec, &pair->value);
}

static void code_settings(struct codec *codec)
{
    code_descriptor(codec, &log_settings.fd);
    CODE(log_settings.debug), CODE(log_settings.has_own_file), CODE(log_settings.format),
        CODE(log_settings.timeout);
    CODE(log_settings.line_end);
    CODE(oom_scores);
    code_bytes(codec, &tunables, offsetof(struct tunables, passed_on));
    CODE_EACH(tunables.passed_on.items, tunables.passed_on.count, code_pair);
    CODE(profile.has_filter), CODE(profile.logs_refusals);
    for (struct profile_entry *entry = profile.calls; entry < profile.calls + CALL_NUMBERS; entry++)
        CODE(entry->restricted), CODE(entry->denied), CODE(entry->action);
    code_block(codec, &profile.program.data, &profile.program.size);
}

static void code_sandbox(struct codec *codec, struct sentry_plan *plan)
{
    struct sentry_options *options = &plan->options;
    CODE(options->notify), CODE(options->strict), CODE(options->fast_path), CODE(options->overlay);
    CODE(options->network), CODE(options->host_sockets), CODE(options->init), CODE(options->lasting);
    code_block(codec, &plan->filter.data, &plan->filter.size);
    code_string(codec, &plan->hostname);
    code_string(codec, &plan->domainname);
    CODE(plan->personality), CODE(plan->in_user_namespace), CODE(plan->cwd_is_option);
    CODE_EACH(plan->uid_mappings.items, plan->uid_mappings.count, code_id_mapping);
    CODE_EACH(plan->gid_mappings.items, plan->gid_mappings.count, code_id_mapping);
    code_process(codec, &plan->process);
}

static void code_tree(struct codec *codec, struct sentry_plan *plan)
{
    code_string(codec, &plan->root_path);
    CODE(plan->root_readonly), CODE(plan->files.earlier_mounts);
    CODE_EACH(plan->mounts, plan->mount_count, code_mount);
    CODE_EACH(plan->mount_fds, plan->mount_count, code_descriptor);
    code_mount(codec, &plan->dev_mount);
    code_descriptor(codec, &plan->root);
    code_descriptor(codec, &plan->scratch);
    code_descriptor(codec, &plan->shared_backing);
    code_descriptor(codec, &plan->dev_backing);
    code_descriptor(codec, &plan->snapshot);
    CODE_EACH(plan->files.items, plan->files.count, code_file);
    CODE_EACH(plan->devices, plan->device_count, code_device);
    code_strings(codec, &plan->masked_paths);
    code_strings(codec, &plan->readonly_paths);
    code_string(codec, &plan->proxy.authority);
    code_string(codec, &plan->proxy.spare_roots);
    code_strings(codec, &plan->proxy.stand_ins);
    if (plan->proxy.authority)
        code_descriptor(codec, &plan->proxy.backing);
}

static void code_rules(struct codec *codec, struct sentry_plan *plan)
{
    code_strings(codec, &plan->denied_paths);
    code_strings(codec, &plan->hidden_paths);
    CODE_EACH(plan->guarded, plan->guarded_count, code_guarded_file);
    for (size_t i = 0; i < PLAN_PROGRAM_LISTS; i++)
        code_strings(codec, &plan->allowed_programs[i]);
    CODE(plan->program_list_count), CODE(plan->max_disk), CODE(plan->max_output), CODE(plan->logs_audit);
    CODE(plan->resources.limits);
    code_descriptors(codec, plan->resources.meters, METER_COUNT);
    code_descriptor(codec, &plan->resources.shared_usage_fd);
    code_descriptor(codec, &plan->resources.anonymous_tmpfs);
}

static void code_channels(struct codec *codec, struct sentry_plan *plan)
{
    struct guest_streams *streams = &plan->streams;
    int *preserved = (int *)streams->preserved;
    CODE_EACH(preserved, streams->preserved_count, code_descriptor);
    streams->preserved = preserved;
    code_descriptor(codec, &streams->terminal);
    code_descriptors(codec, streams->stdio, ARRAY_SIZE(streams->stdio));

    code_descriptor(codec, &plan->broker);
    code_descriptor(codec, &plan->network);
    code_descriptor(codec, &plan->strace);
    code_descriptor(codec, &plan->audit.ring_fd);
    code_descriptor(codec, &plan->audit.doorbell);
    code_descriptor(codec, &plan->changes.pipe);
    CODE(plan->audit.log_device), CODE(plan->audit.log_inode), CODE(plan->changes.room);
    code_descriptors(codec, plan->injection_sockets, ARRAY_SIZE(plan->injection_sockets));
    code_descriptors(codec, plan->system_files, HOST_SYSTEM_FILES);
}

static void code_plan(struct codec *codec, struct sentry_plan *plan)
{
    code_settings(codec);
    code_sandbox(codec, plan);
    code_tree(codec, plan);
    code_rules(codec, plan);
    code_channels(codec, plan);
}

int plan_write(const struct sentry_plan *plan, struct buffer *descriptors)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(GIB);
    struct sentry_plan copy = *plan;
    code_plan(&(struct codec){.out = &bytes, .descriptors = descriptors}, &copy);
    if (bytes.failed || descriptors->failed)
        return -ENOMEM;
    AUTO_CLOSE int fd = memfd_create("csbx-plan", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : fd_write_all(fd, bytes.data, bytes.size);
    return err ? err : fd_take(&fd);
}

int plan_read(int fd, struct sentry_plan *plan)
{
    AUTO_BUFFER struct buffer bytes = BUFFER_INIT(GIB);
    int err = lseek(fd, 0, SEEK_SET) ? -errno : buffer_read_fd(&bytes, fd);
    fd_close(&fd);
    if (err)
        return err;
    struct codec codec = {.in = READER_INIT(bytes.data, bytes.size)};
    *plan = (struct sentry_plan){0};
    code_plan(&codec, plan);
    if (codec.in.failed || codec.in.size)
        return codec.in.failed ? -ENOMEM : -EPROTO;
    profile_adapt_calls();

    struct resource_limits_setup *resources = &plan->resources;
    resources->shared_usage = shared_region_attach(resources->shared_usage_fd, sizeof(struct shared_usage));
    if (!resources->shared_usage)
        return -errno;
    if (plan->audit.ring_fd < 0)
        return 0;
    plan->audit.ring = shared_region_attach(plan->audit.ring_fd, sizeof(struct audit_ring));
    return plan->audit.ring ? 0 : -errno;
}
