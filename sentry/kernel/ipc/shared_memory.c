#include "sentry/kernel/ipc/shared_memory.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/memory/host_maps.h"

struct segment_attachment {
    struct list link;
    struct segment *segment;
    guest_address address;
    bool mapped; /* during a review */
};

struct ipc_table segments = IPC_TABLE_INIT(segments, SEGMENTS_MAX);

/* What all segments take once they are filled, which the sentry does not see. */
static uint64_t promised_bytes;

int segment_create(struct task *task, key_t key, int flags, struct file *file, size_t size)
{
    /* Killing a process frees no segment, so they have to stop short of the memory limit. */
    if (promised_bytes + ROUND_UP(size, PAGE_BYTES) > resource_limits_storage_room())
        return -ENOSPC;
    struct segment *segment = memory_alloc(sizeof(*segment));
    if (!segment)
        return -ENOMEM;
    *segment = (struct segment){.file = file_get(file), .size = size, .creator = task->process->pid};
    promised_bytes += ROUND_UP(size, PAGE_BYTES);
    return ipc_add(&segments, &segment->object, &task->caller.creds, key, flags);
}

size_t segment_resident_bytes(const struct segment *segment)
{
    dentry_refresh(NULL, segment->file->path.dentry);
    return segment->file->inode->blocks * 512;
}

static void destroy_if_unused(struct segment *segment)
{
    if (segment->attachments || !(segment->object.permissions.mode & SHM_DEST))
        return;
    ipc_remove(&segments, &segment->object);
    promised_bytes -= ROUND_UP(segment->size, PAGE_BYTES);
    file_put(segment->file);
    memory_free(segment);
}

void segment_remove(struct segment *segment)
{
    segment->object.permissions.mode |= SHM_DEST;
    segment->object.permissions.__key = IPC_PRIVATE;
    destroy_if_unused(segment);
}

int shared_memory_attach(struct process *process, struct segment *segment, guest_address address)
{
    struct segment_attachment *attachment = memory_alloc(sizeof(*attachment));
    if (!attachment)
        return -ENOMEM;
    segment->attachments++;
    /* What was attached here has been unmapped, or mapped over. */
    shared_memory_detach(process, address);
    *attachment = (struct segment_attachment){.segment = segment, .address = address};
    list_append(&process->shared_memory, &attachment->link);
    segment->attached = time(NULL);
    segment->last_user = process->pid;
    return 0;
}

static size_t detach(const struct process *process, struct segment_attachment *attachment)
{
    struct segment *segment = attachment->segment;
    size_t size = segment->size;
    list_remove(&attachment->link);
    memory_free(attachment);
    segment->attachments--;
    segment->detached = time(NULL);
    segment->last_user = process->pid;
    destroy_if_unused(segment);
    return size;
}

size_t shared_memory_detach(struct process *process, guest_address address)
{
    list_for_each (attachment, &process->shared_memory, struct segment_attachment, link)
        if (attachment->address == address)
            return detach(process, attachment);
    return 0;
}

/* Returns whether the mapping is of a segment, but where none of the process's attachments is. */
static bool mark_mapped(struct process *process, const struct host_mapping *mapping)
{
    bool is_segment = false, is_known = false;
    list_for_each (attachment, &process->shared_memory, struct segment_attachment, link) {
        const struct segment *segment = attachment->segment;
        if (segment->host_device != mapping->file.device || segment->host_inode != mapping->file.inode)
            continue;
        bool is_here = attachment->address == mapping->start - mapping->offset;
        attachment->mapped |= is_here;
        is_known |= is_here;
        is_segment = true;
    }
    return is_segment && !is_known;
}

/* mremap can move an attachment. */
static void follow_move(struct process *process, const struct host_mapping *mapping)
{
    list_for_each (attachment, &process->shared_memory, struct segment_attachment, link) {
        if (attachment->mapped || attachment->segment->host_inode != mapping->file.inode)
            continue;
        attachment->address = mapping->start - mapping->offset;
        attachment->mapped = true;
        return;
    }
}

void shared_memory_review(struct process *process)
{
    if (list_empty(&process->shared_memory) || process->zombie)
        return;
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER, moved = HOST_MAPS_BUFFER;
    /* A leader that has exited shows no mappings. */
    const struct task *task = container_of(process->tasks.previous, struct task, link);
    if (host_maps_read(task, HOST_TASK_MAPS, &maps) || !maps.size)
        return;
    struct host_mapping mapping;
    list_for_each (attachment, &process->shared_memory, struct segment_attachment, link)
        attachment->mapped = false;
    for (char *text = maps.data; host_maps_take(&text, &mapping);)
        if (mapping.permissions[3] == 's' && mark_mapped(process, &mapping))
            buffer_append(&moved, &mapping, sizeof(mapping));
    for (struct reader rest = READER_INIT(moved.data, moved.size);
         reader_copy(&rest, &mapping, sizeof(mapping));)
        follow_move(process, &mapping);
    list_for_each_safe (attachment, &process->shared_memory, struct segment_attachment, link)
        if (!attachment->mapped && !moved.failed)
            detach(process, attachment);
}

void shared_memory_review_all(void)
{
    list_for_each (process, &kernel.processes, struct process, link)
        shared_memory_review(process);
}

/* Without memory for a record the child still has the mapping, and only the count is short. */
void shared_memory_inherit(struct process *child, const struct process *parent)
{
    list_for_each (attachment, &parent->shared_memory, struct segment_attachment, link)
        shared_memory_attach(child, attachment->segment, attachment->address);
}

void shared_memory_detach_all(struct process *process)
{
    list_for_each_safe (attachment, &process->shared_memory, struct segment_attachment, link)
        detach(process, attachment);
}
