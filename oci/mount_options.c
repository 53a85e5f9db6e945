/*
 * An option that is in none of the tables here is refused: a misspelt "ro" must not leave a mount writable.
 * Only a bind's unknown KEY=VALUE is let pass, since Linux ignores what is meant for the file system there.
 * An overlay's go to the host, which refuses those that it does not know.
 */
#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "oci/decode.h"

#define ATIME_FLAGS (MS_NOATIME | MS_STRICTATIME)
#define PROPAGATION_FLAGS (MS_SLAVE | MS_SHARED)

/* A guest sees a bind and all that is mounted below it as one mount, so the two forms mean the same. */
static const struct flag_option {
    const char *names[2]; /* plain and recursive */
    unsigned long set, clear;
} flag_options[] = {
    {{"ro", "rro"}, .set = MS_RDONLY},
    {{"rw", "rrw"}, .clear = MS_RDONLY},
    {{"nosuid", "rnosuid"}, .set = MS_NOSUID},
    {{"suid", "rsuid"}, .clear = MS_NOSUID},
    {{"nodev", "rnodev"}, .set = MS_NODEV},
    {{"dev", "rdev"}, .clear = MS_NODEV},
    {{"noexec", "rnoexec"}, .set = MS_NOEXEC},
    {{"exec", "rexec"}, .clear = MS_NOEXEC},
    {{"nosymfollow", "rnosymfollow"}, .set = MS_NOSYMFOLLOW},
    {{"symfollow", "rsymfollow"}, .clear = MS_NOSYMFOLLOW},
    {{"noatime", "rnoatime"}, .set = MS_NOATIME, .clear = ATIME_FLAGS},
    {{"atime", "ratime"}, .clear = MS_NOATIME},
    {{"strictatime", "rstrictatime"}, .set = MS_STRICTATIME, .clear = ATIME_FLAGS},
    {{"nostrictatime", "rnostrictatime"}, .clear = MS_STRICTATIME},
    {{"relatime", "rrelatime"}, .clear = ATIME_FLAGS},
    {{"norelatime", "rnorelatime"}, .clear = 0},
    {{"nodiratime", "rnodiratime"}, .set = MS_NODIRATIME},
    {{"diratime", "rdiratime"}, .clear = MS_NODIRATIME},
    {{"private", "rprivate"}, .clear = PROPAGATION_FLAGS},
    {{"unbindable", "runbindable"}, .clear = PROPAGATION_FLAGS},
    {{"slave", "rslave"}, .set = MS_SLAVE, .clear = PROPAGATION_FLAGS},
    {{"shared", "rshared"}, .set = MS_SHARED, .clear = PROPAGATION_FLAGS},
};

/* The spec's other options. Those that apply_word() does not name mean nothing to a bind or a tmpfs. */
static const char *const word_options[] = {
    "bind",     "rbind",      "remount",  "tmpcopyup",  "idmap",  "ridmap", "defaults",
    "async",    "sync",       "dirsync",  "mand",       "nomand", "silent", "loud",
    "lazytime", "nolazytime", "iversion", "noiversion", NULL,
};

/* Patterns of options that ask for the default, tune the host's kernel, or are meant for other programs. */
static const char *const ignored_options[] = {
    "",         "acl",       "notmpcopyup", "inode32",      "inode64",       "noswap",    "newinstance",
    "huge=*",   "mpol=*",    "hidepid=0",   "hidepid=off",  "x-*",           "comment=*", "[zZ]",
    "seclabel", "context=*", "fscontext=*", "defcontext=*", "rootcontext=*", NULL,
};

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *parse_digits(const char *text, int base, uint64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoull(text, &end, base);
    return isdigit((unsigned char)text[0]) && !errno ? end : NULL;
}

