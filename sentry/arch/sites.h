/*
 * Rewriting call sites (a program's system call instructions) to jump into the stub, and mapping an address
 * in the added code back to the program's own. The nearest thing in Linux is an optimised kprobe. These
 * functions only compute: the caller maps the regions and writes the bytes.
 *
 * A site gets a trampoline, which offers the call to the stub and otherwise makes it itself (the "plain
 * call"). Every instruction boundary of the original stays one, since a thread may be waiting to return to it
 * or some jump may lead there.
 *
 * The processor defines SITES_CALL_BYTES, the length of a call instruction; SITES_REGION_BYTES, the size of a
 * mapping for trampolines; and SITES_CONTEXT_BYTES: `code` below is that many bytes before a site, and as
 * many from it on.
 */
#pragma once

#include "sentry/arch/guest_memory.h"
#include "sentry/arch/machine.h"

#define SITES_MAX 96
#define SITES_MAX_REGIONS 4

struct site {
    guest_address address; /* of the call instruction */
    guest_address trampoline;
    guest_address moved; /* where the instruction after it has gone, or 0 */
    unsigned moved_bytes;
    guest_address changed_at; /* the program's bytes here were `original`, and are `rewritten` */
    uint8_t original[8], rewritten[8];
};

struct sites {
    guest_address regions[SITES_MAX_REGIONS]; /* each SITES_REGION_BYTES of code, or 0 */
    size_t count;
    struct site items[SITES_MAX];
};

/* The writes that rewrite one site: whole words, to be written in this order. */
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

/*
 * Plans the rewriting of a site, whose surroundings are `code`. Returns false if there is no way or no room.
 */
bool sites_plan(const struct sites *sites, guest_address address, const uint8_t code[2 * SITES_CONTEXT_BYTES],
                long number, guest_address stub_entry, struct site_patch *out);

/* The site that has `address` in its added code, or NULL. Accepts NULL. */
const struct site *sites_find(const struct sites *sites, guest_address address);
/* The address in the program's own code that corresponds to `address` in the site's added code. */
guest_address site_origin(const struct site *site, guest_address address);
