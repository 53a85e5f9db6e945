#include "runtime/cli/saved_flags.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/whole_file.h"
#include "oci/json.h"
#include "oci/json_writer.h"

#define FORMAT_VERSION 1
#define PATH_BYTES (PATH_MAX + sizeof(SAVED_FLAGS_FILE))

static const char *const platforms[] = {
    [PLATFORM_AUTOMATIC] = "auto", [PLATFORM_SECCOMP] = "seccomp", [PLATFORM_PTRACE] = "ptrace"};
static const char *const networks[] = {
    [NETWORK_AUTO] = "auto", [NETWORK_NONE] = "none", [NETWORK_PACKET] = "packet", [NETWORK_RELAY] = "relay"};

static void decode(struct json saved, struct oci_config *config, struct runtime_options *options)
{
    struct json version = json_require(json_member(saved, "version"));
    if (json_unsigned(version, UINT32_MAX) != FORMAT_VERSION)
        json_fail(version, "this csbx reads version %d", FORMAT_VERSION);
    int platform = json_choice(json_member(saved, "platform"), "platform", platforms, ARRAY_SIZE(platforms));
    int network = json_choice(json_member(saved, "network"), "network", networks, ARRAY_SIZE(networks));
    if (options->platform == PLATFORM_AUTOMATIC)
        options->platform = MAX(platform, 0);
    if (options->sentry.network == NETWORK_AUTO)
        options->sentry.network = MAX(network, 0);
    options->sentry.strict |= json_boolean(json_member(saved, "strict"));
    options->sentry.overlay |= json_boolean(json_member(saved, "overlay"));

    const char *policy = json_string(json_member(saved, "policy"));
    if (options->policy_file || !*policy)
        return;
    char *copy = oci_config_allocate(config, strlen(policy) + 1, 1);
    if (copy)
        options->policy_file = memcpy(copy, policy, strlen(policy) + 1);
    else
        json_fail_memory(saved.document);
}

int saved_flags_restore(struct oci_config *config, struct runtime_options *options, struct error *error)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "%s/" SAVED_FLAGS_FILE, config->bundle);
    if (!config->has_manager || (access(path, F_OK) && errno == ENOENT))
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    if (oci_read_file(path, &text, error))
        return -error->code;
    CLEANUP(json_free) struct json_document document;
    if (!json_parse(&document, buffer_text(&text), text.size, error))
        decode(json_require(json_root(&document)), config, options);
    return json_result(&document) ? error_prefix(error, "%s", path) : 0;
}

static bool has_any_flag(const struct runtime_options *options)
{
    return options->policy_file || options->platform != PLATFORM_AUTOMATIC ||
           options->sentry.network != NETWORK_AUTO || options->sentry.strict || options->sentry.overlay;
}

/* The next `create` may have another working directory. Symlinks stay, so that it follows them afresh. */
static int make_absolute(const char *path, struct buffer *out)
{
    char directory[PATH_MAX];
    if (path[0] != '/' && !getcwd(directory, sizeof(directory)))
        return -errno;
    if (path[0] != '/')
        buffer_printf(out, "%s/", directory);
    buffer_printf(out, "%s", path);
    return out->failed ? -ENAMETOOLONG : 0;
}

static int encode(const struct runtime_options *options, struct buffer *text)
{
    AUTO_BUFFER struct buffer policy = BUFFER_INIT(PATH_MAX);
    int err = options->policy_file ? make_absolute(options->policy_file, &policy) : 0;
    if (err)
        return err;
    struct json_writer writer = json_writer_start(text, true);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "version", FORMAT_VERSION);
    json_put_string(&writer, "policy", options->policy_file ? buffer_text(&policy) : NULL);
    json_put_string(&writer, "network", networks[options->sentry.network]);
    json_put_string(&writer, "platform", platforms[options->platform]);
    json_put_boolean(&writer, "strict", options->sentry.strict);
    json_put_boolean(&writer, "overlay", options->sentry.overlay);
    json_close_object(&writer);
    return json_writer_finish(&writer);
}

int saved_flags_save(const struct oci_config *config, const struct runtime_options *options,
                     struct error *error)
{
    if (!config->has_manager || !has_any_flag(options))
        return 0;
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "%s/" SAVED_FLAGS_FILE, config->bundle);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    int err = encode(options, &text) ?: whole_file_publish(path, text.data, text.size, 0644);
    return err ? error_system(error, -err, "cannot keep csbx's flags for the container's next start: %s",
                              path)
               : 0;
}
