#include "sentry/boot/proxy_trust.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "sentry/boot/certificates.h"
#include "sentry/boot/mount_nodes.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/vfs/open.h"

#define DIRECTORY "/dev/csbx"
#define ROOTS "ca-certificates.crt"
#define AUTHORITY "authority.crt"
#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"
#define JAVA_OPTION "-Djavax.net.ssl.trustStore=" DIRECTORY "/cacerts"
#define MAX_ROOTS_BYTES (16 * MIB)

/*
 * If the sandbox's environment has one of these, the file that it names is copied, with the authority added.
 * Otherwise it leads to the `usual` file, or stays unset.
 */
static const struct trust_variable {
    const char *name, *usual;
    bool is_shared; /* clients that have a variable of their own read this one too, so its file goes into
                       ROOTS */
} trust_variables[] = {
    {"SSL_CERT_FILE", ROOTS, true},       {"CURL_CA_BUNDLE", ROOTS, true},
    {"REQUESTS_CA_BUNDLE", ROOTS, false}, {"GIT_SSL_CAINFO", ROOTS, false},
    {"CARGO_HTTP_CAINFO", ROOTS, false},  {"NODE_EXTRA_CA_CERTS", AUTHORITY, false},
    {"DENO_CERT", AUTHORITY, false},      {"PIP_CERT", NULL, false},
    {"AWS_CA_BUNDLE", NULL, false},       {"NPM_CONFIG_CAFILE", NULL, false},
    {"npm_config_cafile", NULL, false},
};

/* Clients that have no variable for their roots, but one for a file of settings. Only an unset one is set. */
static const struct {
    const char *variable, *file, *text;
} settings[] = {
    {"SYSTEM_WGETRC", "wgetrc", "ca_certificate = " DIRECTORY "/" ROOTS "\n"},
    {"APT_CONFIG", "apt.conf", "Acquire::https::CAInfo \"" DIRECTORY "/" ROOTS "\";\n"},
};

static const struct sentry_plan *plan;

/* `name` may be followed by "=" and a value. The last variable of a name counts. */
static const char *find(const struct oci_strings *environment, const char *name)
{
    size_t length = strcspn(name, "=");
    for (size_t i = environment->count; i--;)
        if (!strncmp(environment->items[i], name, length) && environment->items[i][length] == '=')
            return environment->items[i] + length + 1;
    return NULL;
}

/* Appends the certificates of a guest's file, if there is one. Returns whether it has any. */
static bool read_certificates(struct caller *builder, const char *path, struct buffer *out)
{
    char chunk[16 * KIB];
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MAX_ROOTS_BYTES);
    AUTO_PATH struct path found = {0};
    AUTO_FILE struct file *file = NULL;
    if (!path || walk(builder, &(struct location){NULL, path, WALK_FOLLOW | WALK_NO_MAGIC_LINKS}, &found) ||
        !S_ISREG(found.dentry->inode->mode) || vfs_open_path(builder, &found, O_RDONLY, &file))
        return false;
    struct caller reader = *builder;
    reader.counts = &(struct io_counts){0};
    for (ssize_t size = 1; size > 0 && !text.failed;) {
        struct io io = io_for_local(chunk, sizeof(chunk));
        size = file_read(&reader, file, &io, NULL);
        buffer_append(&text, chunk, (size_t)MAX(size, 0));
    }
    size_t before = out->size;
    certificates_copy(buffer_text(&text), out);
    return out->size > before;
}

static void gather_roots(struct caller *builder, struct buffer *roots)
{
    static const char *const paths[] = {SYSTEM_ROOTS_PATHS};
    bool found = false;
    for (size_t i = 0; !found && i < ARRAY_SIZE(paths); i++)
        found = read_certificates(builder, paths[i], roots);
    /* Python and Java bring roots of their own, which the variables would otherwise take away. */
    if (!found && plan->proxy.spare_roots)
        certificates_copy(plan->proxy.spare_roots, roots);
    for (size_t i = 0; i < ARRAY_SIZE(trust_variables); i++)
        if (trust_variables[i].is_shared)
            read_certificates(builder, find(&plan->process.env, trust_variables[i].name), roots);
    certificates_copy(plan->proxy.authority, roots);
}

/* Frees `bytes`. */
static int add_file(struct caller *builder, const struct path *directory, const char *name,
                    struct buffer bytes)
{
    int err =
        bytes.failed ? -ENOMEM : mount_nodes_add_bytes(builder, directory, name, bytes.data, bytes.size);
    buffer_free(&bytes);
    return err;
}

static struct buffer convert(void (*write)(const char *text, struct buffer *out), const char *text)
{
    struct buffer bytes = BUFFER_INIT(MAX_ROOTS_BYTES);
    write(text, &bytes);
    return bytes;
}

