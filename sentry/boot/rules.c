#include "sentry/boot/rules.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "policy/path_glob.h"
#include "sentry/fs/hostfs/hidden.h"
#include "sentry/kernel/exec/allowed_programs.h"
#include "sentry/vfs/denial.h"

/* A mount of the host's, or the root. */
struct source {
    const char *destination;
    char *path; /* on the host, without symlinks */
    dev_t device;
    ino_t inode;
};

/* The source of `inner` is the entry `between` of that of `outer`. */
struct overlap {
    const char *outer, *between, *inner;
};

/* One way to write a rule on paths. */
struct pattern {
    enum audit_rule kind;
    const char *rule;
    char *text;
};

static struct buffer sources = {.limit = GIB}, overlaps = {.limit = GIB};
/* Each rule as it was given, and with the host's symlinks resolved. */
static struct buffer host_patterns = {.limit = GIB};

static bool is_listed(DIR *directory, const char *name)
{
    rewinddir(directory);
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!strcmp(entry->d_name, name))
            return true;
    return false;
}

/* The type of a file system does not tell, so one name is looked up with its case swapped. */
static bool ignores_case(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    char swapped[NAME_MAX + 1];
    bool differs = false;
    for (const struct dirent *entry; !differs && (entry = readdir(directory));) {
        snprintf(swapped, sizeof(swapped), "%s", entry->d_name);
        for (unsigned char *at = (unsigned char *)swapped; *at; at++)
            *at = (unsigned char)(isupper(*at) ? tolower(*at) : toupper(*at));
        differs = strcmp(swapped, entry->d_name) != 0;
    }
    struct stat status;
    bool ignores = differs && !fstatat(dirfd(directory), swapped, &status, AT_SYMLINK_NOFOLLOW) &&
                   !is_listed(directory, swapped);
    closedir(directory);
    return ignores;
}

static int add_source(const char *host_path, const char *destination)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(host_path, real) || stat(real, &status))
        return -errno;
    if (S_ISDIR(status.st_mode) && ignores_case(real))
        denial_ignore_case();
    struct source source = {destination, memory_string(real), status.st_dev, status.st_ino};
    buffer_append(&sources, &source, sizeof(source));
    return !source.path || sources.failed ? -ENOMEM : 0;
}

/* By number and not by name, since the host may have a directory in two places too. */
static void find_overlaps(const struct source *inner, const struct source *all, size_t count)
{
    char above[PATH_MAX];
    for (size_t end = strlen(inner->path); end; end--) {
        const char *between = inner->path + end;
        if (*between && *between != '/' && end > 1)
            continue;
        *(char *)mempcpy(above, inner->path, end) = '\0';
        struct stat status;
        if (stat(above, &status))
            continue;
        for (const struct source *outer = all; outer < all + count; outer++) {
            struct overlap overlap = {outer->destination, between + strspn(between, "/"), inner->destination};
            if (outer != inner && outer->device == status.st_dev && outer->inode == status.st_ino)
                buffer_append(&overlaps, &overlap, sizeof(overlap));
        }
    }
}

static void add_pattern(struct buffer *patterns, struct pattern pattern, const char *text)
{
    pattern.text = memory_string(text);
    buffer_append(patterns, &pattern, sizeof(pattern));
    patterns->failed |= !pattern.text;
}

/* Puts the real name of `path` in `out`: in the sandbox, or on the host if there is no `builder`. */
static bool resolve(struct caller *builder, const char *path, struct buffer *out)
{
    char real[PATH_MAX];
    AUTO_PATH struct path found = {0};
    if (builder
            ? walk(builder, &(struct location){NULL, path, WALK_FOLLOW | WALK_NO_MAGIC_LINKS}, &found) != 0
            : !realpath(path, real))
        return false;
    if (builder)
        place_format((struct place){&found, NULL}, out);
    else
        buffer_printf(out, "%s", real);
    return true;
}

/*
 * Adds `text`, and the same with the symlinks before its first wildcard resolved. Places are judged once they
 * are resolved, so a rule for /bin/sh has to become one for /usr/bin/dash too.
 */
static void add_spellings(struct caller *builder, struct pattern origin, const char *text,
                          struct buffer *patterns)
{
    add_pattern(patterns, origin, text);
    size_t literal = *text == '/' ? strcspn(text, "*?[\\") : 0;
    for (size_t length = 2; length <= literal; length++) {
        if (!strchr("/", text[length]))
            continue;
        AUTO_BUFFER struct buffer prefix = BUFFER_INIT(PLACE_MAX_BYTES), real = prefix, resolved = prefix;
        buffer_append(&prefix, text, length);
        if (!resolve(builder, buffer_text(&prefix), &real))
            break;
        path_glob_escape(buffer_text(&real), &resolved);
        buffer_printf(&resolved, "%s", text + length);
        patterns->failed |= prefix.failed || real.failed || resolved.failed;
        const struct pattern *latest = (const struct pattern *)(patterns->data + patterns->size) - 1;
        if (!patterns->failed && strcmp(latest->text, resolved.data) != 0)
            add_pattern(patterns, origin, resolved.data);
    }
}

static void add_host_patterns(enum audit_rule kind, const struct oci_strings *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        add_spellings(NULL, (struct pattern){kind, rules->items[i], NULL}, rules->items[i], &host_patterns);
}

