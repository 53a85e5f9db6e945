#include "runtime/container/secrets.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "base/same_file.h"
#include "base/waiting.h"
#include "policy/input_file.h"
#include "policy/secret_rule.h"
#include "protocol/control.h"

#define REGION_BYTES (SECRETS_MAX * sizeof(struct proxy_secret))
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* A shorter value turns up inside other texts by chance. */
#define MIN_DISTINCT_BYTES 8
#define MIN_KEY_WORD_BYTES 16
#define STAND_IN_PREFIX "csbx"
#define MIN_STAND_IN_BYTES 20

void secrets_free(struct secrets *secrets)
{
    if (secrets->items)
        munmap(secrets->items, REGION_BYTES);
    *secrets = (struct secrets){0};
}

static int map_region(struct secrets *secrets, struct error *error)
{
    void *region = mmap(NULL, REGION_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    secrets->items = region == MAP_FAILED ? NULL : region;
    if (!secrets->items || madvise(region, REGION_BYTES, MADV_WIPEONFORK) ||
        madvise(region, REGION_BYTES, MADV_DONTDUMP))
        return error_system(error, errno, "cannot set memory aside for the secrets");
    return 0;
}

/* Pairs of strings: a path, and for a copy of a host's directory, as a job's /etc is, that directory. */
void secrets_list_shown(const struct oci_config *config, struct buffer *shown)
{
    if (config->root)
        buffer_printf(shown, "%s%c%c", config->root, '\0', '\0');
    for (const struct oci_mount *mount = config->mounts; mount < config->mounts + config->mount_count;
         mount++)
        if (mount->type == OCI_MOUNT_BIND)
            buffer_printf(shown, "%s%c%s%c", mount->source, '\0',
                          mount->public_only ? mount->destination : "", '\0');
}

/* It compares inodes, since a symlink or a bind mount gives a directory several paths. */
static bool lies_in(const char *file, const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", file);
    for (char *slash = strchr(path, '\0'); slash; slash = strrchr(path, '/')) {
        *slash = '\0';
        if (same_file_at(*path ? path : "/", directory))
            return true;
    }
    return false;
}

/* Hiding the file would be the sentry's work, and the sentry is not to be trusted with a secret. */
static int check_unseen(int fd, const struct buffer *shown, struct error *error)
{
    char link[32], path[PATH_MAX];
    struct stat file, status;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (fstat(fd, &file) || !S_ISREG(file.st_mode) || !file.st_nlink)
        return 0;
    if (shown->failed || !realpath(link, path))
        return error_set(error, EIO, "cannot tell whether the job can see its file");
    for (const char *source = buffer_text(shown), *original; source < buffer_text(shown) + shown->size;
         source = original + strlen(original) + 1) {
        original = source + strlen(source) + 1;
        const char *rest = *original ? path_within(path, original) : NULL;
        if (lies_in(path, source) || (rest && !access(PATH_JOIN(source, rest), F_OK)))
            return error_set(error, EPERM, "the job can see its file %s, in %s; keep the file elsewhere",
                             path, rest ? original : source);
        if (file.st_nlink > 1 && !*original && !stat(source, &status) && status.st_dev == file.st_dev)
            return error_set(error, EPERM, "its file %s has a hard link, which may be in %s; use a copy",
                             path, source);
    }
    return 0;
}

/* An editor adds a line end, and perhaps a byte order mark; pasting adds spaces and empty lines. */
static int read_file(const char *path, const struct buffer *shown, char *value, size_t *size,
                     struct error *error)
{
    int inherited = input_file_descriptor(path);
    AUTO_CLOSE int fd =
        inherited < 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : fcntl(inherited, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return error_system(error, errno, "%s", path);
    if (check_unseen(fd, shown, error))
        return -error->code;
    *size = 0;
    for (long length = 1; length && *size <= SECRET_MAX_BYTES; *size += (size_t)length) {
        waiting_for_input(fd, TIME_NEVER);
        length = errno_result(read(fd, value + *size, SECRET_MAX_BYTES + 1 - *size));
        if (length < 0)
            return error_system(error, (int)-length, "%s", path);
    }
    if (*size > SECRET_MAX_BYTES)
        return 0;
    size_t start = strncmp(value, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) ? 0 : strlen(BYTE_ORDER_MARK);
    start += strspn(value + start, " \t\r\n");
    memmove(value, value + start, *size -= start);
    while (*size && isspace((unsigned char)value[*size - 1]))
        --*size;
    value[*size] = '\0';
    return 0;
}

static int check_value(const char *value, size_t size, struct error *error)
{
    if (size > SECRET_MAX_BYTES)
        return error_set(error, E2BIG, "the value is longer than %lu KiB", SECRET_MAX_BYTES / KIB);
    if (memchr(value, '\0', size))
        return error_set(error, EINVAL, "the value has a NUL byte; save the file as UTF-8, not UTF-16");
    if (strpbrk(value, "\r\n"))
        return error_set(error, EINVAL, "the value has a line break, which no header can hold");
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)value[i]))
            return error_set(error, EINVAL, "the value has a control character, which no header can hold");
    if (size && (value[0] == ' ' || value[size - 1] == ' '))
        return error_set(error, EINVAL, "the value starts or ends with a space, which a header would lose");
    if (size < SECRET_MIN_BYTES)
        return error_set(error, EINVAL,
                         size ? "the value is too short to be told from other text" : "the value is empty");
    return 0;
}

