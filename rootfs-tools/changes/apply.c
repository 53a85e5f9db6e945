#include "rootfs-tools/changes/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/draft.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/host.h"
#include "rootfs-tools/changes/plan.h"

/* A file system that is written to. */
struct volume {
    struct volume *next;
    dev_t device;
    int fd;
};

struct applier {
    struct changeset *set;
    struct journal *journal;
    struct volume *volumes;
};

static volatile sig_atomic_t interrupted;

static void note_signal(int number)
{
    interrupted = 1;
}

/* Before the commit these signals undo the apply, and after it they wait for its end. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (signal(numbers[i], note_signal) == SIG_IGN)
            signal(numbers[i], SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int fail(const struct changeset *set, const struct node *node, int err, struct error *error)
{
    return error_system(error, -err, "%s", changeset_name(set, node));
}

static const char *new_name(void)
{
    static uint64_t count;
    return arena_printf(APPLY_PREFIX "-%016" PRIx64, hash_number(++count));
}

static bool is_touched(const struct node *node)
{
    return node->names_change || node->action == ACTION_ADJUST;
}

/*
 * The old name of a moved file can go before its new one is in place, and the layer cannot always replace it.
 */
static void name_backup(struct changeset *set, struct node *node)
{
    struct link_group *group = node->group;
    if (group->backup || !group->source || node->unchecked ||
        (!group->borrowed && group->source->host.links == 1))
        return;
    struct node *directory = node->parent;
    while (directory->action == ACTION_PUT)
        directory = directory->parent;
    group->backup = tree_child(&set->tree, directory, new_name());
}

/* Returns whether there is anything to do. */
static bool name_drafts(struct changeset *set)
{
    bool any = false;
    tree_for_each(node, set->top)
    {
        any |= node->action != ACTION_NONE;
        if (node->action == ACTION_PUT && node->parent->action != ACTION_PUT)
            node->draft = new_name();
        if (node->action == ACTION_PUT && node->group && !node->group->staged) {
            node->group->staged = node;
            name_backup(set, node);
        }
        if (node->group && node->group->backup)
            node->group->backup->parent->names_change = true;
    }
    any |= set->resuming;
    tree_for_each(node, set->top)
    {
        const struct changes_origin *host = &node->host.state;
        node->opened = any && geteuid() && host->uid == geteuid() && (is_touched(node) || node == set->top) &&
                       (host->mode & S_IRWXU) != S_IRWXU;
    }
    return any;
}

static int open_up(struct changeset *set, struct node *node, struct error *error)
{
    int err = node->opened ? host_set_mode(node, node->host.state.mode | S_IRWXU) : 0;
    return err ? fail(set, node, err, error) : 0;
}

static int note_volume(struct applier *applier, struct node *directory, struct error *error)
{
    for (const struct volume *volume = applier->volumes; volume; volume = volume->next)
        if (volume->device == directory->host.device)
            return 0;
    struct volume *volume = arena_alloc(sizeof(*volume));
    *volume = (struct volume){applier->volumes, directory->host.device, host_open(directory)};
    applier->volumes = volume;
    return volume->fd < 0 ? fail(applier->set, directory, volume->fd, error) : 0;
}

static int sync_volumes(const struct applier *applier, struct error *error)
{
    for (const struct volume *volume = applier->volumes; volume; volume = volume->next)
        if (syncfs(volume->fd))
            return error_system(error, errno, "cannot write the files to the disk");
    return 0;
}

static void close_volumes(struct applier *applier)
{
    for (struct volume *volume = applier->volumes; volume; volume = volume->next)
        fd_close(&volume->fd);
}

static int check_signals(struct error *error)
{
    return interrupted ? error_set(error, EINTR, "interrupted") : 0;
}

static int stage(struct applier *applier, struct error *error)
{
    struct changeset *set = applier->set;
    int err = open_up(set, set->top, error) ?: journal_begin(applier->journal, error);
    tree_for_each(node, set->top) if (!err && (is_touched(node) || node == set->top)) err =
        open_up(set, node, error) ?: note_volume(applier, node, error);
    tree_for_each(node, set->top) if (!err && node->action == ACTION_PUT) err =
        check_signals(error) ?: draft_make(set, node, error);
    tree_for_each_upward(node, set->top) if (!err && node->action == ACTION_PUT && !node->group) err =
        draft_complete_directory(set, node, error);
    err = err ?: sync_volumes(applier, error) ?: layer_check_unchanged(&set->layer, error);
    if (err)
        return err;
    plan_recheck(set);
    if (set->conflicts)
        return error_set(error, ESTALE, "the host's files changed meanwhile");
    return check_signals(error) ?: journal_commit(applier->journal, error);
}