int rules_survey(const struct sentry_plan *plan)
{
    add_host_patterns(AUDIT_DENY_PATH, &plan->denied_paths);
    add_host_patterns(AUDIT_HIDE, &plan->hidden_paths);
    if (host_patterns.failed || !host_patterns.size)
        return host_patterns.failed ? -ENOMEM : 0;
    int err = plan->root_path ? add_source(plan->root_path, "/") : 0;
    for (size_t i = 0; !err && i < plan->mount_count; i++)
        if (plan->mounts[i].type == OCI_MOUNT_BIND && !plan->mounts[i].overlay_options)
            err = add_source(plan->mounts[i].source, plan->mounts[i].destination);
    const struct source *all = (const void *)sources.data;
    size_t count = sources.size / sizeof(*all);
    for (size_t i = 0; !err && i < count; i++)
        find_overlaps(&all[i], all, count);
    return overlaps.failed ? -ENOMEM : err;
}

static int add_overlaps(struct caller *builder)
{
    struct overlap overlap;
    int err = 0;
    for (struct reader rest = READER_INIT(overlaps.data, overlaps.size);
         !err && reader_copy(&rest, &overlap, sizeof(overlap));) {
        AUTO_PATH struct path outer = {0};
        AUTO_PATH struct path inner = {0};
        /* A mount that a later one has covered gives no second name. */
        if (!walk(builder, &(struct location){NULL, overlap.outer, WALK_FOLLOW}, &outer) &&
            !walk(builder, &(struct location){NULL, overlap.inner, WALK_FOLLOW}, &inner))
            err = denial_add_overlap(&outer, overlap.between, &inner);
    }
    return err;
}

/*
 * Whether `glob` matches a host directory above `source` that the sandbox lacks. One that it has, such as
 * /tmp or /home, is taken to be the sandbox's own, which has nothing to do with where a mount comes from.
 */
static bool names_host_directory_above(struct caller *builder, const struct path_glob *glob,
                                       const char *source)
{
    char above[PATH_MAX];
    for (const char *end = source; (end = strchr(end + 1, '/'));) {
        *(char *)mempcpy(above, source, (size_t)(end - source)) = '\0';
        AUTO_BUFFER struct buffer real = BUFFER_INIT(PLACE_MAX_BYTES);
        if (path_glob_follow(glob, above) == PATH_GLOB_MATCHED)
            return !resolve(builder, above, &real);
    }
    return false;
}

/* Appends what `text`, read as a pattern of host paths, matches in the mount of `source`. */
static void rebase(struct caller *builder, const char *text, const struct path_glob *glob,
                   const struct source *source, struct buffer *out)
{
    AUTO_BUFFER struct buffer destination = BUFFER_INIT(PLACE_MAX_BYTES);
    if (!resolve(builder, source->destination, &destination))
        return;
    /* Where an engine keeps the root is no business of a rule: only one that spells it out means it. */
    bool is_root = destination.size == 1;
    if (is_root && strncmp(text, source->path, strlen(source->path)) != 0)
        return;
    if (!is_root && !(glob->any_depth & 1) && names_host_directory_above(builder, glob, source->path)) {
        path_glob_escape(buffer_text(&destination), out);
        buffer_extend(out, 1);
    } else {
        path_glob_rebase(glob, source->path, buffer_text(&destination), out);
    }
    out->failed |= destination.failed;
}

/* Adds the patterns of sandbox paths that one of host paths stands for. */
static int add_rebased(struct caller *builder, struct pattern host, struct buffer *patterns,
                       struct error *error)
{
    CLEANUP(path_glob_free) struct path_glob glob = {0};
    if (path_glob_compile(&glob, host.text, error))
        return -error->code;
    AUTO_BUFFER struct buffer texts = BUFFER_INIT(GIB);
    struct source source;
    for (struct reader rest = READER_INIT(sources.data, sources.size);
         reader_copy(&rest, &source, sizeof(source));)
        rebase(builder, host.text, &glob, &source, &texts);
    patterns->failed |= texts.failed;
    for (size_t at = 0; !texts.failed && at < texts.size; at += strlen(texts.data + at) + 1)
        if (strcmp(texts.data + at, host.rule) != 0)
            add_spellings(builder, host, texts.data + at, patterns);
    return 0;
}

static int name_rule(const struct pattern *pattern, struct error *error)
{
    return error_prefix(error, "--%s: %s", audit_rule_name(pattern->kind), pattern->rule);
}

static int start_path_rules(struct caller *builder, struct error *error)
{
    /* All walks come first, since each rule in force would stand in the way of the later ones. */
    AUTO_BUFFER struct buffer patterns = BUFFER_INIT(GIB);
    struct pattern pattern;
    for (struct reader rest = READER_INIT(host_patterns.data, host_patterns.size);
         reader_copy(&rest, &pattern, sizeof(pattern)); memory_free(pattern.text)) {
        if (!strcmp(pattern.text, pattern.rule))
            add_spellings(builder, pattern, pattern.rule, &patterns);
        if (add_rebased(builder, pattern, &patterns, error))
            return name_rule(&pattern, error);
    }
    buffer_free(&host_patterns);
    if (add_overlaps(builder) || patterns.failed)
        return error_system(error, ENOMEM, "the rules on paths");

    for (struct reader rest = READER_INIT(patterns.data, patterns.size);
         reader_copy(&rest, &pattern, sizeof(pattern)); memory_free(pattern.text))
        if (denial_add(pattern.kind, pattern.text, pattern.rule, error))
            return name_rule(&pattern, error);
    return 0;
}

int rules_start(const struct sentry_plan *plan, struct fs_context *fs, struct error *error)
{
    struct caller builder = {.creds.effective = ALL_CAPABILITIES, .fs = fs, .counts = &(struct io_counts){0}};
    hostfs_hide(plan->audit.log_device, plan->audit.log_inode);
    hostfs_guard(plan->guarded, plan->guarded_count);
    int err = programs_start(plan->allowed_programs, plan->program_list_count, &builder, error);
    return err ? err : start_path_rules(&builder, error);
}
