#include "base/memory.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static size_t budget = SIZE_MAX / 2;
static _Atomic size_t in_use;

void memory_set_budget(size_t bytes)
{
    budget = bytes;
}

size_t memory_in_use(void)
{
    return in_use;
}

bool memory_fits(size_t size)
{
    return in_use <= budget && size <= budget - in_use;
}

static void *charge(void *block)
{
    in_use += malloc_usable_size(block);
    return block;
}

void *memory_alloc(size_t size)
{
    return memory_fits(size) ? charge(calloc(1, MAX(size, 1))) : NULL;
}

void *memory_array(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? NULL : memory_alloc(total);
}

void *memory_alloc_raw(size_t size)
{
    return memory_fits(size) ? charge(malloc(MAX(size, 1))) : NULL;
}

void *memory_resize(void *block, size_t size)
{
    size_t old_size = malloc_usable_size(block);
    if (size > old_size && !memory_fits(size - old_size))
        return NULL;
    void *resized = realloc(block, MAX(size, 1));
    if (resized)
        in_use -= old_size;
    return charge(resized);
}

void *memory_copy(const void *data, size_t size)
{
    void *copy = memory_alloc_raw(size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *memory_string(const char *text)
{
    return memory_copy(text, strlen(text) + 1);
}

void memory_free(void *block)
{
    in_use -= malloc_usable_size(block);
    free(block);
}

bool memory_reserve(size_t size)
{
    if (!memory_fits(size))
        return false;
    in_use += size;
    return true;
}

void memory_charge(size_t size)
{
    in_use += size;
}

void memory_release(size_t size)
{
    in_use -= size;
}
