/* How the value of each kind of rule is checked and stored. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/path.h"
#include "policy/env_file.h"
#include "policy/policy_rules.h"
#include "policy/proxy_url.h"
#include "policy/secret_rule.h"

#define MAX_ITEMS 1024

static void *field_of(const struct policy_setting *setting)
{
    return (char *)setting->policy + setting->rule->field;
}

static int out_of_memory(struct error *error)
{
    return error_set(error, ENOMEM, "out of memory");
}

static int replace_string(char **field, const char *text, struct error *error)
{
    memory_free(*field);
    *field = memory_string(text);
    return *field ? 0 : out_of_memory(error);
}

static int append_string(struct policy_list *list, const char *text, struct error *error)
{
    if (list->count == MAX_ITEMS)
        return error_set(error, E2BIG, "more than %d values", MAX_ITEMS);
    char **items = memory_resize(list->items, (list->count + 1) * sizeof(*items));
    if (!items)
        return out_of_memory(error);
    list->items = items;
    items[list->count] = NULL;
    return replace_string(&items[list->count++], text, error);
}

static int check_text(const struct policy_setting *setting, const char *text, struct error *error)
{
    if (!text[0])
        return error_set(error, EINVAL, "the value is empty");
    if (strlen(text) >= PATH_MAX)
        return error_set(error, ENAMETOOLONG, "the value is longer than %d bytes", PATH_MAX - 1);
    /* A denial with a stray space would match nothing, and nobody would notice. */
    if (isspace((unsigned char)text[0]) || isspace((unsigned char)text[strlen(text) - 1]))
        return error_set(error, EINVAL, "\"%.80s\" starts or ends with white space", text);
    return setting->rule->check ? setting->rule->check(text, error) : 0;
}

int policy_set_ceiling(const struct policy_setting *setting, const char *value, struct error *error)
{
    const struct policy_rule *rule = setting->rule;
    uint64_t *field = field_of(setting), ceiling = 0;
    if (strcmp(value, "unlimited") != 0) {
        if (quantity_parse(rule->quantity, value, &ceiling, error))
            return -error->code;
        if (ceiling < rule->minimum)
            return error_set(error, ERANGE, "\"%.80s\" is too small: give at least %s, or \"unlimited\"",
                             value, quantity_format(rule->quantity, rule->minimum).text);
        if (ceiling > rule->maximum)
            return error_set(error, ERANGE, "\"%.80s\" is too large: give at most %s, or \"unlimited\"",
                             value, quantity_format(rule->quantity, rule->maximum).text);
    }
    bool tighter = ceiling && (!*field || ceiling < *field);
    if (tighter || setting->use != POLICY_ANNOTATION)
        *field = ceiling;
    return 0;
}

int policy_set_switch(const struct policy_setting *setting, const char *value, struct error *error)
{
    bool on = !strcmp(value, "true");
    if (!on && strcmp(value, "false") != 0)
        return error_set(error, EINVAL, "expected no value, true or false, found \"%.80s\"", value);
    *(bool *)field_of(setting) = on;
    return 0;
}

int policy_set_delay(const struct policy_setting *setting, const char *value, struct error *error)
{
    return quantity_parse(QUANTITY_DURATION, value, field_of(setting), error);
}

/* One that is closed on exec was not inherited: it is csbx's own, such as its log. */
int policy_set_descriptor(const struct policy_setting *setting, const char *value, struct error *error)
{
    uint64_t number;
    if (quantity_parse(QUANTITY_COUNT, value, &number, error))
        return -error->code;
    if (number <= STDERR_FILENO)
        return error_set(error, EINVAL, "give 3 or more: the standard streams are the job's");
    int fd = (int)MIN(number, INT_MAX);
    if (fcntl(fd, F_GETFD) != 0)
        return error_set(error, EBADF, "descriptor %.80s is not open", value);
    if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return error_set(error, EBADF, "descriptor %d is not open for writing", fd);
    *(int *)field_of(setting) = fd;
    return 0;
}

