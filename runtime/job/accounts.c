#include "runtime/job/accounts.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "runtime/job/etc/dpkg.h"

#define NOBODY 65534
#define TERMINAL_GROUP 5
#define FIRST_PERSONAL_ID 1000
#define MAX_TABLE_BYTES (16 * MIB)

/* The fields of /etc/passwd. /etc/group has the first three. */
enum {
    NAME,
    PASSWORD,
    ID,
    GROUP_ID,
    COMMENT,
    HOME,
    SHELL,
    FIELDS
};

static void read_table(const char *path, struct buffer *text)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        buffer_read_fd(text, fd);
}

/* Whether `text` has `word` at the start of a line, or else after a space, and `end` after it. */
static bool has_word(const struct buffer *text, const char *word, char end)
{
    const char *start = buffer_text(text);
    for (const char *at = start; (at = strstr(at, word)); at++)
        if ((at == start || at[-1] == '\n' || at[-1] == ' ') && at[strlen(word)] == end)
            return true;
    return false;
}

/* dpkg refuses to run if an owner in its `overrides` is unknown, so those count too. */
static bool is_system_account(char *const *fields, const struct buffer *overrides)
{
    if (!fields[ID] || !fields[NAME][0] || strspn(fields[ID], "0123456789") == 0)
        return false;
    bool lives_in_home = fields[HOME] && path_within(fields[HOME], "/home");
    return (strtoul(fields[ID], NULL, 10) < FIRST_PERSONAL_ID && !lives_in_home) ||
           has_word(overrides, fields[NAME], ' ');
}

/* Makes the job's `path`: the lines in `table`, and then the host's system accounts of other names. */
static void add_table(struct job_draft *draft, const char *path, struct buffer *table,
                      const struct buffer *overrides)
{
    AUTO_BUFFER struct buffer host = BUFFER_INIT(MAX_TABLE_BYTES);
    read_table(path, &host);
    for (char *rest = host.data, *line; (line = strsep(&rest, "\n"));) {
        char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, ":");
        if (!is_system_account(fields, overrides) || has_word(table, fields[NAME], ':'))
            continue;
        buffer_printf(table, "%s:x:%s:", fields[NAME], fields[ID]);
        if (fields[SHELL])
            buffer_printf(table, "%s::%s:%s", fields[GROUP_ID], fields[HOME], fields[SHELL]);
        buffer_printf(table, "\n");
    }
    draft->failed |= table->failed;
    draft_add_file(draft, path, S_IFREG | 0644, buffer_text(table));
}

char *accounts_add(struct job_draft *draft, const struct job_user *user)
{
    const char *name = user->name[0] ? user->name : "user";
    const char *group = user->group[0] ? user->group : name;
    char *home = user->uid ? draft_text(draft, "/home/%s", user->uid == NOBODY ? "nobody" : name) : "/root";
    AUTO_BUFFER struct buffer users = BUFFER_INIT(MAX_TABLE_BYTES);
    AUTO_BUFFER struct buffer groups = BUFFER_INIT(MAX_TABLE_BYTES);
    AUTO_BUFFER struct buffer overrides = BUFFER_INIT(MAX_TABLE_BYTES);
    buffer_printf(&users, "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/home/nobody:/bin/sh\n");
    buffer_printf(&groups, "root:x:0:\ntty:x:5:\nnogroup:x:65534:\n");
    if (user->uid && user->uid != NOBODY)
        buffer_printf(&users, "%s:x:%u:%u::%s:/bin/sh\n", name, user->uid, user->gid, home);
    if (user->gid && user->gid != TERMINAL_GROUP && user->gid != NOBODY)
        buffer_printf(&groups, "%s:x:%u:\n", group, user->gid);
    read_table(DPKG_DIRECTORY "/statoverride", &overrides);
    add_table(draft, "/etc/passwd", &users, &overrides);
    add_table(draft, "/etc/group", &groups, &overrides);
    draft_add_users_directory(draft, home, 0700);
    /* For steps that run as root. Others may enter it, since a mount may lie below. */
    if (user->uid)
        draft_add_file(draft, "/root", S_IFDIR | 0755, NULL);
    return home;
}

static bool overlap(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

/* A link must not hide, or lead away, anything else that the job is given. */
static bool is_free(const struct job_draft *draft, const struct policy *policy, const char *link)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (overlap(link, policy->mounts[i].destination))
            return false;
    buffer_for_each (mount, &draft->mounts, struct oci_mount)
        if (overlap(link, mount->destination))
            return false;
    buffer_for_each (file, &draft->files, struct oci_file)
        if (path_within(file->path, link) || (!S_ISDIR(file->mode) && path_within(link, file->path)))
            return false;
    return true;
}

static bool is_inside_other_mount(const struct policy *policy, const struct policy_mount *inner,
                                  const char *home)
{
    for (const struct policy_mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count;
         mount++)
        if (mount != inner && path_within(inner->destination, mount->destination) &&
            !path_within(home, mount->destination))
            return true;
    return false;
}

void accounts_link_home(struct job_draft *draft, const struct policy *policy, const char *home)
{
    char given[PATH_MAX], real[PATH_MAX];
    snprintf(given, sizeof(given), "%s", getenv("HOME") ?: "");
    if (!policy->mount_count || given[0] != '/' || !realpath(given, real) || !real[1])
        return;
    path_tidy(given);
    for (const struct policy_mount *mount = policy->mounts; mount < policy->mounts + policy->mount_count;
         mount++) {
        const char *callers = path_within(mount->destination, given) ? given : real;
        const char *rest = path_within(mount->destination, callers);
        if (!rest || !strcmp(callers, home) || is_inside_other_mount(policy, mount, callers))
            continue;
        if (!rest[0]) {
            log_warning("your home is at %s in the job, whose own ~ is %s", mount->destination, home);
            continue;
        }
        const char *link = draft_text(draft, "%s%s", home, rest);
        if (!is_free(draft, policy, link))
            continue;
        draft_add_users_parents(draft, home, link);
        draft_add_file(draft, link, S_IFLNK | 0777, mount->destination);
    }
}
