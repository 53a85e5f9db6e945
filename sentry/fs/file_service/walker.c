#include "sentry/fs/file_service/walker.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

struct walker_level {
    struct walker_level *outer;
    struct path directory;
    size_t length; /* of its path */
    struct buffer names;
    /* The names that are left, as a binary heap: sorting them at once would keep guests waiting. */
    const char **heap;
    size_t count;
};

static void sift_down(struct walker_level *level, size_t at)
{
    const char **heap = level->heap, *moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < level->count; at = child) {
        child += child + 1 < level->count && strcmp(heap[child + 1], heap[child]) < 0;
        if (strcmp(moving, heap[child]) <= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static int build_heap(struct walker_level *level)
{
    size_t count = 0;
    names_for_each (name, &level->names)
        count++;
    level->heap = memory_array(count + 1, sizeof(*level->heap));
    if (!level->heap)
        return -ENOMEM;
    names_for_each (name, &level->names)
        level->heap[level->count++] = name;
    for (size_t at = count / 2; at--;)
        sift_down(level, at);
    return 0;
}

/* A host's directory that changes while it is read can give a name twice. */
static const char *take_first_name(struct walker_level *level)
{
    const char *first = level->heap[0];
    while (level->count && !strcmp(level->heap[0], first)) {
        level->heap[0] = level->heap[--level->count];
        sift_down(level, 0);
    }
    return first;
}

static void pop_level(struct walker *walker)
{
    struct walker_level *level = walker->level;
    walker->level = level->outer;
    walker->depth--;
    path_put(&level->directory);
    buffer_free(&level->names);
    memory_free(level->heap);
    memory_free(level);
}

int walker_begin(struct walker *walker, const struct path *top, const char *prefix)
{
    *walker = (struct walker){.current = path_get(top), .path = BUFFER_INIT(MIB), .name = ""};
    buffer_append(&walker->path, prefix, strlen(prefix));
    return walker->path.failed ? -ENOMEM : 0;
}

void walker_end(struct walker *walker)
{
    while (walker->level)
        pop_level(walker);
    path_put(&walker->current);
    buffer_free(&walker->path);
    *walker = (struct walker){0};
}

int walker_enter(struct caller *caller, struct walker *walker)
{
    AUTO_FILE struct file *file = NULL;
    int err = vfs_open(caller, &(struct location){&walker->current, "", WALK_EMPTY}, O_RDONLY | O_DIRECTORY,
                       0, &file);
    struct walker_level *level = err ? NULL : memory_alloc(sizeof(*level));
    if (!level)
        return err ?: -ENOMEM;
    *level = (struct walker_level){walker->level, path_get(&walker->current), walker->path.size,
                                   .names = BUFFER_INIT(GIB)};
    walker->level = level;
    walker->depth++;
    err = names_read(caller, file, &level->names) ?: build_heap(level);
    if (err)
        pop_level(walker);
    return err;
}

static void leave_level(struct walker *walker)
{
    walker->current = path_get(&walker->level->directory);
    buffer_truncate(&walker->path, walker->level->length);
    pop_level(walker);
    size_t outer = walker->level ? walker->level->length : walker->path.size;
    walker->name = buffer_text(&walker->path) + outer + (walker->level && outer);
}

int walker_next(struct caller *caller, struct walker *walker)
{
    struct walker_level *level = walker->level;
    path_put(&walker->current);
    walker->current = (struct path){0};
    while (level && level->count) {
        const char *name = take_first_name(level);
        buffer_truncate(&walker->path, level->length);
        buffer_append(&walker->path, "/", level->length > 0);
        buffer_append(&walker->path, name, strlen(name));
        if (walker->path.failed)
            return -ENOMEM;
        walker->name = name;
        walker->err =
            walk(caller, &(struct location){&level->directory, name, WALK_ATTRIBUTES | WALK_TO(AUDIT_LOCATE)},
                 &walker->current);
        if (walker->err != -ENOENT)
            return WALKER_ENTRY;
    }
    walker->err = 0;
    if (!level)
        return WALKER_END;
    leave_level(walker);
    return WALKER_LEAVE;
}

struct location walker_location(const struct walker *walker)
{
    return (struct location){&walker->level->directory, walker->name, 0};
}
