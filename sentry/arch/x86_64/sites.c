/*
 * A jump takes five bytes and `syscall` has two, so there are two forms.
 *
 * `syscall; cmp $N, %rax`, which is how C libraries and Go look for an error, becomes two jumps that overlap.
 * The first leads to the trampoline, and the second, two bytes on, to the comparison in a new place:
 *
 *     e9 a0 e9 b0 b1 b2 b3      the first goes by (a0 e9 b0 b1), the second by (b0 b1 b2 b3)
 *
 * That fixes the trampoline to 256 bytes in every 64 KiB, and the comparison to one. Hence the regions' size.
 *
 * Where `syscall` follows a move of five bytes, that becomes the jump and `syscall` stays. It is the move of
 * the call's number, or of an argument on the stack, as in the calls that musl and later glibc can cancel.
 */
#include "sentry/arch/sites.h"

#include <string.h>

#define JUMP 0xe9
#define JUMP_BYTES 5
#define MOVE_TO_EAX 0xb8
#define COMPARE_EAX 0x3d
#define WIDE 0x48
#define TRAP 0xcc

/*
 * A trampoline: the moved `mov` or a no-op, the jump to the stub, the plain call, the way back with rcx as
 * the site's own `syscall` would leave it, and a pointer.
 */
#define TRAMPOLINE_BYTES 40
#define PLAIN_CALL_AT 18
#define JUMP_BACK_AT 27
#define STUB_POINTER_AT 32
#define MOVED_BYTES 16

/* The length of the comparison that follows the site, or 0. */
static unsigned comparison_bytes(const uint8_t *site)
{
    if (site[2] == COMPARE_EAX)
        return 5;
    return site[2] == WIDE && site[3] == COMPARE_EAX ? 6 : 0;
}

/*
 * Whether `move` is `mov $number, %eax`. Code cannot be decoded backwards for sure, so a preceding byte that
 * would make it the end of another move rules it out.
 */
static bool moves_number(const uint8_t *move, long number)
{
    uint32_t moved;
    memcpy(&moved, move + 1, sizeof(moved));
    return move[0] == MOVE_TO_EAX && moved == number && (move[-1] & 0xf0) != 0x40 && move[-1] != 0x24;
}

/*
 * Whether `move` is a `mov` between a 64-bit register and N(%rsp), either way. Too many of its bits are fixed
 * for a match by chance.
 */
static bool moves_with_stack(const uint8_t *move)
{
    return (move[0] & ~4) == WIDE && (move[1] & ~2) == 0x89 && (move[2] & 0xc7) == 0x44 && move[3] == 0x24;
}

static bool follows_move(const uint8_t *site, long number)
{
    return moves_number(site - JUMP_BYTES, number) || moves_with_stack(site - JUMP_BYTES);
}

bool sites_recognise(const uint8_t code[2 * SITES_CONTEXT_BYTES], long number)
{
    const uint8_t *site = code + SITES_CONTEXT_BYTES;
    return site[0] == 0x0f && site[1] == 0x05 && (comparison_bytes(site) || follows_move(site, number));
}

bool sites_reach(guest_address region, guest_address site)
{
    return region && MAX(region, site) - MIN(region, site) < 2 * GIB - MIB;
}

guest_address sites_region_hint(guest_address site)
{
    return ROUND_DOWN(site > 2 * GIB ? site - 256 * MIB : site + GIB, PAGE_BYTES);
}

static bool overlap(guest_address one, size_t one_bytes, guest_address other, size_t other_bytes)
{
    return one < other + other_bytes && other < one + one_bytes;
}

static bool is_free(const struct sites *sites, guest_address start, size_t bytes)
{
    for (const struct site *site = sites->items; site < sites->items + sites->count; site++)
        if (overlap(start, bytes, site->trampoline, TRAMPOLINE_BYTES) ||
            (site->moved && overlap(start, bytes, site->moved, MOVED_BYTES)))
            return false;
    return true;
}

/* The first address in the region that is `wanted`, but for multiples of 64 KiB. */
static guest_address wrap_into(guest_address region, guest_address wanted)
{
    return region + (uint16_t)(wanted - region);
}

/* Finds room for the trampoline and, if `moved_bytes` is set, for the comparison. */
static bool place(const struct sites *sites, guest_address region, struct site *site)
{
    for (unsigned low = 0; low <= UINT8_MAX; low++) {
        guest_address after_jump = site->address + JUMP_BYTES;
        site->trampoline = wrap_into(region, after_jump + (JUMP << 8 | low));
        uint16_t shared = (uint16_t)((site->trampoline - after_jump) >> 16);
        site->moved = site->moved_bytes ? wrap_into(region, after_jump + SITES_CALL_BYTES + shared) : 0;
        if (!is_free(sites, site->trampoline, TRAMPOLINE_BYTES))
            continue;
        if (!site->moved || (is_free(sites, site->moved, MOVED_BYTES) &&
                             !overlap(site->moved, MOVED_BYTES, site->trampoline, TRAMPOLINE_BYTES)))
            return true;
    }
    return false;
}

