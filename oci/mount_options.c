/*
 * An option that is in none of the tables here is refused: a misspelt "ro" must not leave a mount writable.
 */
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysinfo.h>

#include "oci/decode.h"

#define ATIME_FLAGS (MS_NOATIME | MS_STRICTATIME)

/* Each also has a recursive form, with an "r" before it. */
static const struct flag_option {
    const char *name;
    unsigned long set, clear;
} flag_options[] = {
    {"ro", .set = MS_RDONLY},
    {"rw", .clear = MS_RDONLY},
    {"nosuid", .set = MS_NOSUID},
    {"suid", .clear = MS_NOSUID},
    {"nodev", .set = MS_NODEV},
    {"dev", .clear = MS_NODEV},
    {"noexec", .set = MS_NOEXEC},
    {"exec", .clear = MS_NOEXEC},
    {"noatime", .set = MS_NOATIME, .clear = ATIME_FLAGS},
    {"atime", .clear = MS_NOATIME},
    {"strictatime", .set = MS_STRICTATIME, .clear = ATIME_FLAGS},
    {"nostrictatime", .clear = MS_STRICTATIME},
    {"relatime", .clear = ATIME_FLAGS},
    {.name = "norelatime"},
    {.name = "diratime"},
    {.name = "nodiratime"},
    {.name = "private"},
    {.name = "unbindable"},
    {.name = "symfollow"},
};

/* Patterns of options that ask for the default, tune the host's kernel, or are meant for other programs. */
static const char *const idle_options[] = {
    "",         "bind",       "defaults", "async",      "nomand",  "silent",  "loud",   "acl",
    "lazytime", "nolazytime", "iversion", "noiversion", "inode32", "inode64", "noswap", "newinstance",
    "huge=*",   "mpol=*",     "x-*",      "comment=*",  "[zZ]",    NULL,
};

/* Options that ask for something that no field carries. */
static const char *const undecoded_options[] = {
    "tmpcopyup", "shared", "rshared", "slave", "rslave", "sync", "dirsync", "idmap", "ridmap", NULL,
};

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_digits(const char *text, int base, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return isdigit((unsigned char)text[0]) && !errno ? end : NULL;
}

static bool parse_bounded(const char *text, int base, uint32_t most, uint32_t *out)
{
    uint64_t number;
    const char *rest = parse_digits(text, base, &number);
    *out = (uint32_t)number;
    return rest && !rest[0] && number <= most;
}

static bool parse_scaled(const char *text, uint64_t *out)
{
    static const char units[] = "kmgtpe";
    const char *rest = parse_digits(text, 0, out);
    if (!rest || !rest[0])
        return rest != NULL;
    const char *unit = strchr(units, tolower((unsigned char)rest[0]));
    return unit && !rest[1] && !__builtin_mul_overflow(*out, UINT64_C(1024) << 10 * (unit - units), out);
}

static bool parse_size(const char *text, struct oci_mount *mount)
{
    uint64_t percent;
    const char *rest = parse_digits(text, 10, &percent);
    if (!rest || strcmp(rest, "%") != 0)
        return parse_scaled(text, &mount->size);
    struct sysinfo host;
    return !sysinfo(&host) &&
           !__builtin_mul_overflow(host.totalram * host.mem_unit / 100, percent, &mount->size);
}

static bool parse_inodes(const char *text, struct oci_mount *mount)
{
    return parse_scaled(text, &mount->inodes);
}

static bool parse_mode(const char *text, struct oci_mount *mount)
{
    return parse_bounded(text, 8, 07777, &mount->mode);
}

static bool parse_ptmx_mode(const char *text, struct oci_mount *mount)
{
    return parse_bounded(text, 8, 07777, &mount->ptmx_mode);
}

static bool parse_uid(const char *text, struct oci_mount *mount)
{
    return parse_bounded(text, 10, OCI_MOST_ID, &mount->uid);
}

static bool parse_gid(const char *text, struct oci_mount *mount)
{
    mount->gid_given = true;
    return parse_bounded(text, 10, OCI_MOST_ID, &mount->gid);
}

#define ON_BIND (1U << OCI_MOUNT_BIND)
#define ON_TMPFS (1U << OCI_MOUNT_TMPFS)
#define ON_DEVPTS (1U << OCI_MOUNT_DEVPTS)

static const struct value_option {
    const char *prefix;
    unsigned types;
    bool (*parse)(const char *text, struct oci_mount *mount);
    const char *expected;
} value_options[] = {
    {"size=", ON_TMPFS, parse_size, "a size such as 4096, 64k, 16m, 2g or 50%"},
    {"nr_inodes=", ON_TMPFS, parse_inodes, "a count such as 1000 or 64k"},
    {"uid=", ON_TMPFS, parse_uid, "a numeric user id"},
    {"gid=", ON_TMPFS | ON_DEVPTS, parse_gid, "a numeric group id"},
    {"mode=", ON_TMPFS | ON_DEVPTS, parse_mode, "an octal mode"},
    {"ptmxmode=", ON_DEVPTS, parse_ptmx_mode, "an octal mode"},
};

static bool matches_any(const char *text, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

static bool apply_flag(const char *text, struct oci_mount *mount)
{
    for (size_t i = 0; i < ARRAY_SIZE(flag_options); i++) {
        const struct flag_option *flag = &flag_options[i];
        if (!strcmp(text, flag->name) || (text[0] == 'r' && !strcmp(text + 1, flag->name))) {
            mount->flags = (mount->flags & ~flag->clear) | flag->set;
            return true;
        }
    }
    return false;
}

static bool apply_value(struct json option, const char *text, struct oci_mount *mount)
{
    for (size_t i = 0; i < ARRAY_SIZE(value_options); i++) {
        const struct value_option *value = &value_options[i];
        size_t length = strlen(value->prefix);
        /* Linux ignores these on a bind, and engines leave them there when they turn a tmpfs into one. */
        if (strncmp(text, value->prefix, length) != 0 || !((value->types | ON_BIND) & 1U << mount->type))
            continue;
        if (!value->parse(text + length, mount))
            json_fail(option, "expected %s, found \"%.80s\"", value->expected, text);
        return true;
    }
    return false;
}

static void apply(struct oci_decoder *decoder, struct json option, const char *text, struct oci_mount *mount)
{
    if (apply_flag(text, mount) || apply_value(option, text, mount) || matches_any(text, idle_options))
        return;
    if (!strcmp(text, "rbind") && mount->type == OCI_MOUNT_BIND)
        mount->flags |= MS_REC;
    else if (matches_any(text, undecoded_options))
        oci_note_undecoded(decoder, "mounts[].options.", text);
    else if (mount->type != OCI_MOUNT_CGROUP) /* whose options are the names of controllers */
        json_fail(option, "unknown option \"%.80s\" for a %s mount", text, oci_mount_type_name(mount->type));
}

void oci_decode_mount_option(struct oci_decoder *decoder, struct json option, struct oci_mount *mount)
{
    /* runc joins the options with commas, so one item can hold several. */
    char *rest = oci_copy(decoder, option);
    while (rest)
        apply(decoder, option, strsep(&rest, ","), mount);
}

const char *oci_mount_option_name(size_t index)
{
    return index < ARRAY_SIZE(flag_options) ? flag_options[index].name : NULL;
}
