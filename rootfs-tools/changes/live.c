#include "rootfs-tools/changes/live.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/same_file.h"
#include "base/text.h"
#include "protocol/live_changes.h"
#include "rootfs-tools/changes/arena.h"

struct applied_state {
    struct changes_origin state; /* with the mode 0 after a removal */
    struct timespec modified;
    size_t names; /* that the file had, or 0 for a directory */
};

/* `fd` is attached to the request unless it is negative, and `*answer` is what is attached to the answer. */
static int ask_exporter(const struct changes_options *options, enum live_changes_type type, int fd,
                        int *answer, struct error *error)
{
    struct live_changes_request request = {.type = type};
    struct error result;
    if (snprintf(request.name, sizeof(request.name), "%s", options->sandbox) >= (int)sizeof(request.name))
        return error_system(error, ENAMETOOLONG, "--sandbox: %s", TEXT_SHOW(options->sandbox));
    if (fd_send(options->exporter, &request, sizeof(request), fd) ||
        fd_receive(options->exporter, &result, sizeof(result), answer) != sizeof(result))
        return error_set(error, EPIPE, "--sandbox: the process that talks to the sandbox has ended");
    if (result.code)
        *error = result;
    return -result.code;
}

int live_fetch_layer(const struct changes_options *options, struct error *error)
{
    int layer = -1;
    bool applies = options->directory && !options->dry_run;
    fcntl(options->exporter, F_SETFD, FD_CLOEXEC);
    int err = ask_exporter(options, applies ? LIVE_CHANGES_EXPORT_TO_APPLY : LIVE_CHANGES_EXPORT, -1, &layer,
                           error);
    return err ?: layer < 0 ? error_system(error, EMFILE, "--sandbox") : layer;
}

bool live_concerns_sources(const struct changeset *set)
{
    const struct changes_options *options = set->options;
    for (const struct source *source = set->layer.sources; source && set->stands_in; source = source->next) {
        const char *rest = layer_path_within(options->from ?: "", source->path);
        if (rest && same_file_at(PATH_JOIN(source->host_path, rest), options->directory))
            return true;
    }
    return !set->stands_in;
}

static bool was_applied(const struct node *node)
{
    if (node->hold || !node->path)
        return false;
    if (!node->entry)
        return node_is_removal(node) && (node->action == ACTION_REMOVE || !node->host.state.mode);
    return node->action || node_is_change(node) || node_clears(node);
}

int live_report_applied(const struct changeset *set, struct error *error)
{
    if (!set->options->sandbox || !live_concerns_sources(set))
        return 0;
    /* If some names of a file were held, the count shows the next apply that it has to link them. */
    tree_for_each(node, set->top) if (node->group && !node->hold) node->group->applied_names++;
    AUTO_BUFFER struct buffer records = BUFFER_INIT(GIB);
    tree_for_each(node, set->top)
    {
        if (!was_applied(node))
            continue;
        const struct entry *entry = node->group ? node->group->entry : node->entry;
        char value[256] = "";
        if (entry)
            snprintf(value, sizeof(value), "%jd %ld %zu %s", (intmax_t)entry->modified.tv_sec,
                     entry->modified.tv_nsec, node->group ? node->group->applied_names : 0,
                     changes_format_origin(node_result(node)).text);
        changes_append_record(&records, (struct changes_record){CHANGES_APPLIED, value, node->path});
    }
    AUTO_CLOSE int file = memfd_create("csbx-applied", MFD_CLOEXEC);
    int err = file < 0 ? -errno : records.failed ? -ENOMEM : fd_write_all(file, records.data, records.size);
    if (err)
        return error_system(error, -err, "cannot tell the sandbox what was applied");
    lseek(file, 0, SEEK_SET);
    return ask_exporter(set->options, LIVE_CHANGES_APPLIED, file, NULL, error);
}

bool live_take_record(struct node *node, const char *value)
{
    struct applied_state *applied = node->applied = arena_alloc(sizeof(*applied));
    char *rest;
    applied->modified.tv_sec = strtoll(value, &rest, 10);
    applied->modified.tv_nsec = strtol(rest, &rest, 10);
    applied->names = strtoul(rest, &rest, 10);
    return !*value || (*rest == ' ' && changes_parse_origin(rest + 1, &applied->state));
}

/*
 * A directory that the job replaced keeps its opaque marker in every later layer. Once that has been applied,
 * it stands only for the files that the job saw there, and no more for what the host has added since.
 */
void live_rebase(struct node *node)
{
    bool below_replaced = node->parent && node->parent->emptied_before;
    if (!node->applied) {
        node->removed |= below_replaced && (node->was.mode || node->raced);
        return;
    }
    node->was = node->applied->state;
    node->raced = false;
    if (!node->borrowed)
        node->moved_from = NULL;
    if (!node->was.mode && !node->entry)
        node->removed = false;
    if (S_ISDIR(node->was.mode) && node->entry && !node->group) {
        node->emptied_before = node->emptied || below_replaced;
        node->emptied = false;
    }
}

static bool is_as_applied(const struct changeset *set, const struct node *node)
{
    struct changes_origin result = node->group->state;
    const struct changes_origin *was = &node->was;
    if (!set->options->keep_owners)
        result.mode = (result.mode & ~(mode_t)(S_ISUID | S_ISGID)) | (was->mode & (S_ISUID | S_ISGID));
    return node->applied && !node->removed && !node->borrowed && same_state(was, &result) &&
           was->uid == result.uid && was->gid == result.gid && node->applied->names == node->group->count &&
           same_time(node->applied->modified, node->group->entry->modified);
}

/* A file that the job has left alone since it was applied is the host's again, whatever that has done to it.
 */
void live_drop_unchanged(const struct changeset *set, struct node *node)
{
    struct link_group *group = node->group;
    if (!group || group->first != node || group->lost)
        return;
    group_for_each_name(name, group) if (!is_as_applied(set, name)) return;
    group_for_each_name(name, group)
    {
        name->entry = NULL;
        name->group = NULL;
        name->was = (struct changes_origin){0};
    }
}