static void put_jump(uint8_t *code, guest_address from, guest_address to)
{
    uint32_t distance = (uint32_t)(to - from - JUMP_BYTES);
    code[0] = JUMP;
    memcpy(code + 1, &distance, sizeof(distance));
}

static void add_words(struct site_patch *patch, guest_address address, const uint8_t *code, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        patch->words[patch->count].address = address + at;
        memcpy(&patch->words[patch->count++].value, code + at, sizeof(uint64_t));
    }
}

static void add_trampoline(struct site_patch *patch, const uint8_t *original, guest_address stub_entry)
{
    /* clang-format off */
    uint8_t code[TRAMPOLINE_BYTES] = {
        0x0f, 0x1f, 0x44, 0, 0,                              /* nop */
        0x4c, 0x8d, 0x1d, 6, 0, 0, 0,                        /* lea PLAIN_CALL_AT, %r11 */
        0xff, 0x25, STUB_POINTER_AT - PLAIN_CALL_AT, 0, 0, 0, /* jmp *STUB_POINTER_AT */
        0x0f, 0x05,                                          /* syscall */
        WIDE, 0x8d, 0x0d, 0, 0, 0, 0,                        /* lea next, %rcx */
    };
    /* clang-format on */
    const struct site *site = &patch->site;
    const guest_address next = site->address + SITES_CALL_BYTES, back = site->trampoline + JUMP_BACK_AT;
    const uint32_t distance = (uint32_t)(next - back);
    if (!site->moved)
        memcpy(code, original - JUMP_BYTES, JUMP_BYTES);
    memcpy(code + JUMP_BACK_AT - sizeof(distance), &distance, sizeof(distance));
    put_jump(code + JUMP_BACK_AT, back, next);
    memcpy(code + STUB_POINTER_AT, &stub_entry, sizeof(stub_entry));
    add_words(patch, site->trampoline, code, sizeof(code));
}

static void add_jumps(struct site_patch *patch, const uint8_t *original)
{
    struct site *site = &patch->site;
    unsigned before = site->moved ? 0 : JUMP_BYTES;
    uint8_t code[sizeof(uint64_t)], moved[MOVED_BYTES];
    memcpy(code, original - before, sizeof(code));
    if (site->moved) {
        guest_address next = site->address + SITES_CALL_BYTES;
        memset(moved, TRAP, sizeof(moved));
        memcpy(moved, original + SITES_CALL_BYTES, site->moved_bytes);
        put_jump(moved + site->moved_bytes, site->moved + site->moved_bytes, next + site->moved_bytes);
        add_words(patch, site->moved, moved, sizeof(moved));
        put_jump(code + SITES_CALL_BYTES, next, site->moved);
    }
    put_jump(code, site->address - before, site->trampoline);
    site->changed_at = site->address - before;
    memcpy(site->original, original - before, sizeof(code));
    memcpy(site->rewritten, code, sizeof(code));
    add_words(patch, site->changed_at, code, sizeof(code));
}

/* A program may drop a page of its code, and must then find the whole site as it was. */
static bool is_in_one_page(guest_address start)
{
    return start % PAGE_BYTES <= PAGE_BYTES - sizeof(uint64_t);
}

static bool choose_form(const struct sites *sites, guest_address region, const uint8_t *original, long number,
                        struct site *site)
{
    site->moved_bytes = comparison_bytes(original);
    if (site->moved_bytes && is_in_one_page(site->address) && place(sites, region, site))
        return true;
    site->moved_bytes = 0;
    return follows_move(original, number) && is_in_one_page(site->address - JUMP_BYTES) &&
           place(sites, region, site);
}

bool sites_plan(const struct sites *sites, guest_address address, const uint8_t code[2 * SITES_CONTEXT_BYTES],
                long number, guest_address stub_entry, struct site_patch *out)
{
    const uint8_t *original = code + SITES_CONTEXT_BYTES;
    *out = (struct site_patch){.site.address = address};
    if (sites->count == SITES_MAX || !sites_recognise(code, number))
        return false;
    for (size_t i = 0; i < SITES_MAX_REGIONS; i++) {
        if (sites_reach(sites->regions[i], address) &&
            choose_form(sites, sites->regions[i], original, number, &out->site)) {
            add_trampoline(out, original, stub_entry);
            add_jumps(out, original);
            return true;
        }
    }
    return false;
}

const struct site *sites_find(const struct sites *sites, guest_address address)
{
    for (size_t i = 0; sites && i < sites->count; i++) {
        const struct site *site = &sites->items[i];
        if (address - site->trampoline < TRAMPOLINE_BYTES ||
            (site->moved && address - site->moved < MOVED_BYTES))
            return site;
    }
    return NULL;
}

guest_address site_origin(const struct site *site, guest_address address)
{
    guest_address offset = address - site->trampoline, next = site->address + SITES_CALL_BYTES;
    if (offset >= TRAMPOLINE_BYTES)
        return next + (address - site->moved);
    if (!offset && !site->moved)
        return site->address - JUMP_BYTES;
    return offset <= PLAIN_CALL_AT ? site->address : next;
}
