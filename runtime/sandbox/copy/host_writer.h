/*
 * Makes a tree on the host from records that a `tree_order` has accepted, and that are hostile otherwise.
 *
 * Every call names one entry of a directory that was opened through no symlink, and none follows a link. No
 * file that exists is opened or changed: a new one is renamed over it. A directory that exists keeps its mode
 * and is not replaced. So nothing outside the top is written, even while a guest changes the tree through a
 * --rw mount. It stops at the disk's reserve.
 */
#pragma once

#include "runtime/sandbox/copy/host_place.h"
#include "runtime/sandbox/files/tree.h"

struct host_writer {
    struct tree_sink sink;
    const struct host_place *place; /* of the top */
    const char *shown;              /* that in messages */
    struct files_status top_status; /* with the mode 0 until the top is a directory */

    int top, directory; /* the latter is the innermost open one, or -1 */
    unsigned depth;
    bool made[PATH_MAX / 2 + 1]; /* for each open directory, whether it is new */
    int file;
    char name[NAME_MAX + 1], interim[NAME_MAX + 1]; /* the file's final name, and the one it has until then */
    uint64_t end_of_data;
    size_t reduced_acls;
    uint64_t room; /* what may be written before the disk is measured again */
};

void host_writer_init(struct host_writer *writer, const struct host_place *place, const char *shown);
/* Removes a file that is not whole. */
void host_writer_end(struct host_writer *writer);
