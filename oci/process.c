#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/capability.h>

#include "oci/decode.h"

#define NAMED(constant) [constant] = #constant

static const char *const rlimit_names[RLIM_NLIMITS] = {
    NAMED(RLIMIT_CPU),      NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_DATA),   NAMED(RLIMIT_STACK),
    NAMED(RLIMIT_CORE),     NAMED(RLIMIT_RSS),   NAMED(RLIMIT_NPROC),  NAMED(RLIMIT_NOFILE),
    NAMED(RLIMIT_MEMLOCK),  NAMED(RLIMIT_AS),    NAMED(RLIMIT_LOCKS),  NAMED(RLIMIT_SIGPENDING),
    NAMED(RLIMIT_MSGQUEUE), NAMED(RLIMIT_NICE),  NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME),
};

static const struct oci_undecoded undecoded[] = {
    {"execCPUAffinity", JSON_OBJECT},
    {0},
};

static char *copy_variable(struct oci_decoder *decoder, struct json variable)
{
    const char *text = json_string(json_require(variable));
    if (text[0] == '=' || !strchr(text, '='))
        json_fail(variable, "expected NAME=value, found \"%.80s\"", text);
    return oci_copy(decoder, variable);
}

static void decode_user(struct oci_decoder *decoder, struct json user, struct oci_process *out)
{
    out->uid = (uid_t)json_unsigned(json_member(user, "uid"), OCI_MAX_ID);
    out->gid = (gid_t)json_unsigned(json_member(user, "gid"), OCI_MAX_ID);
    struct json umask = json_member(user, "umask");
    out->umask = json_present(umask) ? (mode_t)json_unsigned(umask, 0777) : 022;

    struct json groups = json_member(user, "additionalGids");
    size_t count = json_count(groups);
    if (count > NGROUPS_MAX)
        json_fail(groups, "more than %d groups", NGROUPS_MAX);
    out->groups = oci_allocate(decoder, count, sizeof(*out->groups));
    json_for_each (group, groups, JSON_ARRAY)
        out->groups[out->group_count++] = (gid_t)json_unsigned(json_require(group), OCI_MAX_ID);
}

uint64_t oci_capability_bit(const char *name)
{
    cap_value_t number;
    if (strncmp(name, "CAP_", 4) != 0 || cap_from_name(name, &number) < 0 || number >= 64)
        return 0;
    /* libcap also accepts a known name with something after it. */
    char *known = cap_to_name(number);
    bool same = known && !strcasecmp(known, name);
    cap_free(known);
    return same ? UINT64_C(1) << number : 0;
}

static void note_unknown_capability(struct buffer *names, const char *name)
{
    AUTO_BUFFER struct buffer entry = BUFFER_INIT(KIB);
    buffer_printf(&entry, " \"%.80s\"", name);
    if (!strstr(buffer_text(names), buffer_text(&entry)))
        buffer_append(names, entry.data, entry.size);
}

static uint64_t decode_capability_set(struct oci_decoder *decoder, struct json sets, const char *key)
{
    uint64_t set = 0;
    json_for_each (item, json_member(sets, key), JSON_ARRAY) {
        const char *name = json_string(json_require(item));
        uint64_t bit = oci_capability_bit(name);
        if (!bit)
            note_unknown_capability(&decoder->unknown_capabilities, name);
        set |= bit;
    }
    return set;
}

static void decode_capabilities(struct oci_decoder *decoder, struct json sets, struct oci_capabilities *out)
{
    out->bounding = decode_capability_set(decoder, sets, "bounding");
    out->effective = decode_capability_set(decoder, sets, "effective");
    out->permitted = decode_capability_set(decoder, sets, "permitted");
    out->inheritable = decode_capability_set(decoder, sets, "inheritable");
    out->ambient = decode_capability_set(decoder, sets, "ambient");
}

static void decode_rlimit(struct json item, struct oci_rlimit *rlimits)
{
    struct json type = json_member(item, "type");
    int resource = json_choice(type, "limit", rlimit_names, ARRAY_SIZE(rlimit_names));
    if (resource < 0)
        return;
    struct oci_rlimit *limit = &rlimits[resource];
    if (limit->given)
        json_fail(type, "%s is given twice", rlimit_names[resource]);
    limit->given = true;
    limit->soft = json_unsigned(json_require(json_member(item, "soft")), UINT64_MAX);
    limit->hard = json_unsigned(json_require(json_member(item, "hard")), UINT64_MAX);
    if (limit->soft > limit->hard)
        json_fail(json_member(item, "soft"), "%" PRIu64 " is above the hard limit of %" PRIu64, limit->soft,
                  limit->hard);
}

void oci_decode_process(struct oci_decoder *decoder, struct json process)
{
    struct oci_process *out = &decoder->config->process;
    struct json args = json_require(json_member(process, "args"));
    out->args = oci_copy_each(decoder, args, oci_copy);
    if (!out->args.count)
        json_fail(args, "the list is empty; its first item names the program");
    out->env = oci_copy_each(decoder, json_member(process, "env"), copy_variable);
    out->cwd = oci_copy_absolute_path(decoder, json_member(process, "cwd"));

    out->terminal = json_boolean(json_member(process, "terminal"));
    struct json size = json_member(process, "consoleSize");
    out->console_height = (unsigned short)json_unsigned(json_member(size, "height"), USHRT_MAX);
    out->console_width = (unsigned short)json_unsigned(json_member(size, "width"), USHRT_MAX);

    decode_user(decoder, json_member(process, "user"), out);
    decode_capabilities(decoder, json_member(process, "capabilities"), &out->capabilities);
    json_for_each (item, json_member(process, "rlimits"), JSON_ARRAY)
        decode_rlimit(json_require(item), out->rlimits);
    out->no_new_privileges = json_boolean(json_member(process, "noNewPrivileges"));
    oci_decode_scheduling(decoder, process);
    oci_check_labels(decoder, process);
    oci_check_undecoded(decoder, process, "process.", undecoded);
}