int policy_set_text(const struct policy_setting *setting, const char *value, struct error *error)
{
    return check_text(setting, value, error) ?: replace_string(field_of(setting), value, error);
}

/* check_text() would quote the value, and with it a password. */
int policy_set_proxy(const struct policy_setting *setting, const char *value, struct error *error)
{
    struct proxy_url url;
    if (strcmp(value, PROXY_FROM_ENVIRONMENT) != 0 && !proxy_url_variable(value) &&
        proxy_url_parse(value, &url, error))
        return -error->code;
    return replace_string(field_of(setting), value, error);
}

int policy_add_text(const struct policy_setting *setting, const char *value, struct error *error)
{
    return check_text(setting, value, error) ?: append_string(field_of(setting), value, error);
}

void policy_rule_open(const struct policy_setting *setting)
{
    if (setting->rule->set != policy_add_allowance)
        return;
    struct policy_allowance *allowance = field_of(setting);
    bool opens_annotations = setting->use == POLICY_ANNOTATION && !allowance->annotated;
    if (!allowance->layer_count || opens_annotations)
        allowance->layer_count = MIN(allowance->layer_count + 1, POLICY_LAYERS);
    allowance->annotated |= opens_annotations;
}

int policy_add_allowance(const struct policy_setting *setting, const char *value, struct error *error)
{
    struct policy_allowance *allowance = field_of(setting);
    return check_text(setting, value, error)
               ?: append_string(&allowance->layers[allowance->layer_count - 1], value, error);
}

int policy_add_variable(const struct policy_setting *setting, const char *value, struct error *error)
{
    size_t length = env_name_length(value);
    if (!length || (value[length] && value[length] != '='))
        return error_set(
            error, EINVAL,
            "expected NAME or NAME=VALUE, with a NAME of letters, digits and _.-, found \"%.80s\"", value);
    const char *variable = value[length] ? value : env_find_on_host(value, length);
    return variable ? append_string(field_of(setting), variable, error) : 0;
}

/* Follows no link: whether one may be followed is for the path's user to say. */
static int make_absolute(const struct policy_setting *setting, const char *path, char out[PATH_MAX],
                         struct error *error)
{
    char working[PATH_MAX];
    const char *directory = path[0] == '/' ? "" : setting->directory;
    if (check_text(setting, path, error))
        return -error->code;
    if (!directory && !(directory = getcwd(working, sizeof(working))))
        return error_system(error, errno, "the working folder");
    if (snprintf(out, PATH_MAX, "%s/%s", directory, path) >= PATH_MAX)
        return error_system(error, ENAMETOOLONG, "%.80s", path);
    path_tidy(out);
    return 0;
}

int policy_add_input(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX];
    return make_absolute(setting, strcmp(value, "-") != 0 ? value : "/dev/stdin", path, error)
               ?: append_string(field_of(setting), path, error);
}

int policy_add_secret(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX];
    struct secret_rule rule;
    if (secret_rule_check(value, error) || secret_rule_parse(value, &rule, error))
        return -error->code;
    if (!rule.file)
        return append_string(field_of(setting), value, error);
    if (make_absolute(setting, strcmp(rule.file, "-") != 0 ? rule.file : "/dev/stdin", path, error))
        return error_prefix(error, "%s", rule.name);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(2 * PATH_MAX);
    buffer_printf(&text, "%.*s%s", (int)(rule.file - value), value, path);
    return text.failed ? out_of_memory(error) : append_string(field_of(setting), text.data, error);
}

int policy_set_directory(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX];
    struct stat status;
    if (make_absolute(setting, value, path, error))
        return -error->code;
    if (stat(path, &status))
        return error_system(error, errno, "%s", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, ENOTDIR, "%s is not a folder", path);
    return replace_string(field_of(setting), path, error);
}

