/* Strict decoding of UTF-8. */
#pragma once

#include "base/macros.h"

/*
 * Decodes the first character of `size` bytes, at least one, and returns its length. Returns 0 for an invalid
 * sequence, such as an overlong form or a surrogate.
 */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code);
