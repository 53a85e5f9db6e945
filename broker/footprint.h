/*
 * The broker is a fork of csbx that has run all of the setup, so most of that program is mapped in it, and
 * the sentry's image too. Serving a sandbox takes little of either. Unmapped, those pages stay in the host's
 * page cache, but no longer count as the broker's resident memory.
 */
#pragma once

/* Has the event loop unmap them shortly, so that a short job does not pay for mapping some of them again. */
void footprint_shrink_later(void);
