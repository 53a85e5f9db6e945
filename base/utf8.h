#pragma once

#include "base/macros.h"

/*
 * Decodes the first character of `size` bytes, which are at least one, and returns its length. Returns 0 for
 * what is none, as an overlong form and a surrogate are.
 */
size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code);
