/*
 * Answering a call from the stub cache (sentry/kernel/cache_policy.h decides what is in it). A signal can
 * take the thread away at any instruction, and it then makes the call afresh. So every effect that must not
 * happen twice is committed by one compare-and-exchange.
 */
#include <asm/unistd.h>
#include <linux/fadvise.h>
#include <linux/fcntl.h>

#include "sentry/stub/resident.h"

static bool is_current(const struct slot *slot, uint64_t generation)
{
    return generation && generation == LOAD(slot->generation);
}

bool cached_answer_commit(struct slot *slot, uint32_t before, uint32_t after)
{
    uint64_t expected = (uint64_t)before << 32 | SLOT_FILLING;
    return __atomic_compare_exchange_n(&slot->state_and_cache, &expected, (uint64_t)after << 32 | SLOT_DONE,
                                       false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static bool answer_close(struct slot *slot, uint32_t cache)
{
    uint32_t ended = SLOT_MAY_CLOSE | SLOT_MAY_STAT;
    if (slot->reading_fd == slot->latest_fd)
        ended |= SLOT_MAY_READ | SLOT_MAY_PREAD;
    slot->result = 0;
    return cached_answer_commit(slot, cache, (cache & ~ended) | SLOT_HAS_CLOSED);
}

static bool answer_status(struct slot *slot, uint64_t to)
{
    if (!is_current(slot, slot->status_generation))
        return false;
    stub_copy((void *)to, slot->status, sizeof(slot->status));
    slot->result = 0;
    return true;
}

/* `from` counts from the start of the bytes that were read ahead. */
static bool answer_read(struct slot *slot, uint32_t cache, uint64_t from, bool advances)
{
    uint64_t wanted = slot->registers.arg[2], size = slot->ahead_size;
    if (from > size || wanted > SLOT_AHEAD_BYTES || (wanted > size - from && !slot->ahead_ends_file) ||
        !is_current(slot, slot->ahead_generation))
        return false;
    size = wanted < size - from ? wanted : size - from;
    stub_copy((void *)slot->registers.arg[1], slot->ahead + from, size);
    slot->result = (int64_t)size;

    /* The new counts go beside the valid ones, and the exchange switches to them. */
    bool valid = cache & SLOT_SECOND_COUNTS;
    struct slot_read_counts counts =
        cache & SLOT_HAS_READ ? slot->read_counts[valid] : (struct slot_read_counts){0};
    slot->read_counts[!valid] = (struct slot_read_counts){counts.calls + 1, counts.bytes + size};
    uint32_t after = (cache | SLOT_HAS_READ) ^ SLOT_SECOND_COUNTS;
    return cached_answer_commit(slot, cache, after + (advances ? (uint32_t)size << SLOT_POSITION_SHIFT : 0));
}

static bool names_one_of(const struct slot *slot, uint32_t cache, uint64_t fds)
{
    uint32_t fd = (uint32_t)slot->registers.arg[0];
    return fd < SLOT_KNOWN_FDS && fds >> fd & 1 && !(cache & SLOT_HAS_CLOSED && (int)fd == slot->latest_fd);
}

static bool give(struct slot *slot, uint32_t result)
{
    slot->result = result;
    return true;
}

bool cached_answer_without_effect(struct slot *slot)
{
    const struct slot_facts *facts = &slot->facts;
    const uint64_t *arg = slot->registers.arg;
    uint32_t cache = LOAD(slot->cache);
    if (!(cache & SLOT_MAY_USE_FACTS))
        return false;
    switch (slot->registers.number) {
    case __NR_getuid:
        return give(slot, facts->uid);
    case __NR_geteuid:
        return give(slot, facts->euid);
    case __NR_getgid:
        return give(slot, facts->gid);
    case __NR_getegid:
        return give(slot, facts->egid);
    case __NR_fsync:
    case __NR_fdatasync:
        return names_one_of(slot, cache, facts->synced_fds) && give(slot, 0);
    case __NR_fadvise64:
        return names_one_of(slot, cache, facts->advisable_fds) && (int64_t)arg[2] >= 0 &&
               (uint32_t)arg[3] <= POSIX_FADV_NOREUSE && give(slot, 0);
    default:
        return false;
    }
}

bool cached_answer_by_descriptor(struct slot *slot)
{
    const uint64_t *arg = slot->registers.arg;
    uint32_t cache = LOAD(slot->cache);
    bool latest = (int)arg[0] == slot->latest_fd, reading = (int)arg[0] == slot->reading_fd;
    switch (slot->registers.number) {
    case __NR_close:
        return latest && cache & SLOT_MAY_CLOSE && answer_close(slot, cache);
    case __NR_fstat:
        return latest && cache & SLOT_MAY_STAT && answer_status(slot, arg[1]);
    case __NR_newfstatat:
        return latest && cache & SLOT_MAY_STAT && arg[3] == AT_EMPTY_PATH &&
               !*(const volatile char *)arg[1] && answer_status(slot, arg[2]);
    case __NR_pread64:
        return reading && cache & SLOT_MAY_PREAD &&
               answer_read(slot, cache, arg[3] - slot->ahead_start, false);
    case __NR_read:
        return reading && cache & SLOT_MAY_READ && answer_read(slot, cache, slot_position_in(cache), true);
    default:
        return false;
    }
}

/* The call's argument, or zero if it is a pointer or the call has fewer. */
static uint64_t value_of(const struct slot *slot, const struct slot_shape *shape, unsigned index)
{
    const struct slot_window *name = &shape->windows[0], *output = &shape->windows[1];
    bool is_value =
        index < name->arguments && index != name->pointer && !(output->use && index == output->pointer);
    return is_value ? slot->registers.arg[index] : 0;
}

static uint32_t hash_lookup(const struct slot *slot)
{
    uint32_t hash = (uint32_t)slot->registers.number;
    for (uint32_t i = 0; i < slot->covered[0]; i++)
        hash = hash * 33 + (unsigned char)slot->small[i];
    return hash * 0x9e3779b1 >> 8;
}

static bool matches_lookup(const struct slot_answer *kept, const struct slot *slot,
                           const struct slot_shape *shape)
{
    bool same = kept->number == slot->registers.number && kept->name_size == slot->covered[0];
    for (unsigned i = 0; same && i < SLOT_LOOKUP_ARGUMENTS; i++)
        same = kept->values[i] == value_of(slot, shape, i);
    for (uint32_t i = 0; same && i < kept->name_size; i++)
        same = kept->name_and_output[i] == slot->small[i];
    return same;
}

bool cached_answer_by_name(struct slot *slot, const struct slot_shape *shape)
{
    uint32_t hash = hash_lookup(slot);
    uint16_t *seen = &slot->lookups[hash % SLOT_LOOKUPS];
    slot->answer_generation = 0;
    slot->repeats_lookup = *seen == hash >> 8;
    *seen = (uint16_t)(hash >> 8);
    const struct slot_answer *kept = &slot->answers[hash % SLOT_ANSWERS];
    if (!slot->repeats_lookup || !is_current(slot, kept->generation) || !matches_lookup(kept, slot, shape))
        return false;
    /* A call that is made afresh needs its name intact. */
    uint64_t name = slot->registers.arg[shape->windows[0].pointer];
    uint64_t output = slot->registers.arg[shape->windows[1].pointer];
    if (kept->output_size && (output - name < kept->name_size || name - output < kept->output_size))
        return false;
    stub_copy((void *)output, kept->name_and_output + kept->name_size, kept->output_size);
    slot->result = kept->result;
    return true;
}

void cached_answer_keep(struct slot *slot, const struct slot_shape *shape)
{
    if (!slot->answer_generation ||
        slot->covered[0] + slot->written[1] > sizeof(slot->answers->name_and_output))
        return;
    struct slot_answer *kept = &slot->answers[hash_lookup(slot) % SLOT_ANSWERS];
    kept->generation = 0;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    kept->number = (uint16_t)slot->registers.number;
    kept->name_size = (uint16_t)slot->covered[0];
    kept->output_size = (uint16_t)slot->written[1];
    kept->result = (int16_t)slot->result;
    for (unsigned i = 0; i < SLOT_LOOKUP_ARGUMENTS; i++)
        kept->values[i] = value_of(slot, shape, i);
    stub_copy(kept->name_and_output, slot->small, kept->name_size);
    stub_copy(kept->name_and_output + kept->name_size, slot->large, kept->output_size);
    __atomic_store_n(&kept->generation, slot->answer_generation, __ATOMIC_RELEASE);
}
