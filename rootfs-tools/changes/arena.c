#include "rootfs-tools/changes/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"

struct block {
    struct block *previous;
    uint64_t bytes[];
};

static struct block *latest;

static _Noreturn void run_out(void)
{
    log_error("out of memory: the changes may take %lu GiB of it", ARENA_MAX_BYTES / GIB);
    exit(1);
}

void *arena_alloc(size_t size)
{
    struct block *block = size < ARENA_MAX_BYTES ? memory_alloc(sizeof(*block) + size) : NULL;
    if (!block)
        run_out();
    block->previous = latest;
    latest = block;
    return block->bytes;
}

char *arena_slice(const char *text, size_t length)
{
    return memcpy(arena_alloc(length + 1), text, length);
}

char *arena_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_require(const struct buffer *buffer)
{
    if (buffer->failed)
        run_out();
}

void arena_free_all(void)
{
    for (struct block *block; (block = latest);) {
        latest = block->previous;
        memory_free(block);
    }
}
