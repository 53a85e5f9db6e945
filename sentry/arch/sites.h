/*
 * Rewriting `syscall` instructions, and knowing where a thread in the added code would be without it. These
 * functions only compute: the caller maps the regions and writes the bytes.
 *
 * A site gets a trampoline, which offers the call to the stub and otherwise makes it itself. Every
 * instruction boundary of the original stays one, since a thread may be waiting to return to it or some jump
 * may lead there.
 */
#pragma once

#include "sentry/arch/guest_memory.h"
#include "sentry/arch/machine.h"

#define SITES_MAX 96
#define SITES_MAX_REGIONS 4

struct site {
    guest_address address; /* of the `syscall` */
    guest_address trampoline;
    guest_address moved; /* where the instruction after it has gone, or 0 */
    unsigned moved_bytes;
};

struct sites {
    guest_address regions[SITES_MAX_REGIONS]; /* each SITES_REGION_BYTES of code, or 0 */
    size_t count;
    struct site items[SITES_MAX];
};

/* Whole words, to be written in this order. */
struct site_patch {
    struct site site;
    size_t count;
    struct {
        guest_address address;
        uint64_t value;
    } words[8];
};

/* Is this a site, of call `number`, of a form that can be rewritten? */
bool sites_recognise(const uint8_t code[2 * SITES_CONTEXT_BYTES], long number);
bool sites_reach(guest_address region, guest_address site);
/* Where to ask for a region for this site. */
guest_address sites_region_hint(guest_address site);

/* Plans the rewriting of a site, whose surroundings are `code`. Returns false if there is no way or no room.
 */
bool sites_plan(const struct sites *sites, guest_address address, const uint8_t code[2 * SITES_CONTEXT_BYTES],
                long number, guest_address stub_entry, struct site_patch *out);

/* The site that has `address` in its added code, or NULL. Accepts NULL. */
const struct site *sites_find(const struct sites *sites, guest_address address);
/* The place in the program's own code that stands for it. */
guest_address site_origin(const struct site *site, guest_address address);
