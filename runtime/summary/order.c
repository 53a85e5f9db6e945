/* The order of a section: what a reviewer has to see comes before what any job leaves behind. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "runtime/summary/summary.h"

enum path_rank {
    RANK_PROJECT, /* in a --ro, --rw or --cow directory */
    RANK_OTHER,
    RANK_SYSTEM,
    RANK_CACHE, /* and logs */
};

static const char *const system_directories[] = {"/tmp/",   "/var/tmp/", "/run/", "/dev/",
                                                 "/proc/",  "/sys/",     "/etc/", "/usr/",
                                                 "/lib64/", "/lib/",     "/bin/", "/sbin/"};

/* Each may stand anywhere in a path. Git's hooks and settings are left out, since they run code. */
static const char *const cache_parts[] = {
    "/__pycache__/",
    "/.cache/",
    "/.pytest_cache/",
    "/.mypy_cache/",
    "/.ruff_cache/",
    "/.tox/",
    "/.venv/",
    "/venv/",
    "/site-packages/",
    "/node_modules/",
    "/.npm/",
    "/.cargo/registry/",
    "/target/",
    "/.gradle/",
    "/.m2/",
    "/pkg/mod/",
    "/var/cache/",
    "/var/log/",
    "/.git/objects/",
    "/.git/logs/",
    "/.git/refs/",
    "/.git/index",
    "/pytest-cache-files-",
};

static const char *const cache_suffixes[] = {".log", ".pyc", "/.coverage"};

static bool has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && !strcmp(path + length - suffix_length, suffix);
}

/* Whether `path` has `part` in it, or is the directory that `part` names. */
static bool has_part(const char *path, const char *part)
{
    const char *last = strrchr(path, '/');
    size_t length = strlen(part) - 1;
    return strstr(path, part) ||
           (last && part[length] == '/' && strlen(last) == length && !strncmp(last, part, length));
}

static bool is_cache(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(cache_parts); i++)
        if (has_part(path, cache_parts[i]))
            return true;
    for (size_t i = 0; i < ARRAY_SIZE(cache_suffixes); i++)
        if (has_suffix(path, cache_suffixes[i]))
            return true;
    return false;
}

/*
 * The rest of `path` after the innermost mount that holds it, or NULL. A project may itself lie in a cache.
 */
static const char *within_mount(const struct summary *summary, const char *path)
{
    const char *rest = NULL;
    for (size_t at = 0, length; at < summary->mounts.size; at += length + 1) {
        const char *mount = summary->mounts.data + at;
        length = strlen(mount);
        if (!strncmp(path, mount, length) && (!path[length] || path[length] == '/'))
            rest = MAX(rest ?: path, path + length);
    }
    return rest;
}

static enum path_rank rank_path(const struct summary *summary, const char *path)
{
    const char *in_project = within_mount(summary, path);
    if (is_cache(in_project ?: path))
        return RANK_CACHE;
    if (in_project)
        return RANK_PROJECT;
    for (size_t i = 0; i < ARRAY_SIZE(system_directories); i++)
        if (!strncmp(path, system_directories[i], strlen(system_directories[i])))
            return RANK_SYSTEM;
    return RANK_OTHER;
}

static int compare_rows(const void *left, const void *right)
{
    const struct summary_row *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

struct summary_row *summary_sort(const struct summary *summary, enum summary_topic topic)
{
    const struct summary_section *section = &summary->sections[topic];
    struct summary_row *rows = memory_array(section->entry_count + 1, sizeof(*rows));
    if (!rows)
        return NULL;
    bool lists_paths = topic == SUMMARY_WRITTEN || topic == SUMMARY_READ || topic == SUMMARY_READ_ONLY;
    size_t count = 0;
    list_for_each (entry, &section->entries, struct summary_entry, link) {
        uint64_t rank = lists_paths ? rank_path(summary, entry->text) : 0;
        rows[count] =
            (struct summary_row){entry, topic == SUMMARY_REFUSED ? UINT64_MAX - entry->count : rank, count};
        count++;
    }
    qsort(rows, count, sizeof(*rows), compare_rows);
    return rows;
}
