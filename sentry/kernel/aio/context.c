#include "sentry/kernel/aio/context.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/shared_region.h"
#include "sentry/kernel/aio/request.h"
#include "sentry/kernel/memory/host_maps.h"
#include "sentry/platform/fd_injection.h"

#define RING_MAGIC 0xa10a10a1
#define RING_COMPATIBLE_FEATURES 1

/* Linux's struct aio_ring. One slot always stays empty, which tells a full ring from an empty one. */
struct aio_ring {
    uint32_t id, slots;
    uint32_t head, tail;
    uint32_t magic, compatible_features, incompatible_features, header_bytes;
    struct io_event events[];
};

uint32_t aio_asked_events;
static struct list contexts = LIST_INIT(contexts);
static struct map by_id;

static struct aio_context *find_by_id(uint32_t id)
{
    return map_first(&by_id, hash_number(id), struct aio_context, node);
}

static int map_ring(struct task *task, struct aio_context *context)
{
    void *region = NULL;
    AUTO_CLOSE int fd = shared_region_create(context->ring_bytes, &region);
    context->ring = region;
    struct statx host;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO, &host))
        return -ENOMEM;
    context->host_device = makedev(host.stx_dev_major, host.stx_dev_minor);
    context->host_inode = host.stx_ino;
    *context->ring = (struct aio_ring){.id = context->id,
                                       .slots = context->slots,
                                       .magic = RING_MAGIC,
                                       .compatible_features = RING_COMPATIBLE_FEATURES,
                                       .header_bytes = sizeof(struct aio_ring)};
    long mapped = thread_map_and_close(
        &task->thread, fd,
        (struct call){SYS_mmap, {0, context->ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED}, 0});
    context->address = (guest_address)mapped;
    return mapped < 0 ? -ENOMEM : 0;
}

void aio_context_put(struct aio_context *context)
{
    if (--context->references)
        return;
    if (context->ring)
        munmap(context->ring, context->ring_bytes);
    memory_release(context->ring_bytes);
    wait_queue_destroy(&context->waiters);
    memory_free(context);
}

int aio_context_create(struct task *task, uint32_t events, struct aio_context **out)
{
    static uint32_t last_id;
    if (events > AIO_MAX_EVENTS - aio_asked_events || by_id.count == AIO_MAX_CONTEXTS)
        return -EAGAIN;
    /* Linux gives twice what was asked for, and programs may have come to rely on that. */
    size_t bytes = ROUND_UP(sizeof(struct aio_ring) + (2 * events + 2) * sizeof(struct io_event), PAGE_BYTES);
    struct aio_context *context = memory_alloc(sizeof(*context));
    if (!context || !memory_reserve(bytes)) {
        memory_free(context);
        return -ENOMEM;
    }
    while (find_by_id(++last_id))
        continue;
    *context = (struct aio_context){
        .references = 1,
        .owner = task->process,
        .id = last_id,
        .asked_events = events,
        .ring_bytes = bytes,
        .slots = (uint32_t)((bytes - sizeof(struct aio_ring)) / sizeof(struct io_event)),
    };
    list_init(&context->requests);
    wait_queue_init(&context->waiters);
    int err = map_ring(task, context);
    if (err) {
        aio_context_put(context);
        return err;
    }
    aio_asked_events += events;
    list_append(&contexts, &context->link);
    map_insert(&by_id, &context->node, hash_number(context->id));
    *out = context;
    return 0;
}

static bool maps_ring_at(const struct task *task, const struct aio_context *context, guest_address address)
{
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER;
    char *text = host_maps_read(task, HOST_TASK_MAPS, &maps) ? NULL : maps.data;
    for (struct host_mapping mapping; host_maps_take(&text, &mapping);)
        if (mapping.start == address)
            return !mapping.offset && mapping.file.device == context->host_device &&
                   mapping.file.inode == context->host_inode;
    return false;
}

struct aio_context *aio_context_find(struct task *task, guest_address address)
{
    uint32_t id;
    struct aio_context *context =
        guest_read(task->caller.memory, address, &id, sizeof(id)) ? NULL : find_by_id(id);
    if (!context || (context->owner == task->process && context->address == address))
        return context;
    /* The sentry does not see mremap move a ring. A process made with CLONE_VM shares the contexts too. */
    const struct task *owner = process_leader(context->owner);
    if (!owner || owner->thread.fast.space != task->thread.fast.space ||
        !maps_ring_at(task, context, address))
        return NULL;
    context->address = address;
    return context;
}

void aio_context_destroy(struct aio_context *context)
{
    list_for_each_safe (request, &context->requests, struct aio_request, link)
        aio_request_cancel(request);
    context->owner = NULL;
    aio_asked_events -= context->asked_events;
    list_remove(&context->link);
    map_remove(&by_id, &context->node);
    wait_queue_wake(&context->waiters, EVENTS_ALL);
    aio_context_put(context);
}

void aio_destroy_all(const struct process *process)
{
    list_for_each_safe (context, &contexts, struct aio_context, link)
        if (context->owner == process)
            aio_context_destroy(context);
}

static uint32_t read_head(const struct aio_context *context)
{
    return __atomic_load_n(&context->ring->head, __ATOMIC_ACQUIRE) % context->slots;
}

bool aio_context_has_room(const struct aio_context *context)
{
    uint32_t uncollected = (context->tail + context->slots - read_head(context)) % context->slots;
    return uncollected + context->request_count < context->slots - 1;
}

void aio_context_post(struct aio_context *context, const struct io_event *event)
{
    context->ring->events[context->tail] = *event;
    context->tail = (context->tail + 1) % context->slots;
    __atomic_store_n(&context->ring->tail, context->tail, __ATOMIC_RELEASE);
    wait_queue_wake(&context->waiters, EVENTS_READABLE);
}

long aio_context_collect(struct aio_context *context, struct guest_memory *memory, guest_address to,
                         size_t maximum)
{
    uint32_t head = read_head(context);
    size_t done = 0;
    while (done < maximum && head != context->tail) {
        size_t run = MIN((head < context->tail ? context->tail : context->slots) - head, maximum - done);
        if (guest_write(memory, to + done * sizeof(struct io_event), &context->ring->events[head],
                        run * sizeof(struct io_event)))
            return -EFAULT;
        done += run;
        head = (uint32_t)(head + run) % context->slots;
    }
    if (done)
        __atomic_store_n(&context->ring->head, head, __ATOMIC_RELEASE);
    return (long)done;
}
