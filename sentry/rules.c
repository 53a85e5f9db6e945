#include "sentry/rules.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/fs/hostfs/hidden.h"
#include "sentry/kernel/programs.h"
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

static struct buffer sources = {.limit = GIB}, overlaps = {.limit = GIB};

static int add_source(const char *host_path, const char *destination)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(host_path, real) || stat(real, &status))
        return -errno;
    struct source source = {destination, memory_string(real), status.st_dev, status.st_ino};
    buffer_append(&sources, &source, sizeof(source));
    return !source.path || sources.failed ? -ENOMEM : 0;
}

/* By number and not by name, since the host may have a folder in two places too. */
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

int rules_survey(const struct sentry_setup *setup)
{
    const struct oci_config *config = setup->config;
    if (!setup->policy->denied_paths.count)
        return 0;
    int err = config->root ? add_source(config->root, "/") : 0;
    for (size_t i = 0; !err && i < config->mount_count; i++)
        if (config->mounts[i].type == OCI_MOUNT_BIND && !config->mounts[i].overlay_options)
            err = add_source(config->mounts[i].source, config->mounts[i].destination);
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

/* Appends a pattern: the first `length` bytes of `rule` resolved, and the rest as it is. */
static bool add_resolved(struct caller *builder, const char *rule, size_t length, struct buffer *patterns)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(PLACE_MOST_BYTES);
    AUTO_PATH struct path path = {0};
    buffer_append(&text, rule, length);
    if (walk(builder, &(struct location){NULL, buffer_text(&text), WALK_FOLLOW | WALK_NO_MAGIC_LINKS}, &path))
        return false;
    place_format((struct place){&path, NULL}, &text);
    if (text.size != length || strncmp(text.data, rule, length) != 0) {
        for (size_t i = 0; i < text.size; i++)
            buffer_printf(patterns, "%s%c", strchr("*?[\\", text.data[i]) ? "\\" : "", text.data[i]);
        buffer_append(patterns, rule + length, strlen(rule + length) + 1);
    }
    return true;
}

/* Places are judged once they are resolved, so a rule for /bin/sh has to become one for /usr/bin/dash too. */
static void add_patterns(struct caller *builder, const char *rule, struct buffer *patterns)
{
    buffer_append(patterns, rule, strlen(rule) + 1);
    size_t literal = *rule == '/' ? strcspn(rule, "*?[\\") : 0;
    for (size_t length = 2; length <= literal; length++)
        if (strchr("/", rule[length]) && !add_resolved(builder, rule, length, patterns))
            break;
    buffer_extend(patterns, 1);
}

static int deny_paths(const struct policy_list *rules, struct caller *builder, struct error *error)
{
    /* All walks come first, since each rule in force would stand in the way of the later ones. */
    AUTO_BUFFER struct buffer patterns = BUFFER_INIT(GIB);
    for (size_t i = 0; i < rules->count; i++)
        add_patterns(builder, rules->items[i], &patterns);
    if (add_overlaps(builder) || patterns.failed)
        return error_system(error, ENOMEM, "--deny-path");

    const char *pattern = patterns.data;
    for (size_t i = 0; i < rules->count; i++, pattern++)
        for (; *pattern; pattern += strlen(pattern) + 1)
            if (denial_add(pattern, rules->items[i], error))
                return error_prefix(error, "--deny-path: %s", rules->items[i]);
    return 0;
}

int rules_start(const struct sentry_setup *setup, struct fs_context *fs, struct error *error)
{
    struct caller builder = {.creds.effective = ALL_CAPABILITIES, .fs = fs, .counts = &(struct io_counts){0}};
    hostfs_hide(setup->audit.log_device, setup->audit.log_inode);
    int err = programs_start(&setup->policy->programs, &builder, error);
    return err ? err : deny_paths(&setup->policy->denied_paths, &builder, error);
}
