#include "base/acl.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#define VERSION 2

bool acl_is_attribute(const char *name)
{
    return !strcmp(name, ACL_ACCESS_NAME) || !strcmp(name, ACL_DEFAULT_NAME);
}

int acl_view(void *value, size_t size, struct acl *out)
{
    uint32_t version;
    *out = (struct acl){0};
    if (size < sizeof(version))
        return -EINVAL;
    memcpy(&version, value, sizeof(version));
    size -= sizeof(version);
    if (version != VERSION || size % sizeof(struct acl_entry))
        return version != VERSION ? -EOPNOTSUPP : -EINVAL;
    *out = (struct acl){(void *)((char *)value + sizeof(version)), size / sizeof(struct acl_entry)};
    return 0;
}

/* The tags are single bits, which rise in the order that the entries must have. */
bool acl_is_valid(struct acl acl)
{
    const unsigned required = ACL_USER_OBJ | ACL_GROUP_OBJ | ACL_OTHER;
    unsigned seen = 0, previous = 0;
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++) {
        unsigned tag = entry->tag;
        bool named = acl_entry_is_named(entry);
        if (tag > ACL_OTHER || tag & (tag - 1) || tag < previous + !named || entry->permissions & ~7U ||
            (named && entry->id == (uint32_t)ACL_UNDEFINED_ID))
            return false;
        seen |= tag;
        previous = tag;
    }
    return (seen & required) == required && (seen & ACL_MASK || !(seen & (ACL_USER | ACL_GROUP)));
}

struct acl_entry *acl_find(struct acl acl, unsigned tag)
{
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++)
        if (entry->tag == tag)
            return entry;
    return NULL;
}

/* The entry for the three bits of the mode that begin at `shift`, or NULL. */
static struct acl_entry *entry_for_bits(struct acl acl, int shift)
{
    if (shift == 3)
        return acl_find(acl, ACL_MASK) ?: acl_find(acl, ACL_GROUP_OBJ);
    return acl_find(acl, shift ? ACL_USER_OBJ : ACL_OTHER);
}

mode_t acl_mode(struct acl acl)
{
    mode_t mode = 0;
    for (int shift = 0; shift < 9; shift += 3) {
        const struct acl_entry *entry = entry_for_bits(acl, shift);
        mode |= entry ? (entry->permissions & 7U) << shift : 0;
    }
    return mode;
}

void acl_set_mode(struct acl acl, mode_t mode)
{
    for (int shift = 0; shift < 9; shift += 3) {
        struct acl_entry *entry = entry_for_bits(acl, shift);
        if (entry)
            entry->permissions = mode >> shift & 7;
    }
}

mode_t acl_mode_without(struct acl acl, mode_t mode)
{
    const struct acl_entry *group = acl_find(acl, ACL_GROUP_OBJ);
    return mode & (~S_IRWXG | (group ? (group->permissions & 7U) << 3 : 0));
}
