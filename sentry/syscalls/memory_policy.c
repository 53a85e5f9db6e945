/* The NUMA calls, as on a machine whose only node is 0. None of them reaches the host. */
#include <linux/mempolicy.h>

#include "sentry/kernel/memory/host_maps.h"
#include "sentry/kernel/memory/policy.h"
#include "sentry/syscalls/handlers.h"

/* Linux's MAX_NUMNODES, as distributions configure it. */
#define MAX_NODES 1024
#define WORD_BITS 64
#define MOVE_FLAGS (MPOL_MF_MOVE | MPOL_MF_MOVE_ALL)
/* What one move_pages call may ask about, so that it cannot keep the sentry from other guests. */
#define MAX_PAGES (1 << 20)
#define PAGE_BATCH 512

struct node_mask {
    bool has_first, has_others;
};

/* As on Linux, the mask has one bit fewer than `max_node`. */
static int read_nodes(struct task *task, guest_address from, uint64_t max_node, struct node_mask *out)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)], bits = max_node - 1;
    *out = (struct node_mask){0};
    if (!from || !bits)
        return 0;
    if (bits > ARRAY_SIZE(words) * WORD_BITS)
        return -EINVAL;
    size_t count = ROUND_UP(bits, WORD_BITS) / WORD_BITS;
    if (task_read(task, from, words, count * sizeof(*words)))
        return -EFAULT;
    if (bits % WORD_BITS)
        words[count - 1] &= (UINT64_C(1) << bits % WORD_BITS) - 1;
    out->has_first = words[0] & 1;
    words[0] &= ~UINT64_C(1);
    for (size_t i = 0; i < count; i++) {
        if (words[i] && i >= MAX_NODES / WORD_BITS)
            return -EINVAL;
        out->has_others |= words[i] != 0;
    }
    return 0;
}

/* Returns the mode with its flags, or -errno. */
static int read_policy(struct task *task, int policy, guest_address from, uint64_t max_node)
{
    struct node_mask nodes;
    int flags = policy & MPOL_MODE_FLAGS, mode = policy & ~MPOL_MODE_FLAGS;
    if (mode < 0 || mode > MPOL_PREFERRED_MANY || (flags & MPOL_F_NUMA_BALANCING && mode != MPOL_BIND) ||
        (flags & MPOL_F_STATIC_NODES && flags & MPOL_F_RELATIVE_NODES))
        return -EINVAL;
    int err = read_nodes(task, from, max_node, &nodes);
    if (err)
        return err;
    bool is_empty = !nodes.has_first && !nodes.has_others;
    if (mode == MPOL_DEFAULT)
        return is_empty ? MPOL_DEFAULT : -EINVAL;
    if (mode == MPOL_LOCAL || (mode == MPOL_PREFERRED && is_empty))
        return is_empty && !flags ? MPOL_LOCAL : -EINVAL;
    /* Relative numbers wrap around, and so all mean node 0. */
    return nodes.has_first || (nodes.has_others && flags & MPOL_F_RELATIVE_NODES) ? policy : -EINVAL;
}

/* Fills `out` with the task's mapped ranges, sorted, with neighbours joined. Returns 0 or -errno. */
static int read_mapped_ranges(const struct task *task, struct buffer *out)
{
    AUTO_BUFFER struct buffer maps = HOST_MAPS_BUFFER;
    int err = host_maps_read(task, HOST_TASK_MAPS, &maps);
    struct guest_range *last = NULL;
    struct host_mapping mapping;
    for (char *text = maps.data; !err && host_maps_take(&text, &mapping);) {
        if (last && last->start + last->size == mapping.start)
            last->size = mapping.end - last->start;
        else if ((last = buffer_extend(out, sizeof(*last))))
            *last = (struct guest_range){mapping.start, mapping.end - mapping.start};
        else
            err = -ENOMEM;
    }
    return err;
}

static bool is_mapped(const struct buffer *ranges, guest_address start, uint64_t size)
{
    const struct guest_range *all = (const void *)ranges->data;
    for (size_t low = 0, high = ranges->size / sizeof(*all); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (start < all[middle].start)
            high = middle;
        else if (start - all[middle].start >= all[middle].size)
            low = middle + 1;
        else
            return size <= all[middle].size - (start - all[middle].start);
    }
    return false;
}

static int check_mapped(const struct task *task, guest_address start, uint64_t size)
{
    AUTO_BUFFER struct buffer ranges = HOST_MAPS_BUFFER;
    return read_mapped_ranges(task, &ranges) ?: is_mapped(&ranges, start, size) ? 0 : -EFAULT;
}

static int check_move_flags(const struct task *task, unsigned flags, unsigned valid)
{
    if (flags & ~valid)
        return -EINVAL;
    return flags & MPOL_MF_MOVE_ALL && !creds_capable(&task->caller.creds, CAP_SYS_NICE) ? -EPERM : 0;
}

long sys_set_mempolicy(struct task *task, const struct call *call)
{
    int policy = read_policy(task, call->arg[0], call->arg[1], call->arg[2]);
    if (policy < 0)
        return policy;
    task->memory_policy = (uint16_t)policy;
    return 0;
}

