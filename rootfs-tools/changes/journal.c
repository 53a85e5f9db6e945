#include "rootfs-tools/changes/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "rootfs-tools/changes/arena.h"
#include "rootfs-tools/changes/holds.h"
#include "rootfs-tools/changes/host.h"

#define JOURNAL_NAME APPLY_PREFIX

#define KEY_DRAFT "draft"
#define KEY_BACKUP "backup" /* the value is the path of the file's entry */
#define KEY_MODE "mode"     /* the value is the mode to restore */
#define KEY_EMPTY "empty"   /* the directory was empty at first */
#define KEY_COMMIT "commit" /* the value is the layer's checksum */

static int fail(const struct journal *journal, int err, struct error *error)
{
    struct changeset *set = journal->set;
    return error_system(error, -err, "%s",
                        changeset_name(set, tree_child(&set->tree, set->top, JOURNAL_NAME)));
}

static const char *checksum_text(const struct changeset *set)
{
    return arena_printf("%016" PRIx64, set->layer.checksum);
}

/* NULL unless the path is one that an apply would have written. */
static struct node *node_of(struct changeset *set, struct changes_record record)
{
    bool is_name = !strcmp(record.key, KEY_DRAFT) || !strcmp(record.key, KEY_BACKUP);
    if (path_climbs(record.path) || (!is_name && strcmp(record.key, KEY_MODE) != 0))
        return NULL;
    struct node *node = tree_descend(&set->tree, set->top, record.path);
    return !is_name || (node != set->top && !strncmp(node->name, APPLY_PREFIX "-", strlen(APPLY_PREFIX "-")))
               ? node
               : NULL;
}

struct backup {
    struct map_node by_path;
    struct node *node;
};

/* Takes up what the committed records say. Returns one of the backups that are still there, or NULL. */
static struct node *resume(struct journal *journal, bool same_layer)
{
    struct changeset *set = journal->set;
    struct reader records = READER_INIT(journal->records.data, journal->committed);
    CLEANUP(map_destroy) struct map backups = {0};
    struct node *any = NULL;
    for (struct changes_record record; changes_next_record(&records, &record);) {
        set->into_empty |= same_layer && !strcmp(record.key, KEY_EMPTY);
        struct node *node = strcmp(record.key, KEY_BACKUP) != 0 ? NULL : node_of(set, record);
        if (!node || !host_probe(node)->state.mode)
            continue;
        struct backup *backup = arena_alloc(sizeof(*backup));
        backup->node = any = node;
        map_insert(&backups, &backup->by_path, hash_bytes(0, record.value, strlen(record.value)));
    }
    changeset_for_each(node, set)
    {
        const char *path = same_layer && any && node->group ? node->group->entry->path : NULL;
        struct backup *backup =
            path ? map_first(&backups, hash_bytes(0, path, strlen(path)), struct backup, by_path) : NULL;
        if (backup)
            node->group->backup = backup->node;
    }
    set->resuming = same_layer;
    return any;
}

static int read_journal(struct journal *journal, struct error *error)
{
    struct changeset *set = journal->set;
    struct stat status;
    if (fstat(journal->fd, &status) || !S_ISREG(status.st_mode) || status.st_nlink != 1)
        return fail(journal, -EEXIST, error);
    int err = buffer_read_fd(&journal->records, journal->fd);
    if (err)
        return fail(journal, err, error);
    const char *checksum = NULL;
    struct reader records = READER_INIT(buffer_text(&journal->records), journal->records.size);
    for (struct changes_record record; changes_next_record(&records, &record);) {
        if (!strcmp(record.key, KEY_COMMIT)) {
            checksum = record.value;
            journal->committed = journal->records.size - records.size;
        }
    }
    if (!checksum)
        return 0;
    const struct node *backup = resume(journal, !strcmp(checksum, checksum_text(set)));
    if (set->resuming)
        return 0;
    journal->committed = 0;
    if (set->options->force && !backup)
        return 0;
    return error_set(
        error, EBUSY, "an apply of other changes to %s was interrupted; apply those again first, or %s",
        changeset_name(set, set->top),
        backup ? arena_printf("move %s, a file that they moved, away", changeset_name(set, backup))
               : "add --force");
}

