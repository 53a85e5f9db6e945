#include "oci/user_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/fd.h"
#include "base/rooted_path.h"

#define MAX_TABLE_BYTES (16 * MIB)

/* The first fields of a line of /etc/passwd. /etc/group has all but the last. */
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

/* A table that is missing or is no regular file counts as empty. */
static void read_table(const char *root, const char *path, struct buffer *text)
{
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = rooted_path_open_regular(top, path);
    if (fd >= 0)
        buffer_read_fd(text, fd);
}

/* Finds the line whose field `key` is `word`, and gives its id and, if it has one, its group's. */
static bool look_up(const char *root, const char *path, int key, const char *word, uint32_t *id, gid_t *group)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_TABLE_BYTES);
    read_table(root, path, &text);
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

int job_user_find(const char *text, const char *root, struct job_user *out, struct error *error)
{
    size_t length = strcspn(text, ":");
    const char *group = text[length] ? text + length + 1 : "";
    if (length >= JOB_NAME_BYTES || strlen(group) >= JOB_NAME_BYTES)
        return error_set(error, ENAMETOOLONG, "--user: a name is longer than %d bytes", JOB_NAME_BYTES - 1);
    *out = (struct job_user){0};
    memcpy(out->name, text, length);

    bool is_number = parse_id(out->name, &out->uid);
    out->gid = out->uid;
    out->listed = look_up(root, "/etc/passwd", is_number ? ID : NAME, out->name, &out->uid, &out->gid);
    if (is_number)
        out->name[0] = '\0';
    else if (!out->listed)
        return unknown("user", out->name, root, "/etc/passwd", error);

    if (!group[0] || parse_id(group, &out->gid))
        return 0;
    snprintf(out->group, sizeof(out->group), "%s", group);
    return look_up(root, "/etc/group", NAME, group, &out->gid, NULL)
               ? 0
               : unknown("group", group, root, "/etc/group", error);
}
