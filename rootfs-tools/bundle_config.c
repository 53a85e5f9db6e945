#include "rootfs-tools/bundle_config.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/rooted_path.h"
#include "base/text.h"
#include "oci/config.h"
#include "oci/json_copy.h"
#include "oci/user_lookup.h"
#include "rootfs-tools/blob.h"

#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct bundle {
    const struct bundle_request *request;
    struct json_writer json;
    struct job_user user;
    char cwd[PATH_MAX];
    bool rootless;
};

static void put_user(struct bundle *bundle)
{
    json_put_unsigned(&bundle->json, "uid", bundle->user.uid);
    json_put_unsigned(&bundle->json, "gid", bundle->user.gid);
    if (!*bundle->user.name || strchr(json_string(json_member(bundle->request->settings, "User")), ':'))
        return;
    AUTO_BUFFER struct buffer table = BUFFER_INIT(JSON_MAX_BYTES);
    blob_read(bundle->request->root, &(struct blob){.path = "etc/group"}, &table, &(struct error){0});
    json_open_array(&bundle->json, "additionalGids");
    AUTO_BUFFER struct buffer gids = BUFFER_INIT(JSON_MAX_BYTES);
    job_user_list_groups(bundle->user.name, &table, &gids);
    buffer_for_each (gid, &gids, gid_t)
        json_put_unsigned(&bundle->json, NULL, *gid);
    json_close_array(&bundle->json);
}

static void put_items(struct bundle *bundle, struct json strings)
{
    json_for_each (item, strings, JSON_ARRAY)
        json_put_string(&bundle->json, NULL, json_string(item));
}

static void put_args(struct bundle *bundle)
{
    char **command = bundle->request->command;
    struct json entrypoint = json_member(bundle->request->settings, "Entrypoint");
    struct json fallback = json_member(bundle->request->settings, "Cmd");
    put_items(bundle, entrypoint);
    for (char **word = command; *word; word++)
        json_put_string(&bundle->json, NULL, *word);
    if (!*command)
        put_items(bundle, fallback);
    if (!*command && !json_count(entrypoint) && !json_count(fallback))
        json_put_string(&bundle->json, NULL, "sh");
}

static void put_default(struct bundle *bundle, struct json variables, const char *assignment)
{
    json_for_each (item, variables, JSON_ARRAY)
        if (!strncmp(json_string(item), assignment, strcspn(assignment, "=") + 1))
            return;
    json_put_string(&bundle->json, NULL, assignment);
}

static void put_env(struct bundle *bundle)
{
    struct json variables = json_member(bundle->request->settings, "Env");
    json_for_each (item, variables, JSON_ARRAY)
        if (strchr(json_string(item), '=') && *json_string(item) != '=')
            json_put_string(&bundle->json, NULL, json_string(item));
    put_default(bundle, variables, DEFAULT_PATH);
    if (bundle->request->terminal)
        put_default(bundle, variables, "TERM=xterm");
}

/* Entrypoints count on what engines give, to change owners and then to drop to another user. */
static void put_capabilities(struct bundle *bundle)
{
    static const char *const names[] = {"CAP_AUDIT_WRITE",      "CAP_CHOWN",   "CAP_DAC_OVERRIDE",
                                        "CAP_FOWNER",           "CAP_FSETID",  "CAP_KILL",
                                        "CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID",
                                        "CAP_SETPCAP",          "CAP_SETUID",  "CAP_SYS_CHROOT"};
    size_t held = bundle->user.uid ? 0 : ARRAY_SIZE(names);
    json_put_strings(&bundle->json, "bounding", names, ARRAY_SIZE(names));
    json_put_strings(&bundle->json, "effective", names, held);
    json_put_strings(&bundle->json, "permitted", names, held);
}

/* The template of an ordinary user shares the host's network. */
static void put_namespaces(struct bundle *bundle)
{
    static const char *const types[] = {"pid", "network", "ipc", "uts", "mount", "user"};
    for (size_t i = 0; i < ARRAY_SIZE(types) - !bundle->rootless; i++) {
        json_open_object(&bundle->json, NULL);
        json_put_string(&bundle->json, "type", types[i]);
        json_close_object(&bundle->json);
    }
}

/* Writes the image's value in place of the template's, if `key` has one. No such key occurs in two senses. */
static bool put_replacement(void *context, const char *key)
{
    struct bundle *bundle = context;
    static const struct {
        const char *key;
        void (*put)(struct bundle *bundle);
        bool is_array;
    } containers[] = {{"user", put_user, false},
                      {"args", put_args, true},
                      {"env", put_env, true},
                      {"capabilities", put_capabilities, false},
                      {"namespaces", put_namespaces, true}};
    for (size_t i = 0; i < ARRAY_SIZE(containers); i++) {
        if (strcmp(key, containers[i].key) != 0)
            continue;
        (containers[i].is_array ? json_open_array : json_open_object)(&bundle->json, key);
        containers[i].put(bundle);
        (containers[i].is_array ? json_close_array : json_close_object)(&bundle->json);
        return true;
    }
    if (!strcmp(key, "terminal"))
        json_put_boolean(&bundle->json, key, bundle->request->terminal);
    else if (!strcmp(key, "cwd"))
        json_put_string(&bundle->json, key, bundle->cwd);
    else if (!strcmp(key, "readonly"))
        json_put_boolean(&bundle->json, key, false);
    else
        return false;
    return true;
}

static void find_user(struct bundle *bundle)
{
    struct json given = json_member(bundle->request->settings, "User");
    const char *text = json_string(given);
    if (*text && job_user_find(text, bundle->request->root_path, &bundle->user, &(struct error){0}))
        json_fail(given, "\"%s\" is not in the image's /etc/passwd and /etc/group", TEXT_SHOW(text));
    /* As engines do for a number that has no account. */
    if (!bundle->user.listed && !strchr(text, ':'))
        bundle->user.gid = 0;
    if (!bundle->rootless || json_result(given.document))
        return;
    if (bundle->user.uid)
        log_warning("the image's user is %s, but without root a bundle has only the user 0; "
                    "`csbx do --rootfs` takes any --user",
                    TEXT_SHOW(text));
    bundle->user = (struct job_user){0};
}

static void make_cwd(struct bundle *bundle)
{
    struct json given = json_member(bundle->request->settings, "WorkingDir");
    const char *text = json_string(given);
    bool fits = snprintf(bundle->cwd, PATH_MAX, "%s%s", *text == '/' ? "" : "/", text) < PATH_MAX;
    AUTO_CLOSE int directory =
        fits ? rooted_path_make(bundle->request->root, bundle->cwd, true) : -ENAMETOOLONG;
    if (directory < 0)
        json_fail(given, "%s: %s", TEXT_SHOW(text), strerror(-directory));
}

int bundle_config_write(const struct bundle_request *request, struct buffer *text, struct error *error)
{
    struct bundle bundle = {.request = request, .rootless = geteuid() != 0};
    AUTO_BUFFER struct buffer template = BUFFER_INIT(MIB);
    CLEANUP(json_free) struct json_document document = {0};
    if (oci_config_template(&template, bundle.rootless) ||
        json_parse(&document, template.data, template.size, error))
        return error_set(error, ENOMEM, "out of memory");

    find_user(&bundle);
    make_cwd(&bundle);
    bundle.json = json_writer_start(text, true);
    json_put_copy(&bundle.json, NULL, json_root(&document), put_replacement, &bundle);
    int err = json_writer_finish(&bundle.json);
    if (json_result(request->settings.document))
        return error_prefix(error, "the image's config");
    return err ? error_set(error, E2BIG, "the image's config is too large") : 0;
}
