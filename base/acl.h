/*
 * POSIX access control lists, in the form of the extended attributes "system.posix_acl_access" and
 * "system.posix_acl_default". A `struct acl` is a view of such a value, and changes it in place. All
 * functions are safe on a list that is not valid. Linux: fs/posix_acl.c.
 */
#pragma once

#include <linux/posix_acl.h>
#include <sys/types.h>

#include "base/macros.h"

#define ACL_ACCESS_NAME "system.posix_acl_access"
#define ACL_DEFAULT_NAME "system.posix_acl_default"

struct __attribute__((packed)) acl_entry {
    uint16_t tag;         /* ACL_USER_OBJ and so on */
    uint16_t permissions; /* R_OK, W_OK and X_OK */
    uint32_t id;          /* for ACL_USER and ACL_GROUP */
};

struct acl {
    struct acl_entry *entries;
    size_t count;
};

static inline struct acl_entry *acl_end(struct acl acl)
{
    return acl.count ? acl.entries + acl.count : acl.entries;
}

static inline bool acl_entry_is_named(const struct acl_entry *entry)
{
    return entry->tag == ACL_USER || entry->tag == ACL_GROUP;
}

bool acl_is_attribute(const char *name);
/* Returns 0, or with an empty `*out` -EINVAL or, for another version, -EOPNOTSUPP. */
int acl_view(void *value, size_t size, struct acl *out);
/* Whether it has the entries that it must, in their order, and no others. */
bool acl_is_valid(struct acl acl);
/* The first entry with this tag, or NULL. */
struct acl_entry *acl_find(struct acl acl, unsigned tag);

/* The nine bits of the mode that stand for the list: the owner's, the mask or else the group's, and others'.
 */
mode_t acl_mode(struct acl acl);
void acl_set_mode(struct acl acl, mode_t mode);
/* The mode for a file that loses the list: its group bits are the mask, which can be more than the group had.
 */
mode_t acl_mode_without(struct acl acl, mode_t mode);