/* Whether the text starts as a line of a .env file for the variable `name` does. */
static bool assigns_to(const char *text, const char *name)
{
    text += strncmp(text, "export ", strlen("export ")) ? 0 : strlen("export ");
    return !strncmp(text, name, strlen(name)) && text[strlen(name)] == '=';
}

/* Many keys would pass for a variable's name, but few names have so long a word in anything but capitals. */
static bool looks_like_key(const char *name)
{
    for (size_t length; *name; name += length + !!name[length]) {
        length = strcspn(name, "_-.");
        for (size_t i = 0; length >= MIN_KEY_WORD_BYTES && i < length; i++)
            if (!isupper((unsigned char)name[i]))
                return true;
    }
    return false;
}

static int read_value(const struct secret_rule *rule, const struct buffer *shown, char *value,
                      struct error *error)
{
    const char *variable = rule->file ? NULL : getenv(rule->name);
    size_t size = variable ? strlen(variable) : 0;
    if (!rule->file && !variable)
        return error_set(error, ENOENT,
                         "the variable is not set; export it, or add " SECRET_FILE_OPTION "PATH");
    if (rule->file && read_file(rule->file, shown, value, &size, error))
        return -error->code;
    if (rule->file && assigns_to(value, rule->name))
        return error_set(error, EINVAL, "%s sets a variable; the file must hold the value alone", rule->file);
    if (variable)
        memcpy(value, variable, MIN(size, SECRET_MAX_BYTES));
    return check_value(value, size, error);
}

static bool holds(const char *text, const char *value)
{
    return strlen(value) >= MIN_DISTINCT_BYTES ? strstr(text, value) != NULL : !strcmp(text, value);
}

static const char *value_of(const char *variable)
{
    const char *equals = strchr(variable, '=');
    return equals ? equals + 1 : "";
}

/* The bytes themselves go, since /proc/PID/environ shows them. Another variable may hold the same value. */
static void wipe_environment(const struct secrets *secrets)
{
    for (char **variable = environ; variable && *variable; variable++)
        for (size_t i = 0; i < secrets->count; i++)
            if (holds(value_of(*variable), secrets->items[i].value))
                explicit_bzero(*variable, strlen(*variable));
}

/* Rules of one name share its value. Sets the rule's file to theirs, and returns whether it is their first.
 */
static int merge_rules(const struct policy_list *rules, size_t index, struct secret_rule *rule,
                       struct error *error)
{
    bool is_first = true;
    for (size_t i = 0; i < rules->count; i++) {
        struct secret_rule other;
        if (secret_rule_parse(rules->items[i], &other, error))
            return -error->code;
        if (strcmp(other.name, rule->name) != 0)
            continue;
        if (other.file && rule->file && strcmp(other.file, rule->file) != 0)
            return error_set(error, EINVAL, "%s: it is given two different files", rule->name);
        rule->file = rule->file ?: other.file;
        is_first &= i >= index;
    }
    return is_first;
}

static int add_secret(const struct policy_list *rules, size_t index, const struct buffer *shown,
                      struct secrets *secrets, struct error *error)
{
    const char *text = rules->items[index], *file = strstr(text, SECRET_FILE_OPTION);
    struct secret_rule rule;
    int is_first = secret_rule_parse(text, &rule, error) ?: merge_rules(rules, index, &rule, error);
    if (is_first <= 0)
        return is_first;
    if (secrets->count == SECRETS_MAX)
        return error_set(error, E2BIG, "%s: a sandbox can have at most %d secrets", rule.name, SECRETS_MAX);
    if (!rule.file && !getenv(rule.name) && looks_like_key(rule.name))
        return error_set(
            error, ENOENT,
            "no variable has that NAME, which looks like a key; give the variable's name, not its value");
    struct proxy_secret *secret = &secrets->items[secrets->count++];
    snprintf(secret->rule, sizeof(secret->rule), "%.*s", (int)(file ? file - text : INT_MAX), text);
    return read_value(&rule, shown, secret->value, error) ? error_prefix(error, "%s", rule.name) : 0;
}

