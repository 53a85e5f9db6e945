/* The Internet checksum (RFC 1071). Sums are in network order, and are not complemented. */
#pragma once

#include <sys/uio.h>

#include "base/net/address.h"

/* What the sum of an intact message comes to. */
#define CHECKSUM_INTACT 0xffff

uint16_t checksum_add(uint16_t sum, const void *data, size_t size);
uint16_t checksum_add_spans(uint16_t sum, const struct iovec *spans, size_t count);
/* The sum that a message of `size` bytes starts from: that of its pseudo-header, if it has one. */
uint16_t checksum_start(const struct ip_address *source, const struct ip_address *destination,
                        uint8_t protocol, size_t size);
