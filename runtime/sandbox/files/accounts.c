#include "runtime/sandbox/files/accounts.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "runtime/sandbox/files/session.h"

#define MAX_TABLE_BYTES MIB

/* The fields of /etc/passwd. In /etc/group, the fourth lists the members. */
enum {
    NAME,
    ID = 2,
    GROUP_ID,
    MEMBERS = GROUP_ID,
    HOME = 5,
    FIELDS
};

struct account {
    struct map_node node;
    struct account *next_number;
    uint32_t id;
    const char *fields[FIELDS]; /* never NULL */
};

/* (uid_t)-1 is no id: it means "no change" to the kernel. */
static bool parse_id(const char *text, uint32_t *out)
{
    unsigned long long id = strtoull(text, NULL, 10);
    *out = (uint32_t)id;
    return *text && !text[strspn(text, "0123456789")] && id < UINT32_MAX;
}

static struct account *find_id(const struct account_table *table, uint32_t id)
{
    uint64_t hash = hash_number(id);
    return map_first(&table->by_id, hash, struct account, node);
}

static const struct account *find_name(const struct account_table *table, const char *name, size_t length)
{
    buffer_for_each (account, &table->lines, struct account)
        if (!strncmp(account->fields[NAME], name, length) && !account->fields[NAME][length])
            return account;
    return NULL;
}

static void parse_table(struct account_table *table)
{
    table->lines = BUFFER_INIT(4 * MAX_TABLE_BYTES);
    for (char *rest = table->text.data, *line; (line = strsep(&rest, "\n"));) {
        struct account account = {0};
        for (size_t i = 0; i < FIELDS; i++)
            account.fields[i] = strsep(&line, ":") ?: "";
        if (*account.fields[NAME] && parse_id(account.fields[ID], &account.id))
            buffer_append(&table->lines, &account, sizeof(account));
    }
    buffer_for_each (account, &table->lines, struct account)
        if (!find_id(table, account->id))
            map_insert(&table->by_id, &account->node, hash_number(account->id));
}

static int load_table(struct files_session *session, const char *path, struct account_table *table,
                      struct error *error)
{
    struct files_status status;
    table->text = BUFFER_INIT(MAX_TABLE_BYTES);
    if (!files_open(session, path, &status, error)) {
        size_t size = MIN(status.size, MAX_TABLE_BYTES);
        char *bytes = buffer_extend(&table->text, size);
        ssize_t taken = bytes ? files_read(session, 0, bytes, size, error) : 0;
        buffer_truncate(&table->text, (size_t)MAX(taken, 0));
        files_close(session);
    }
    parse_table(table);
    return session->end.code ? files_session_fail(session, session->end.code, error) : 0;
}

int accounts_load(struct files_session *session, struct error *error)
{
    struct accounts *accounts = &session->accounts;
    if (accounts->loaded)
        return 0;
    accounts->loaded = true;
    return load_table(session, "/etc/passwd", &accounts->users, error)
               ?: load_table(session, "/etc/group", &accounts->groups, error);
}

static void free_table(struct account_table *table)
{
    for (struct account *number = table->numbers, *next; number; number = next) {
        next = number->next_number;
        memory_free(number);
    }
    map_destroy(&table->by_id);
    buffer_free(&table->lines);
    buffer_free(&table->text);
}

void accounts_free(struct accounts *accounts)
{
    free_table(&accounts->users);
    free_table(&accounts->groups);
}

static const char *name_of(struct account_table *table, uint32_t id)
{
    const size_t digits = sizeof("4294967295");
    struct account *account = find_id(table, id);
    if (account)
        return account->fields[NAME];
    account = memory_alloc(sizeof(*account) + digits);
    if (!account)
        return "?";
    *account = (struct account){.next_number = table->numbers, .id = id};
    snprintf((char *)(account + 1), digits, "%u", id);
    for (size_t i = 0; i < FIELDS; i++)
        account->fields[i] = i == NAME ? (char *)(account + 1) : "";
    table->numbers = account;
    map_insert(&table->by_id, &account->node, hash_number(id));
    return account->fields[NAME];
}

const char *files_user_name(struct files_session *session, uid_t uid)
{
    accounts_load(session, &(struct error){0});
    return name_of(&session->accounts.users, uid);
}

const char *files_group_name(struct files_session *session, gid_t gid)
{
    accounts_load(session, &(struct error){0});
    return name_of(&session->accounts.groups, gid);
}

static void set_home(struct files_session *session, const struct account *account)
{
    const char *home = account && *account->fields[HOME] == '/' ? account->fields[HOME] : "/";
    snprintf(session->user.home, sizeof(session->user.home), "%s", home);
    session->knows_home = true;
}

const struct files_user *files_user(struct files_session *session)
{
    if (!session->knows_home) {
        accounts_load(session, &(struct error){0});
        set_home(session, find_id(&session->accounts.users, session->user.uid));
    }
    return &session->user;
}

static bool has_member(const char *members, const char *name)
{
    for (size_t length; *members; members += length + (members[length] == ',')) {
        length = strcspn(members, ",");
        if (!strncmp(members, name, length) && !name[length])
            return true;
    }
    return false;
}

static int find_group(struct files_session *session, const char *word, struct error *error)
{
    if (parse_id(word, &session->user.gid))
        return 0;
    const struct account *group = find_name(&session->accounts.groups, word, strlen(word));
    if (!group)
        return error_set(error, ENOENT, "no group \"%s\" in the sandbox's /etc/group", TEXT_SHOW(word));
    session->user.gid = group->id;
    return 0;
}

int accounts_find_user(struct files_session *session, const char *text, struct buffer *groups,
                       struct error *error)
{
    struct accounts *accounts = &session->accounts;
    struct files_user *user = &session->user;
    char word[LOGIN_NAME_MAX];
    size_t length = strcspn(text, ":");
    snprintf(word, sizeof(word), "%.*s", (int)length, text);
    int err = accounts_load(session, error);
    if (err)
        return err;
    bool is_number = parse_id(word, &user->uid);
    const struct account *account =
        is_number ? find_id(&accounts->users, user->uid) : find_name(&accounts->users, text, length);
    if (!account && !is_number)
        return error_set(error, ENOENT, "no user \"%s\" in the sandbox's /etc/passwd", TEXT_SHOW(word));
    user->uid = account ? account->id : user->uid;
    if (!account || !parse_id(account->fields[GROUP_ID], &user->gid))
        user->gid = user->uid;
    set_home(session, account);
    buffer_for_each (group, &accounts->groups.lines, struct account)
        if (account && has_member(group->fields[MEMBERS], account->fields[NAME]))
            buffer_append(groups, &group->id, sizeof(gid_t));
    return text[length] && text[length + 1] ? find_group(session, text + length + 1, error) : 0;
}
