/* Finds the hard links in a tree that is being sent (protocol/file_messages.h). Zeroed, a table is empty. */
#pragma once

#include "base/map.h"
#include "protocol/file_messages.h"

struct hard_links {
    struct map by_inode;
    struct first_name *newest;
};

/* The path under which this file has been added, or NULL. */
const char *hard_links_find(const struct hard_links *table, const struct files_status *status);
/* Does nothing for a file that has one name. Returns 0 or -ENOMEM. */
int hard_links_add(struct hard_links *table, const struct files_status *status, const char *path);
void hard_links_free(struct hard_links *table);