static int rename_draft(struct node *node)
{
    mode_t old = node->host.state.mode;
    int err = old && (S_ISDIR(old) || !node->group) ? host_remove(node) : 0;
    int directory = err ?: host_directory(node->parent);
    if (directory < 0 || renameat(directory, node->draft, directory, node->name))
        return directory < 0 ? directory : -errno;
    /* Renaming a hard link over its own file leaves both names. */
    if (old && node->group && node->group->links_source)
        unlinkat(directory, node->draft, 0);
    node->draft = NULL;
    return 0;
}

static int commit_node(struct changeset *set, struct node *node, struct error *error)
{
    if (!node->draft && node->action != ACTION_REMOVE)
        return 0;
    if (!host_is_unchanged(node, false))
        return error_set(error, EAGAIN, "%s changed on the host just now", changeset_name(set, node));
    int err = node->draft ? rename_draft(node) : host_remove(node);
    return err ? fail(set, node, err, error) : 0;
}

/* The backup of a file that is held this time stays, and the journal with it. */
static int remove_backups(struct applier *applier, bool *any_left, struct error *error)
{
    bool synced = false;
    tree_for_each(node, applier->set->top)
    {
        struct node *backup = node->group && !node->hold ? node->group->backup : NULL;
        if (!backup)
            continue;
        if (!synced && sync_volumes(applier, error))
            return -error->code;
        synced = true;
        int err = host_remove(backup);
        if (err && err != -ENOENT)
            return fail(applier->set, backup, err, error);
        node->group->backup = NULL;
    }
    tree_for_each(node, applier->set->top) *any_left |= node->group && node->group->backup;
    return 0;
}

static bool needs_completing(const struct node *node)
{
    if (!S_ISDIR(node->host.state.mode) || node->action == ACTION_REMOVE || node->action == ACTION_PUT)
        return false;
    return node->opened || node->action == ACTION_ADJUST ||
           (node->entry && !node->hold &&
            (node->names_change || !same_time(node->host.modified, node->entry->modified)));
}

static void restore_time(struct node *node, struct timespec modified)
{
    int directory = host_directory(node);
    if (directory >= 0)
        utimensat(directory, ".", (struct timespec[]){{.tv_nsec = UTIME_OMIT}, modified}, 0);
}

/* The top directory comes last, since removing the journal needs it writable and changes its time. */
static int finish(struct applier *applier, struct error *error)
{
    struct changeset *set = applier->set;
    struct node *top = set->top;
    bool keeps_journal = false;
    int err = remove_backups(applier, &keeps_journal, error);
    tree_for_each_upward(node, top) if (!err && node != top && needs_completing(node)) err =
        draft_complete_directory(set, node, error);
    err = err ?: sync_volumes(applier, error);
    if (!err && !keeps_journal)
        err = journal_remove(applier->journal, error);
    if (!err && !top->names_change)
        restore_time(top, top->host.modified);
    err = err ?: draft_complete_directory(set, top, error);
    return err ?: fsync(applier->journal->directory) ? fail(set, top, -errno, error) : 0;
}

struct old_time {
    struct old_time *next;
    struct node *directory;
    struct timespec modified;
};

/* Takes the drafts away. If nothing has been renamed, the directories get their times back too. */
static int abandon(struct applier *applier, bool committed, struct error *error)
{
    struct changeset *set = applier->set;
    struct old_time *times = NULL;
    tree_for_each(node, set->top)
    {
        if (!committed && (node->names_change || node == set->top)) {
            struct old_time *time = arena_alloc(sizeof(*time));
            *time = (struct old_time){times, node, node->host.modified};
            times = time;
        }
    }
    struct error second;
    if (journal_recover(applier->journal, &second))
        log_error("%s", second.text);
    for (; times; times = times->next)
        restore_time(times->directory, times->modified);
    const char *top = changeset_name(set, set->top);
    return committed
               ? error_prefix(error, "%s has only a part of the changes, until they are applied again", top)
               : error_prefix(error, "nothing is changed in %s", top);
}

int apply_plan(struct changeset *set, struct journal *journal, struct error *error)
{
    CLEANUP(close_volumes) struct applier applier = {set, journal, NULL};
    catch_signals();
    umask(0);
    if (name_drafts(set) && stage(&applier, error))
        return abandon(&applier, false, error);
    int err = 0;
    tree_for_each_upward(node, set->top) err = err ?: commit_node(set, node, error);
    return err || finish(&applier, error) ? abandon(&applier, true, error) : 0;
}
