/* Shared by the two files that implement snapshot.h. */
#pragma once

#include "protocol/snapshot/format.h"
#include "runtime/sandbox/snapshot.h"

struct snapshot_info snapshot_info_make(const char *name, const struct buffer *manifest,
                                        const struct snapshot_header *header);