int secrets_read(const struct policy_list *rules, const struct buffer *shown, struct secrets *out,
                 struct error *error)
{
    int err = rules->count ? map_region(out, error) : 0;
    for (size_t i = 0; !err && i < rules->count; i++)
        err = add_secret(rules, i, shown, out, error);
    if (err)
        return error_prefix(error, "--secret");
    wipe_environment(out);
    return 0;
}

static int name_length(const char *text)
{
    return (int)strcspn(text, "@=");
}

static int check_config(const struct proxy_secret *secret, const struct oci_process *process,
                        struct error *error)
{
    for (size_t i = 0; i < process->env.count; i++) {
        const char *variable = process->env.items[i];
        if (holds(value_of(variable), secret->value))
            return error_set(
                error, EPERM,
                "--secret: %.*s: the job's variable %.*s would hand it the value; leave that out of "
                "--env, --env-file or config.json",
                name_length(secret->rule), secret->rule, name_length(variable), variable);
    }
    for (size_t i = 0; strlen(secret->value) >= MIN_DISTINCT_BYTES && i < process->args.count; i++) {
        if (holds(process->args.items[i], secret->value)) {
            log_warning(
                "--secret: %.*s: the command's arguments hand the job the value; in single quotes, as in "
                "sh -c '... $%.*s', the job's own shell puts in the stand-in",
                name_length(secret->rule), secret->rule, name_length(secret->rule), secret->rule);
            break;
        }
    }
    return 0;
}

/* As long as the value if it can be, so that a reply with an echo keeps its Content-Length. */
static int make_stand_in(struct proxy_secret *secret)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
    size_t size = MAX(strlen(secret->value), MIN_STAND_IN_BYTES);
    if (getrandom(secret->stand_in, size, 0) != (ssize_t)size)
        return -EIO;
    for (size_t i = 0; i < size; i++)
        secret->stand_in[i] = letters[secret->stand_in[i] & 31];
    memcpy(secret->stand_in, STAND_IN_PREFIX, strlen(STAND_IN_PREFIX));
    return 0;
}

int secrets_make_stand_ins(struct secrets *secrets, struct oci_config *config, struct oci_strings *out,
                           struct error *error)
{
    *out = (struct oci_strings){oci_config_allocate(config, secrets->count + 1, sizeof(char *)), 0};
    for (struct proxy_secret *secret = secrets->items; out->count < secrets->count; secret++) {
        if (check_config(secret, &config->process, error))
            return -error->code;
        int err = make_stand_in(secret);
        size_t size = SECRET_NAME_BYTES + strlen(secret->stand_in) + 1;
        char *variable = err || !out->items ? NULL : oci_config_allocate(config, size, 1);
        if (!variable)
            return error_system(error, -err ?: ENOMEM, "cannot make a stand-in");
        snprintf(variable, size, "%.*s=%s", name_length(secret->rule), secret->rule, secret->stand_in);
        out->items[out->count++] = variable;
    }
    return 0;
}

static int deliver(const struct proxy_secret *secret, int control, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int own = ends[0], proxys = ends[1];
    int err = fd_send(own, secret, sizeof(*secret), -1);
    if (err)
        return error_system(error, -err, "cannot send it");
    if (control_send(control, (struct control_request){.type = CONTROL_SECRET}, proxys, error) ||
        control_await(control, CONTROL_TIMEOUT, NULL, error))
        return -error->code;
    fd_close(&proxys);
    if (!waiting_for_input(own, CONTROL_TIMEOUT) ||
        fd_receive(own, error, sizeof(*error), NULL) != sizeof(*error))
        return error_set(error, EPIPE, PROXY_PROGRAM " has not taken it");
    error_validate(error);
    return -error->code;
}

int secrets_deliver(const struct secrets *secrets, int control, struct error *error)
{
    for (const struct proxy_secret *secret = secrets->items;
         secret && secret < secrets->items + secrets->count; secret++)
        if (deliver(secret, control, error))
            return error_prefix(error, "--secret: %.*s", name_length(secret->rule), secret->rule);
    return 0;
}
