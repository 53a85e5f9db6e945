#include "rootfs-tools/changes/outcome.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/host.h"

#define MAX_SYMLINKS 40

bool outcome_is_jobs(const struct node *node)
{
    return node->entry && !node->hold;
}

mode_t outcome_type(struct node *node)
{
    if (outcome_is_jobs(node))
        return node_result(node)->mode & S_IFMT;
    if (node->needed && !node->hold)
        return S_IFDIR;
    /* A directory that the job removed can stay, for the sake of a file in it. */
    mode_t type = host_probe(node)->state.mode & S_IFMT;
    return !node->hold && node_is_removal(node) && !S_ISDIR(type) ? 0 : type;
}

int outcome_open_hosts(struct node *node, uint64_t max_bytes)
{
    const struct changes_origin *state = &host_probe(node)->state;
    return !S_ISREG(state->mode) ? -ENOENT : state->size > max_bytes ? -EFBIG : host_open(node);
}

int outcome_open_jobs(const struct changeset *set, const struct node *node, uint64_t max_bytes)
{
    const struct link_group *group = node->group;
    if (!group || !S_ISREG(group->state.mode))
        return -ENOENT;
    if (group->borrowed)
        return outcome_open_hosts(group->backup ?: group->moved_from, max_bytes);
    if (group->state.size > max_bytes)
        return -EFBIG;
    AUTO_CLOSE int fd = memfd_create("csbx-changes", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : layer_extract(&set->layer, group->entry, fd, &(struct error){0});
    return err ?: (int)errno_result(lseek(fd, 0, SEEK_SET)) ?: fd_take(&fd);
}

int outcome_open(const struct changeset *set, struct node *node, uint64_t max_bytes)
{
    if (!S_ISREG(outcome_type(node)))
        return -ENOENT;
    return outcome_is_jobs(node) ? outcome_open_jobs(set, node, max_bytes)
                                 : outcome_open_hosts(node, max_bytes);
}

struct node *outcome_resolve(struct changeset *set, struct node *directory, const char *path,
                             void (*visit)(struct node *))
{
    struct node *at = *path == '/' ? set->tree.root : directory;
    char name[NAME_MAX + 1], target[PATH_MAX];
    for (int links = 0; *(path += strspn(path, "/"));) {
        size_t length = strcspn(path, "/");
        if (length > NAME_MAX || strlen(path) >= 2 * PATH_MAX)
            return NULL;
        *(char *)mempcpy(name, path, length) = '\0';
        path += length;
        if (!strcmp(name, ".") || !strcmp(name, "..")) {
            at = length == 2 && at->parent ? at->parent : at;
            continue;
        }
        struct node *node = tree_child(&set->tree, at, name);
        if (visit)
            visit(node);
        if (!S_ISLNK(outcome_type(node))) {
            at = node;
            continue;
        }
        if (++links > MAX_SYMLINKS || (!outcome_is_jobs(node) && host_read_link(node, target)))
            return NULL;
        path = arena_printf("%s%s", outcome_is_jobs(node) ? node->group->entry->target : target, path);
        at = *path == '/' ? set->tree.root : at;
    }
    return at;
}
