#include "oci/user_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/rooted_path.h"

/* The first fields of a line of /etc/passwd. In /etc/group the last has the members. */
enum {
    NAME,
    PASSWORD,
    ID,
    GROUP_ID,
    FIELDS
};

/* (uid_t)-1 is no id: it means "no change" to the kernel. */
static bool parse_id(const char *text, uint32_t *out)
{
    if (!text || !text[0] || text[strspn(text, "0123456789")])
        return false;
    unsigned long long id = strtoull(text, NULL, 10);
    *out = (uint32_t)id;
    return id < UINT32_MAX;
}

void job_user_read_table(const char *root, const char *path, struct buffer *text)
{
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = rooted_path_open_regular(top, path);
    if (fd >= 0)
        buffer_read_fd(text, fd);
}

/* Finds the line whose field `key` is `word`, and gives its id and, if it has one, its group's. */
static bool look_up(const struct buffer *table, int key, const char *word, uint32_t *id, gid_t *group)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(table->limit);
    buffer_append(&text, buffer_text(table), table->size);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        char *fields[FIELDS];
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, ":");
        if (fields[key] && !strcmp(fields[key], word))
            return parse_id(fields[ID], id) && (!group || parse_id(fields[GROUP_ID], group));
    }
    return false;
}

static int unknown(const char *what, const char *word, const char *root, const char *path,
                   struct error *error)
{
    return error_set(error, ENOENT, "--user: no %s \"%s\" in %s%s; give a number below %u", what, word,
                     strcmp(root, "/") != 0 ? root : "", path, UINT32_MAX);
}

int job_user_look_up(const char *text, const struct job_user_tables *tables, struct job_user *out,
                     struct error *error)
{
    size_t length = strcspn(text, ":");
    const char *group = text[length] ? text + length + 1 : "";
    if (length >= JOB_NAME_BYTES || strlen(group) >= JOB_NAME_BYTES)
        return error_set(error, ENAMETOOLONG, "--user: a name is longer than %d bytes", JOB_NAME_BYTES - 1);
    *out = (struct job_user){0};
    memcpy(out->name, text, length);

    bool is_number = parse_id(out->name, &out->uid);
    out->gid = out->uid;
    out->listed = look_up(&tables->users, is_number ? ID : NAME, out->name, &out->uid, &out->gid);
    if (is_number)
        out->name[0] = '\0';
    else if (!out->listed)
        return unknown("user", out->name, tables->where, "/etc/passwd", error);

    if (!group[0] || parse_id(group, &out->gid))
        return 0;
    snprintf(out->group, sizeof(out->group), "%s", group);
    return look_up(&tables->groups, NAME, group, &out->gid, NULL)
               ? 0
               : unknown("group", group, tables->where, "/etc/group", error);
}

void job_user_tables_free(struct job_user_tables *tables)
{
    buffer_free(&tables->users);
    buffer_free(&tables->groups);
}

int job_user_find(const char *text, const char *root, struct job_user *out, struct error *error)
{
    CLEANUP(job_user_tables_free) struct job_user_tables tables = JOB_USER_TABLES_INIT(root);
    job_user_read_table(root, "/etc/passwd", &tables.users);
    job_user_read_table(root, "/etc/group", &tables.groups);
    return job_user_look_up(text, &tables, out, error);
}

void job_user_list_groups(const char *name, const struct buffer *groups, struct buffer *gids)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(groups->limit);
    buffer_append(&text, buffer_text(groups), groups->size);
    for (char *rest = *name ? text.data : NULL, *line; (line = strsep(&rest, "\n"));) {
        char *fields[FIELDS];
        gid_t gid;
        for (size_t i = 0; i < FIELDS; i++)
            fields[i] = strsep(&line, ":");
        for (const char *member; (member = strsep(&fields[GROUP_ID], ","));)
            if (!strcmp(member, name) && parse_id(fields[ID], &gid))
                buffer_append(gids, &gid, sizeof(gid));
    }
}