static bool parse_bounded(const char *text, int base, uint32_t maximum, uint32_t *out)
{
    uint64_t number;
    const char *rest = parse_digits(text, base, &number);
    *out = (uint32_t)number;
    return rest && !rest[0] && number <= maximum;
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

static bool parse_blocks(const char *text, struct oci_mount *mount)
{
    return parse_scaled(text, &mount->size) && !__builtin_mul_overflow(mount->size, PAGE_BYTES, &mount->size);
}

static bool parse_inodes(const char *text, struct oci_mount *mount)
{
    return parse_scaled(text, &mount->inodes);
}

static bool parse_mode(const char *text, struct oci_mount *mount)
{
    mount->mode_given = true;
    return parse_bounded(text, 8, 07777, &mount->mode);
}

static bool parse_ptmx_mode(const char *text, struct oci_mount *mount)
{
    return parse_bounded(text, 8, 07777, &mount->ptmx_mode);
}

static bool parse_uid(const char *text, struct oci_mount *mount)
{
    return parse_bounded(text, 10, OCI_MAX_ID, &mount->uid);
}

static bool parse_gid(const char *text, struct oci_mount *mount)
{
    mount->gid_given = true;
    return parse_bounded(text, 10, OCI_MAX_ID, &mount->gid);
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
    {"nr_blocks=", ON_TMPFS, parse_blocks, "a count such as 1000 or 64k"},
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
        if (!strcmp(text, flag->names[0]) || !strcmp(text, flag->names[1])) {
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

static bool apply_word(const char *text, struct oci_mount *mount)
{
    if (!strcmp(text, "rbind"))
        mount->flags |= MS_REC;
    else if (!strcmp(text, "remount"))
        mount->flags |= MS_REMOUNT;
    else if (!strcmp(text, "tmpcopyup"))
        mount->copy_up = mount->type == OCI_MOUNT_TMPFS;
    else if (!strcmp(text, "idmap"))
        mount->idmap = OCI_IDMAP_TOP;
    else if (!strcmp(text, "ridmap"))
        mount->idmap = OCI_IDMAP_RECURSIVE;
    return matches_any(text, word_options);
}

static void add_overlay_option(struct oci_decoder *decoder, struct json option, const char *text,
                               struct oci_mount *mount)
{
    static const char upper[] = "upperdir=";
    size_t used = strlen(mount->overlay_options), left = OCI_OVERLAY_OPTIONS_SIZE - used;
    if ((size_t)snprintf(mount->overlay_options + used, left, "%s%s", used ? "," : "", text) >= left)
        json_fail(option, "an overlay's options must be shorter than %d bytes", OCI_OVERLAY_OPTIONS_SIZE);
    if (!strncmp(text, upper, strlen(upper)))
        mount->source = oci_copy_text(decoder, text + strlen(upper));
}

static void apply(struct oci_decoder *decoder, struct json option, const char *text, struct oci_mount *mount)
{
    if (apply_flag(text, mount) || apply_word(text, mount) || apply_value(option, text, mount) ||
        matches_any(text, ignored_options))
        return;
    if (!fnmatch("*idmap=*", text, 0))
        json_fail(option, "\"%.80s\" is not supported: give the mount uidMappings and gidMappings", text);
    else if (mount->overlay_options)
        add_overlay_option(decoder, option, text, mount);
    else if (mount->type == OCI_MOUNT_BIND && strchr(text, '='))
        oci_note_undecoded(decoder, "mounts[].options", ": KEY=VALUE on a bind");
    else if (mount->type != OCI_MOUNT_CGROUP) /* whose options are the names of controllers */
        json_fail(option, "unknown option \"%.80s\" for a %s mount", text, oci_mount_type_name(mount->type));
}

/* Like strsep() with a comma, but for those between quotes, as in a security label. */
static char *take_option(char **rest)
{
    char *start = *rest, *end = start;
    for (bool quoted = false; *end && (quoted || *end != ','); end++)
        quoted ^= *end == '"' && (quoted || strchr(end + 1, '"'));
    *rest = *end ? end + 1 : NULL;
    *end = '\0';
    return start;
}

void oci_decode_mount_option(struct oci_decoder *decoder, struct json option, struct oci_mount *mount)
{
    /* runc joins the options with commas, so one item can hold several. */
    char *rest = oci_copy(decoder, option);
    while (rest)
        apply(decoder, option, take_option(&rest), mount);
}

const char *oci_mount_option_name(size_t index)
{
    size_t flag_names = 2 * ARRAY_SIZE(flag_options);
    if (index < flag_names)
        return flag_options[index / 2].names[index % 2];
    return word_options[MIN(index - flag_names, ARRAY_SIZE(word_options) - 1)];
}
