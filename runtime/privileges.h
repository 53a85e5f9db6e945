/* Giving up capabilities for good. */
#pragma once

#include <stdint.h>

/* Keeps only those in `keep` (bit N for capability N), with no way to gain any. Returns 0 or -errno. */
int privileges_limit(uint64_t keep);