int policy_set_root(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX], real[PATH_MAX];
    struct stat status;
    if (make_absolute(setting, value, path, error))
        return -error->code;
    if (!realpath(path, real) || stat(real, &status))
        return error_system(error, errno, "%s", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, ENOTDIR, "%s is not a folder (csbx rootfs unpacks an archive)", path);
    AUTO_CLOSE int root = open(real, O_PATH | O_CLOEXEC);
    if (!faccessat(root, "config.json", F_OK, 0) && !faccessat(root, "rootfs/", F_OK, 0))
        return error_set(error, EINVAL, "%s is a bundle; name the folder rootfs in it", path);
    return replace_string(field_of(setting), real, error);
}

/* For --workdir too: a relative one is where a mount without a destination shows that path. */
int policy_set_path(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX];
    return make_absolute(setting, value, path, error) ?: replace_string(field_of(setting), path, error);
}

int policy_set_output(const struct policy_setting *setting, const char *value, struct error *error)
{
    char path[PATH_MAX], directory[PATH_MAX];
    struct stat status;
    if (make_absolute(setting, value, path, error))
        return -error->code;
    if (!strcmp(value, "-"))
        return error_set(error, EINVAL, "name a file: the standard streams are the job's");
    if (value[strlen(value) - 1] == '/' || (!stat(path, &status) && S_ISDIR(status.st_mode)))
        return error_set(error, EISDIR, "%s is a folder; name a file", path);
    snprintf(directory, sizeof(directory), "%s", path);
    if (stat(dirname(directory), &status))
        return error_system(error, errno, "%s", directory);
    if (!S_ISDIR(status.st_mode))
        return error_system(error, ENOTDIR, "%s", directory);
    return replace_string(field_of(setting), path, error);
}

bool policy_has_mount_around(const struct policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->mount_count; i++)
        if (path_within(path, policy->mounts[i].destination))
            return true;
    return false;
}

int policy_append_mount(struct policy *policy, enum policy_mount_kind kind, const char *source,
                        const char *destination, struct error *error)
{
    if (!strcmp(destination, "/"))
        return error_set(error, EINVAL, "nothing can be shown at /; use SRC:DEST, or --rootfs");
    for (size_t i = 0; i < policy->mount_count; i++)
        if (!strcmp(policy->mounts[i].destination, destination))
            return error_set(error, EEXIST, "%s is given twice as a destination", destination);
    if (policy->mount_count == MAX_ITEMS)
        return error_set(error, E2BIG, "more than %d files and folders", MAX_ITEMS);

    struct policy_mount *mounts = memory_resize(policy->mounts, (policy->mount_count + 1) * sizeof(*mounts));
    if (!mounts)
        return out_of_memory(error);
    policy->mounts = mounts;
    struct policy_mount *mount = &mounts[policy->mount_count++];
    *mount = (struct policy_mount){kind, memory_string(source), memory_string(destination)};
    return mount->source && mount->destination ? 0 : out_of_memory(error);
}

int policy_add_mount(const struct policy_setting *setting, const char *value, struct error *error)
{
    char given[PATH_MAX], path[PATH_MAX], source[PATH_MAX];
    if (check_text(setting, value, error))
        return -error->code;
    snprintf(given, sizeof(given), "%s", value);
    char *destination = strrchr(given, ':');
    if (destination) {
        *destination++ = '\0';
        if (!given[0] || destination[0] != '/' || path_climbs(destination))
            return error_set(
                error, EINVAL,
                "expected SRC or SRC:DEST, with DEST absolute and free of \"..\", found \"%.80s\"", value);
        path_tidy(destination);
    }
    if (make_absolute(setting, given, path, error))
        return -error->code;
    if (!realpath(path, source))
        return error_system(error, errno, "%s", path);
    if (!destination)
        destination = path_climbs(path) ? source : path;
    return policy_append_mount(setting->policy, setting->rule->mount, source, destination, error);
}