long sys_mbind(struct task *task, const struct call *call)
{
    guest_address start = call->arg[0], end = start + ROUND_UP(call->arg[1], PAGE_BYTES);
    int policy = read_policy(task, call->arg[2], call->arg[3], call->arg[4]);
    int err = policy < 0 ? policy : check_move_flags(task, call->arg[5], MOVE_FLAGS | MPOL_MF_STRICT);
    if (!err && (start % PAGE_BYTES || end < start))
        err = -EINVAL;
    if (err || start == end)
        return err;
    /* Only the default policy may be set across holes. */
    err = policy == MPOL_DEFAULT ? 0 : check_mapped(task, start, end - start);
    return err ? err : memory_policy_set(task->process, start, end, (uint16_t)policy);
}

static int write_nodes(struct task *task, guest_address to, uint64_t max_node, bool has_first)
{
    uint64_t words[PAGE_BYTES / sizeof(uint64_t)] = {has_first};
    if (max_node - 1 > ARRAY_SIZE(words) * WORD_BITS)
        return -EINVAL;
    return task_write(task, to, words, ROUND_UP(max_node - 1, WORD_BITS) / CHAR_BIT);
}

long sys_get_mempolicy(struct task *task, const struct call *call)
{
    guest_address nodes = call->arg[1], address = call->arg[3];
    uint64_t flags = call->arg[4];
    if ((nodes && !call->arg[2]) ||
        (flags & ~(uint64_t)(MPOL_F_NODE | MPOL_F_ADDR) && flags != MPOL_F_MEMS_ALLOWED) ||
        (address && !(flags & (MPOL_F_ADDR | MPOL_F_MEMS_ALLOWED))))
        return -EINVAL;
    int err = flags & MPOL_F_ADDR ? check_mapped(task, address, 1) : 0;
    if (err)
        return err;
    int policy = flags & MPOL_F_ADDR ? memory_policy_at(task->process, address) : task->memory_policy;
    int mode = policy & ~MPOL_MODE_FLAGS;
    if (flags == MPOL_F_NODE && mode != MPOL_INTERLEAVE)
        return -EINVAL;
    bool has_node = flags == MPOL_F_MEMS_ALLOWED || (mode != MPOL_DEFAULT && mode != MPOL_LOCAL);
    int answer = flags & (MPOL_F_NODE | MPOL_F_MEMS_ALLOWED) ? 0 : policy;
    err = task_write_optional(task, call->arg[0], &answer, sizeof(answer));
    return err || !nodes ? err : write_nodes(task, nodes, call->arg[2], has_node);
}

static int find_owner(struct task *task, pid_t tid, const struct task **out)
{
    *out = tid ? task_find(tid) : task;
    if (!*out)
        return process_find(tid) ? -EINVAL : -ESRCH;
    return task_may_attach(task, (*out)->process) ? 0 : -EPERM;
}

long sys_migrate_pages(struct task *task, const struct call *call)
{
    struct node_mask from, to;
    const struct task *owner;
    int err = read_nodes(task, call->arg[2], call->arg[1], &from);
    if (!err)
        err = read_nodes(task, call->arg[3], call->arg[1], &to);
    if (!err)
        err = find_owner(task, call->arg[0], &owner);
    if (err)
        return err;
    if (to.has_others && !creds_capable(&task->caller.creds, CAP_SYS_NICE))
        return -EPERM;
    return to.has_first ? 0 : -EINVAL;
}

/* Answers for `count` of the call's pages, from number `first` on. */
static int locate_pages(struct task *task, const struct call *call, const struct buffer *ranges, size_t first,
                        size_t count)
{
    guest_address pages[PAGE_BATCH];
    int nodes[PAGE_BATCH] = {0};
    if (task_read(task, call->arg[2] + first * sizeof(*pages), pages, count * sizeof(*pages)) ||
        (call->arg[3] &&
         task_read(task, call->arg[3] + first * sizeof(*nodes), nodes, count * sizeof(*nodes))))
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        if (nodes[i])
            return -ENODEV;
        nodes[i] = is_mapped(ranges, pages[i], 1) ? 0 : -EFAULT;
    }
    return task_write(task, call->arg[4] + first * sizeof(*nodes), nodes, count * sizeof(*nodes));
}

long sys_move_pages(struct task *task, const struct call *call)
{
    AUTO_BUFFER struct buffer ranges = HOST_MAPS_BUFFER;
    const struct task *owner;
    uint64_t count = call->arg[1];
    int err = check_move_flags(task, call->arg[5], MOVE_FLAGS);
    if (!err)
        err = find_owner(task, call->arg[0], &owner);
    if (!err)
        err = count > MAX_PAGES ? -E2BIG : read_mapped_ranges(owner, &ranges);
    for (size_t done = 0; !err && done < count; done += PAGE_BATCH)
        err = locate_pages(task, call, &ranges, done, MIN(count - done, PAGE_BATCH));
    return err;
}
