/* The host's cgroup hierarchies, and this process's place in each. */
#pragma once

#include "runtime/cgroups/cgroups.h"

/* The strings are NULL for a controller that no mounted hierarchy has. */
struct cgroup_hierarchy {
    const char *mount_point;
    const char *root; /* the cgroup that is mounted there; "" for the hierarchy's own root */
    const char *own;  /* below the mount point, so "" or absolute; NULL if it is out of view */
};

struct cgroup_hierarchies {
    struct cgroup_hierarchy of[CGROUP_CONTROLLER_COUNT];
    struct buffer mounts, memberships; /* which the strings point into */
};

/* A host on which /proc cannot be read has none. */
void cgroup_hierarchies_find(struct cgroup_hierarchies *hierarchies);
/* Fills `of` from the two buffers, which hold a mountinfo file and a cgroup file. */
void cgroup_hierarchies_parse(struct cgroup_hierarchies *hierarchies);
void cgroup_hierarchies_free(struct cgroup_hierarchies *hierarchies);

/* The part of the cgroup `path` that is below the mount point, or NULL. */
const char *cgroup_hierarchy_locate(const struct cgroup_hierarchy *hierarchy, const char *path);