static int add_own_roots(struct caller *builder, const struct path *directory, const char *variable,
                         const char *usual)
{
    const char *path = find(&plan->process.env, variable);
    if (!path)
        return 0;
    struct buffer roots = BUFFER_INIT(MAX_ROOTS_BYTES);
    bool found = read_certificates(builder, path, &roots);
    certificates_copy(found ? plan->proxy.authority : usual, &roots);
    return add_file(builder, directory, variable, roots);
}

static int fill(struct caller *builder, const struct path *directory)
{
    const char *authority = plan->proxy.authority;
    AUTO_BUFFER struct buffer roots = BUFFER_INIT(MAX_ROOTS_BYTES);
    gather_roots(builder, &roots);
    int err =
        roots.failed ? -ENOMEM : mount_nodes_add_bytes(builder, directory, ROOTS, roots.data, roots.size);
    err = err ?: add_file(builder, directory, AUTHORITY, convert(certificates_copy, authority));
    err =
        err ?: add_file(builder, directory, "cacerts", convert(certificates_write_java, buffer_text(&roots)));
    err =
        err ?: add_file(builder, directory, "chromium.json", convert(certificates_write_chromium, authority));
    for (size_t i = 0; !err && i < ARRAY_SIZE(trust_variables); i++)
        err = add_own_roots(builder, directory, trust_variables[i].name, buffer_text(&roots));
    for (size_t i = 0; !err && i < ARRAY_SIZE(settings); i++)
        err = mount_nodes_add_bytes(builder, directory, settings[i].file, settings[i].text,
                                    strlen(settings[i].text));
    return err;
}

void proxy_trust_link_policies(struct caller *builder)
{
    static const char *const directories[] = {"/etc/chromium", "/etc/opt/chrome"};
    for (size_t i = 0; plan && i < ARRAY_SIZE(directories); i++) {
        char text[64];
        AUTO_PATH struct path found = {0};
        snprintf(text, sizeof(text), "%s/policies/managed/csbx-proxy.json", directories[i]);
        struct oci_file link = {text, S_IFLNK | 0777, .text = DIRECTORY "/chromium.json"};
        if (!walk(builder, &(struct location){NULL, directories[i], WALK_FOLLOW | WALK_DIRECTORY}, &found) &&
            !found.dentry->inode->fs->host_backed)
            mount_nodes_add_files(builder, &(struct oci_files){&link, .count = 1}, &(struct error){0});
    }
}

int proxy_trust_mount(struct caller *builder, const struct sentry_plan *given, struct error *error)
{
    if (!given->proxy.authority)
        return 0;
    plan = given;
    AUTO_PATH struct path point = {0}, top = {0};
    struct tmpfs_options options = {plan->proxy.backing, .mode = 0755, .shares_backing = true};
    int err = tmpfs_create(&options, &top.dentry) ?: mount_nodes_make_path(builder, DIRECTORY, true, &point);
    err = err ?: mount_add(&point, top.dentry, MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, &top.mount);
    err = err ?: fill(builder, &top);
    proxy_trust_link_policies(builder);
    return err ? error_system(error, -err, "cannot put the proxy's authority in " DIRECTORY) : 0;
}

/* A process that is given a file of its own for a variable keeps that. */
static void add_trust(const struct trust_variable *variable, const struct oci_strings *given,
                      struct buffer *out)
{
    const char *own = find(given, variable->name), *common = find(&plan->process.env, variable->name);
    if (own && (!common || strcmp(own, common) != 0))
        buffer_printf(out, "%s=%s%c", variable->name, own, '\0');
    else if (own || variable->usual)
        buffer_printf(out, "%s=" DIRECTORY "/%s%c", variable->name, own ? variable->name : variable->usual,
                      '\0');
}

static bool is_replaced(const struct oci_strings *given, size_t index)
{
    const struct oci_strings one = {given->items + index, 1};
    for (size_t i = 0; i < ARRAY_SIZE(trust_variables); i++)
        if (find(&one, trust_variables[i].name))
            return true;
    return find(&one, JAVA_VARIABLE) || find(&plan->proxy.stand_ins, given->items[index]);
}

bool proxy_trust_environment(const struct oci_strings *given, struct buffer *out)
{
    if (!plan)
        return false;
    for (size_t i = 0; i < given->count; i++)
        if (!is_replaced(given, i))
            buffer_printf(out, "%s%c", given->items[i], '\0');
    for (size_t i = 0; i < plan->proxy.stand_ins.count; i++)
        buffer_printf(out, "%s%c", plan->proxy.stand_ins.items[i], '\0');
    for (size_t i = 0; i < ARRAY_SIZE(trust_variables); i++)
        add_trust(&trust_variables[i], given, out);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (!find(given, settings[i].variable))
            buffer_printf(out, "%s=" DIRECTORY "/%s%c", settings[i].variable, settings[i].file, '\0');
    /* Of two values for a property, Java takes the later. */
    const char *java = find(given, JAVA_VARIABLE);
    buffer_printf(out, JAVA_VARIABLE "=" JAVA_OPTION "%s%s%c", java ? " " : "", java ?: "", '\0');
    return true;
}
