#include "sentry/boot/accounts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "sentry/vfs/open.h"

#define MAX_TABLE_BYTES (16 * MIB)

/* The fields of /etc/passwd. /etc/group has the first three, and then its members. */
enum {
    NAME,
    PASSWORD,
    ID,
    GROUP_ID,
    MEMBERS = GROUP_ID,
    COMMENT,
    HOME,
    FIELDS
};

/* A table that cannot be read counts as empty. */
static void read_table(struct task *task, const char *path, struct buffer *text)
{
    char chunk[PAGE_BYTES];
    AUTO_FILE struct file *file = NULL;
    if (vfs_open(&task->caller, &(struct location){.text = path}, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, &file))
        return;
    for (ssize_t size = 1; size > 0 && !text->failed;) {
        struct io io = io_for_local(chunk, sizeof(chunk));
        size = file_read(&task->caller, file, &io, NULL);
        buffer_append(text, chunk, (size_t)MAX(size, 0));
    }
}

/* Splits off the next line. Fields that it lacks are NULL. */
static bool next_entry(char **rest, char *fields[FIELDS])
{
    char *line = strsep(rest, "\n");
    if (line)
        line[strcspn(line, "\r")] = '\0';
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strsep(&line, ":");
    return fields[NAME];
}

/* (uid_t)-1 is no id: it means "no change" to the kernel. */
static bool parse_id(const char *text, uint32_t *out)
{
    if (!text || !text[0] || text[strspn(text, "0123456789")] || strtoull(text, NULL, 10) >= UINT32_MAX)
        return false;
    *out = (uint32_t)strtoull(text, NULL, 10);
    return true;
}

/* Finds the user `name` or, if that is NULL, the one with `account->uid`. */
static bool find_user(struct task *task, const char *name, struct account *account)
{
    AUTO_BUFFER struct buffer table = BUFFER_INIT(MAX_TABLE_BYTES);
    read_table(task, "/etc/passwd", &table);
    char *fields[FIELDS];
    for (char *rest = table.data; next_entry(&rest, fields);) {
        uid_t uid;
        if (!fields[HOME] || !parse_id(fields[ID], &uid) ||
            (name ? strcmp(fields[NAME], name) != 0 : uid != account->uid))
            continue;
        account->uid = account->gid = uid;
        parse_id(fields[GROUP_ID], &account->gid);
        snprintf(account->name, sizeof(account->name), "%s", fields[NAME]);
        snprintf(account->home, sizeof(account->home), "%s", fields[HOME]);
        return true;
    }
    return false;
}

void account_of_task(struct task *task, struct account *out)
{
    *out = (struct account){.uid = task->caller.creds.user.real, .gid = task->caller.creds.group.real};
    find_user(task, NULL, out);
}

static bool is_member(char *members, const char *name)
{
    for (const char *member; *name && (member = strsep(&members, ","));)
        if (!strcmp(member, name))
            return true;
    return false;
}

/* Appends the groups that list the user. Returns whether it found the one called `primary`, if there is one.
 */
static bool find_groups(struct task *task, const char *primary, struct account *account, struct buffer *gids)
{
    AUTO_BUFFER struct buffer table = BUFFER_INIT(MAX_TABLE_BYTES);
    read_table(task, "/etc/group", &table);
    bool found = !primary || !*primary || parse_id(primary, &account->gid);
    char *fields[FIELDS];
    for (char *rest = table.data; next_entry(&rest, fields);) {
        gid_t gid;
        if (!parse_id(fields[ID], &gid))
            continue;
        if (!found && (found = !strcmp(fields[NAME], primary)))
            account->gid = gid;
        if (is_member(fields[MEMBERS], account->name))
            buffer_append(gids, &gid, sizeof(gid));
    }
    return found;
}

static int unknown(const char *what, const char *name, const char *path, struct error *error)
{
    return error_set(error, EINVAL, "no %s \"%s\" in the sandbox's %s; add it there, or give a number", what,
                     TEXT_SHOW(name), path);
}

int account_log_in(struct task *task, const char *text, struct account *out, struct error *error)
{
    struct creds *creds = &task->caller.creds;
    char user[LOGIN_NAME_MAX], *group = user;
    snprintf(user, sizeof(user), "%s", text);
    strsep(&group, ":");
    *out = (struct account){0};
    bool is_number = parse_id(user, &out->uid);
    out->gid = out->uid;
    if (!find_user(task, is_number ? NULL : user, out) && !is_number)
        return unknown("user", user, "/etc/passwd", error);

    AUTO_BUFFER struct buffer gids = BUFFER_INIT(NGROUPS_MAX * sizeof(gid_t));
    if (creds->groups)
        buffer_append(&gids, creds->groups->ids, creds->groups->count * sizeof(gid_t));
    if (!find_groups(task, group, out, &gids))
        return unknown("group", group, "/etc/group", error);
    if (creds_set_groups(creds, (const gid_t *)(void *)gids.data, gids.size / sizeof(gid_t)))
        return error_system(error, ENOMEM, "cannot start a process");
    creds->user = (struct ids){out->uid, out->uid, out->uid, out->uid};
    creds->group = (struct ids){out->gid, out->gid, out->gid, out->gid};
    creds->effective = creds->permitted = out->uid ? creds->ambient : creds->bounding;
    return 0;
}
