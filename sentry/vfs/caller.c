#include "sentry/vfs/caller.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/vfs/file.h"

static uint64_t clock_ticks;

uint64_t caller_clock(void)
{
    return clock_ticks;
}

void caller_begin(struct caller *caller)
{
    caller->call.began = ++clock_ticks;
}

void creds_copy(struct creds *to, const struct creds *from)
{
    *to = *from;
    if (to->groups)
        to->groups->references++;
}

void creds_release(struct creds *creds)
{
    if (creds->groups && !--creds->groups->references)
        memory_free(creds->groups);
    creds->groups = NULL;
}

static int compare_groups(const void *a, const void *b)
{
    gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;
    return (first > second) - (first < second);
}

int creds_set_groups(struct creds *creds, const gid_t *ids, size_t count)
{
    struct groups *groups = NULL;
    if (count) {
        groups = memory_alloc(sizeof(*groups) + count * sizeof(*ids));
        if (!groups)
            return -ENOMEM;
        *groups = (struct groups){.references = 1, .count = count};
        memcpy(groups->ids, ids, count * sizeof(*ids));
        /* Not qsort(), which asks the host how much memory there is. */
        for (size_t gap = count / 2; gap; gap /= 2) {
            for (size_t i = gap; i < count; i++) {
                gid_t moving = groups->ids[i];
                size_t at = i;
                for (; at >= gap && groups->ids[at - gap] > moving; at -= gap)
                    groups->ids[at] = groups->ids[at - gap];
                groups->ids[at] = moving;
            }
        }
    }
    creds_release(creds);
    creds->groups = groups;
    return 0;
}

bool creds_in_group(const struct creds *creds, gid_t group)
{
    const struct groups *groups = creds->groups;
    return group == creds->group.filesystem ||
           (groups && bsearch(&group, groups->ids, groups->count, sizeof(group), compare_groups));
}

struct fs_context *fs_context_create(struct file *root, struct file *cwd, mode_t umask)
{
    struct fs_context *fs = memory_alloc(sizeof(*fs));
    if (fs)
        *fs = (struct fs_context){
            .references = 1, .root = file_get(root), .cwd = file_get(cwd), .umask = umask};
    return fs;
}

void fs_context_put(struct fs_context *fs)
{
    if (!fs || --fs->references)
        return;
    file_put(fs->root);
    file_put(fs->cwd);
    memory_free(fs);
}
