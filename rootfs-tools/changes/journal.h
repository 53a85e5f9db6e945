/*
 * The journal of an apply, a file in the directory that is applied to. It is on the disk before any draft is
 * made, and names the drafts, the backups and the directories whose modes are opened up. It holds no steps to
 * replay: a second apply clears those away and plans afresh, so it finds the host's later edits too.
 *
 * Its records are those of protocol/changes_layer.h, with paths from that directory. A "commit" record says
 * that renames may have begun. From then on the journal and the backups stay until an apply of the same layer
 * is complete.
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

struct journal {
    struct changeset *set;
    int directory; /* open for reading, and locked against another apply */
    int fd;
    struct buffer records;
    size_t committed; /* how many bytes of them end with the last commit */
};

/* Reads the journal, if there is one, and changes nothing. Either way the caller closes `journal`. */
int journal_open(struct journal *journal, struct changeset *set, struct error *error);
void journal_close(struct journal *journal);

/* These return 0 or -errno. The first records the names and modes that the plan has. */
int journal_begin(struct journal *journal, struct error *error);
int journal_commit(struct journal *journal, struct error *error);
/*
 * Removes the drafts and restores the modes. Without a commit, it also removes the backups and the journal.
 */
int journal_recover(struct journal *journal, struct error *error);
int journal_remove(struct journal *journal, struct error *error);