int journal_open(struct journal *journal, struct changeset *set, struct error *error)
{
    *journal = (struct journal){set, host_open(set->top), -1, .records = BUFFER_INIT(ARENA_MAX_BYTES)};
    if (journal->directory < 0)
        return error_system(error, -journal->directory, "%s", changeset_name(set, set->top));
    /* Some network file systems cannot lock a directory, and that is no reason to refuse. */
    if (flock(journal->directory, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
        return error_set(error, EBUSY, "another --apply is at work in %s; try again once it has ended",
                         changeset_name(set, set->top));
    int access = set->options->dry_run ? O_RDONLY : O_RDWR | O_APPEND;
    journal->fd = openat(journal->directory, JOURNAL_NAME, access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (journal->fd < 0)
        return errno == ENOENT ? 0 : fail(journal, -errno, error);
    return read_journal(journal, error);
}

void journal_close(struct journal *journal)
{
    fd_close(&journal->fd);
    fd_close(&journal->directory);
    buffer_free(&journal->records);
}

/* `name` may be NULL for the directory itself. */
static void add_record(struct journal *journal, const char *key, const char *value,
                       const struct node *directory, const char *name)
{
    AUTO_BUFFER struct buffer path = PATH_BUFFER;
    node_append_path(&path, directory, journal->set->top);
    if (name)
        buffer_printf(&path, "/%s", name);
    changes_append_record(&journal->records, (struct changes_record){key, value, buffer_text(&path)});
}

static int write_from(struct journal *journal, size_t start)
{
    arena_require(&journal->records);
    return fd_write_all(journal->fd, buffer_text(&journal->records) + start, journal->records.size - start)
               ?: (int)errno_result(fsync(journal->fd));
}

int journal_begin(struct journal *journal, struct error *error)
{
    struct changeset *set = journal->set;
    size_t start = journal->records.size;
    if (set->into_empty)
        add_record(journal, KEY_EMPTY, "", set->top, NULL);
    tree_for_each(node, set->top)
    {
        const struct link_group *group = node->group;
        if (node->opened)
            add_record(journal, KEY_MODE, arena_printf("%o", node->host.state.mode), node, NULL);
        if (node->draft)
            add_record(journal, KEY_DRAFT, "", node->parent, node->draft);
        if (group && group->staged == node && group->backup && group->backup != group->source)
            add_record(journal, KEY_BACKUP, group->entry->path, group->backup, NULL);
    }
    if (journal->fd < 0)
        journal->fd = openat(journal->directory, JOURNAL_NAME,
                             O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int err = journal->fd < 0 ? -errno : write_from(journal, start) ?: (int)errno_result(fsync(journal->directory));
    return err ? fail(journal, err, error) : 0;
}

int journal_commit(struct journal *journal, struct error *error)
{
    size_t start = journal->records.size;
    add_record(journal, KEY_COMMIT, checksum_text(journal->set), journal->set->top, NULL);
    int err = write_from(journal, start);
    if (err)
        return fail(journal, err, error);
    journal->committed = journal->records.size;
    return 0;
}

static int remove_draft(struct changeset *set, struct node *draft, struct error *error)
{
    if (!host_probe(draft)->state.mode)
        return 0;
    tree_for_each(node, draft)
    {
        if (S_ISDIR(host_probe(node)->state.mode)) {
            host_set_mode(node, S_IRWXU);
            host_list(&set->tree, node);
        }
    }
    tree_for_each_upward(node, draft)
    {
        int err = host_remove(node);
        if (err && err != -ENOENT)
            return error_system(error, -err, "cannot remove the draft %s", changeset_name(set, node));
    }
    return 0;
}

int journal_recover(struct journal *journal, struct error *error)
{
    struct changeset *set = journal->set;
    tree_for_each(node, set->top) node->draft = NULL;
    host_forget(&set->tree);
    const struct reader all = READER_INIT(buffer_text(&journal->records), journal->records.size);
    struct reader records = all;
    for (struct changes_record record; changes_next_record(&records, &record);) {
        bool is_kept = all.size - records.size <= journal->committed && !strcmp(record.key, KEY_BACKUP);
        struct node *node = is_kept || !strcmp(record.key, KEY_MODE) ? NULL : node_of(set, record);
        if (node && remove_draft(set, node, error))
            return -error->code;
    }
    int err = 0;
    if (journal->fd >= 0 && !journal->committed)
        err = journal_remove(journal, error);
    else if (journal->fd >= 0 && ftruncate(journal->fd, (off_t)journal->committed))
        err = fail(journal, -errno, error);
    records = all;
    for (struct changes_record record; changes_next_record(&records, &record);) {
        struct node *node = strcmp(record.key, KEY_MODE) != 0 ? NULL : node_of(set, record);
        mode_t mode = (mode_t)strtoul(record.value, NULL, 8);
        if (node && S_ISDIR(mode) && host_probe(node)->state.mode == (mode | S_IRWXU))
            host_set_mode(node, mode);
    }
    buffer_truncate(&journal->records, journal->committed);
    host_forget(&set->tree);
    return err;
}

int journal_remove(struct journal *journal, struct error *error)
{
    if (journal->fd < 0)
        return 0;
    fd_close(&journal->fd);
    return unlinkat(journal->directory, JOURNAL_NAME, 0) ? fail(journal, -errno, error) : 0;
}
