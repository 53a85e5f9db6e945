#include "base/untrusted_acl.h"

#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/acl.h"

/* What a job sees for an id that its user namespace does not map. */
#define UNMAPPED_ID 65534

static bool is_same(struct acl layers, struct acl hosts)
{
    for (size_t i = 0; i < layers.count && i < hosts.count; i++) {
        const struct acl_entry *one = &layers.entries[i], *other = &hosts.entries[i];
        if (one->tag != other->tag || one->permissions != other->permissions ||
            (one->id != other->id && one->id != UNMAPPED_ID))
            return false;
    }
    return layers.count == hosts.count;
}

/* Returns whether that has changed nothing. */
static bool limit_to_others(struct acl acl, mode_t mode)
{
    bool whole = true;
    for (struct acl_entry *entry = acl.entries; entry != acl_end(acl); entry++) {
        if (!acl_entry_is_named(entry) || (entry->tag == ACL_USER && entry->id == geteuid()))
            continue;
        whole &= !(entry->permissions & ~mode & S_IRWXO);
        entry->permissions &= mode & S_IRWXO;
    }
    return whole;
}

int untrusted_acl_apply(int fd, const char *name, const void *value, size_t size, mode_t *mode)
{
    static char wanted[XATTR_SIZE_MAX], present[XATTR_SIZE_MAX];
    bool is_default = !strcmp(name, ACL_DEFAULT_NAME);
    struct acl acl, hosts;
    if (!size || size > sizeof(wanted) || acl_view(memcpy(wanted, value, size), size, &acl) ||
        !acl_is_valid(acl))
        return false;
    ssize_t present_size = fgetxattr(fd, name, present, sizeof(present));
    if (present_size > 0 && !acl_view(present, (size_t)present_size, &hosts)) {
        if (!is_default)
            acl_set_mode(hosts, acl_mode(acl));
        return is_same(acl, hosts);
    }
    if (is_default)
        return false;
    acl_set_mode(acl, *mode);
    bool whole = limit_to_others(acl, *mode);
    if (!fsetxattr(fd, name, wanted, size, 0))
        return whole;
    *mode = acl_mode_without(acl, *mode);
    return errno == EOPNOTSUPP || errno == EINVAL ? false : -errno;
}
