/* Small language helpers that every module uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arch/cpu.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* The structure whose `member` `pointer` points at. */
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both evaluate their arguments twice. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* `unit` is a power of two. */
#define ROUND_DOWN(value, unit) ((value) & ~((__typeof__(value))(unit)-1))
#define ROUND_UP(value, unit) ROUND_DOWN((value) + ((unit)-1), unit)

#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* Calls `function(&variable)` when the variable leaves scope. */
#define CLEANUP(function) __attribute__((cleanup(function)))
