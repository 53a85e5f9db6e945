#include "runtime/job/job.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "broker/spawn/privileges.h"
#include "oci/user_lookup.h"
#include "runtime/container/namespaces/id_maps.h"
#include "runtime/container/policy_config.h"
#include "runtime/job/accounts.h"
#include "runtime/job/draft.h"
#include "runtime/job/git.h"
#include "runtime/job/host_files.h"
#include "runtime/job/tools/view.h"

#define HOST_NAME "csbx"

#define TEXT(...) #__VA_ARGS__

/* What all jobs have in common. The capabilities count only in the sentry, and only root has them. */
static const char common_config[] = TEXT({
    "process" : {
        "args" : ["sh"],
        "cwd" : "/",
        "noNewPrivileges" : true,
        "capabilities" : {
            "bounding" : [
                "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID",
                "CAP_SETUID", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT", "CAP_AUDIT_WRITE"
            ]
        }
    },
    "root" : {"path" : "/"},
    "mounts" : [
        {"destination" : "/proc", "type" : "proc"},
        {"destination" : "/sys", "type" : "sysfs", "options" : ["ro"]},
        {"destination" : "/sys/fs/cgroup", "type" : "cgroup", "options" : ["ro"]},
        {"destination" : "/dev", "type" : "tmpfs", "options" : [ "nosuid", "mode=755" ]},
        {"destination" : "/dev/pts", "type" : "devpts", "options" : [ "ptmxmode=666", "gid=5" ]},
        {"destination" : "/dev/shm", "type" : "tmpfs", "options" : [ "nosuid", "nodev" ]}
    ],
    "linux" : {"namespaces" : [ {"type" : "pid"}, {"type" : "mount"} ]}
});

static struct oci_id_mappings copy_mappings(struct job_draft *draft, const struct buffer *rows)
{
    draft->failed |= rows->failed;
    return (struct oci_id_mappings){draft_copy(draft, rows->data, rows->size),
                                    rows->size / sizeof(struct oci_id_mapping)};
}

/*
 * Without rules the broker has no use for the host's network. An ordinary user, and root without
 * CAP_SYS_ADMIN, become the root of a user namespace.
 */
static void choose_namespaces(struct job_draft *draft, const struct policy *policy)
{
    struct oci_config *config = draft->config;
    config->namespaces[OCI_NAMESPACE_NETWORK].given = !policy->network.layers[0].count;
    if (privileges_can_make_namespaces())
        return;
    AUTO_BUFFER struct buffer users = BUFFER_INIT(MIB), groups = BUFFER_INIT(MIB);
    id_maps_available(&users, &groups);
    config->namespaces[OCI_NAMESPACE_USER].given = true;
    config->uid_mappings = copy_mappings(draft, &users);
    config->gid_mappings = copy_mappings(draft, &groups);
}

static void add_network_files(struct job_draft *draft)
{
    draft_add_file(draft, "/etc/hostname", S_IFREG | 0644, HOST_NAME "\n");
    draft_add_file(draft, "/etc/hosts", S_IFREG | 0644,
                   "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " HOST_NAME "\n");
    draft_add_file(draft, "/etc/resolv.conf", S_IFREG | 0644, "nameserver 127.0.0.53\n");
}

static void add_skeleton(struct job_draft *draft)
{
    draft_add_file(draft, "/tmp", S_IFDIR | 01777, NULL);
    draft_add_file(draft, "/var/tmp", S_IFDIR | 01777, NULL);
    draft_add_file(draft, "/run", S_IFDIR | 0755, NULL);
    draft_add_file(draft, "/var/run", S_IFLNK | 0777, "/run");
    draft_add_file(draft, "/run/lock", S_IFDIR | 01777, NULL);
    draft_add_file(draft, "/var/lock", S_IFLNK | 0777, "/run/lock");
    draft_add_file(draft, "/etc/mtab", S_IFLNK | 0777, "/proc/self/mounts");
    draft_add_file(draft, "/etc/nsswitch.conf", S_IFREG | 0644,
                   "passwd: files\ngroup: files\nhosts: files dns\nprotocols: files\nservices: files\n");
}

/* Where the job sees the host's `directory`, by the nearest mount around it. NULL if there is none. */
static char *find_in_mounts(struct job_draft *draft, const struct policy *policy, const char *directory)
{
    const struct policy_mount *nearest = NULL;
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        if (path_within(directory, mount->source) &&
            (!nearest || path_within(mount->source, nearest->source)))
            nearest = mount;
    }
    return nearest ? draft_text(draft, "%s%s", nearest->destination, path_within(directory, nearest->source))
                   : NULL;
}

/*
 * The caller's working directory if the job sees it or anything in it, so that relative paths in the command
 * mean what they did in the options. Otherwise the first directory that the job may write, or NULL.
 */
static char *choose_workdir(struct job_draft *draft, const struct policy *policy)
{
    char working[PATH_MAX];
    if (policy->mount_count && getcwd(working, sizeof(working))) {
        char *shown = find_in_mounts(draft, policy, working);
        for (size_t i = 0; !shown && working[1] && i < policy->mount_count; i++)
            if (path_within(policy->mounts[i].destination, working))
                shown = draft_text(draft, "%s", working);
        if (shown)
            return shown;
    }
    for (size_t i = 0; i < policy->mount_count; i++) {
        const struct policy_mount *mount = &policy->mounts[i];
        struct stat status;
        if (mount->kind != POLICY_READ_ONLY && !stat(mount->source, &status) && S_ISDIR(status.st_mode))
            return mount->destination;
    }
    return NULL;
}

/* With `home` NULL, the sentry takes it from the root's /etc/passwd. */
static void set_environment(struct job_draft *draft, const char *home)
{
    char *variables[5] = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                          "LANG=C.UTF-8"};
    size_t count = 2;
    if (home)
        variables[count++] = draft_text(draft, "HOME=%s", home);
    if (draft->config->process.terminal)
        variables[count++] = draft_text(draft, "TERM=%s", getenv("TERM") ?: "xterm");
    draft->config->process.env = (struct oci_strings){draft_copy(draft, variables, sizeof(variables)), count};
}

static void set_process(struct oci_process *process, char **command, const struct job_user *user)
{
    process->args = (struct oci_strings){.items = command};
    while (command[process->args.count])
        process->args.count++;
    process->uid = user->uid;
    process->gid = user->gid;
    if (!user->uid)
        process->capabilities.effective = process->capabilities.permitted = process->capabilities.bounding;
}

static int add_tools(struct job_draft *draft, const struct policy *policy, const char *home,
                     struct error *error)
{
    CLEANUP(tool_view_free) struct tool_view view = tool_view_create(draft, policy);
    AUTO_BUFFER struct buffer identity = BUFFER_INIT(MIB);
    git_write_identity(&identity);
    if (identity.size)
        draft_add_file(draft, GIT_SYSTEM_CONFIG, S_IFREG | 0644, identity.data);
    tool_view_find_toolchains(&view);
    return tool_view_apply(&view, home, error);
}

static int add_default_root(struct job_draft *draft, const struct policy *policy, const struct job_user *user,
                            struct error *error)
{
    struct oci_config *config = draft->config;
    add_skeleton(draft);
    if (host_files_add(draft, policy, error))
        return -error->code;
    config->files.earlier_mounts = draft->mounts.size / sizeof(*config->mounts);
    char *home = config->process.cwd = accounts_add(draft, user);
    set_environment(draft, home);
    if (policy->tools && !draft->failed && add_tools(draft, policy, home, error))
        return -error->code;
    accounts_link_home(draft, policy, home);
    return 0;
}

static int build_tree(struct job_draft *draft, const struct policy *policy, const struct job_origin *origin,
                      const struct job_user *user, struct error *error)
{
    struct oci_config *config = draft->config;
    config->root = policy->rootfs;
    buffer_append(&draft->mounts, config->mounts, config->mount_count * sizeof(*config->mounts));
    add_network_files(draft);
    if (policy->rootfs || origin->is_image) {
        draft_add_file(draft, "/tmp", S_IFDIR | 01777, NULL);
        set_environment(draft, user->listed ? NULL : "/tmp");
    } else if (add_default_root(draft, policy, user, error)) {
        return -error->code;
    }
    config->process.cwd = choose_workdir(draft, policy) ?: config->process.cwd;
    job_origin_apply(origin, draft);

    draft->failed |= draft->mounts.failed || draft->files.failed;
    if (!draft->failed) {
        config->mounts = draft_copy(draft, draft->mounts.data, draft->mounts.size);
        config->mount_count = draft->mounts.size / sizeof(*config->mounts);
        config->files.items = draft_copy(draft, draft->files.data, draft->files.size);
        config->files.count = draft->files.size / sizeof(*config->files.items);
    }
    return draft->failed ? error_set(error, ENOMEM, "out of memory") : 0;
}

static void free_draft(struct job_draft *draft)
{
    oci_config_free(draft->config);
    buffer_free(&draft->mounts);
    buffer_free(&draft->files);
}

int job_config(struct policy *policy, char **command, bool terminal, struct job_origin *origin,
               struct oci_config **out, struct error *error)
{
    CLEANUP(free_draft) struct job_draft draft = {.mounts = BUFFER_INIT(MIB), .files = BUFFER_INIT(MIB)};
    struct job_user user = {0};
    if (policy->tools && policy->rootfs)
        return error_set(error, EINVAL,
                         "--tools needs the host's programs, which --rootfs replaces; use --ro");
    if (git_add_repositories(policy, error))
        return -error->code;
    AUTO_BUFFER struct buffer groups = BUFFER_INIT(NGROUPS_MAX * sizeof(gid_t));
    if (job_origin_open(origin, policy, error) || job_origin_find_user(origin, policy, &user, &groups, error))
        return -error->code;
    if (oci_config_parse(common_config, strlen(common_config), "/", &draft.config, error))
        return -error->code;

    draft.config->hostname = HOST_NAME;
    draft.config->process.terminal = terminal;
    set_process(&draft.config->process, command, &user);
    if (groups.size)
        draft.config->process.groups = draft_copy(&draft, groups.data, groups.size);
    draft.config->process.group_count = groups.size / sizeof(gid_t);
    choose_namespaces(&draft, policy);
    if (build_tree(&draft, policy, origin, &user, error) || policy_config_apply(draft.config, policy, error))
        return -error->code;
    *out = draft.config;
    draft.config = NULL;
    return 0;
}

int job_describe_tools(const struct policy *policy, struct buffer *out, struct error *error)
{
    CLEANUP(free_draft) struct job_draft draft = {0};
    if (oci_config_parse(common_config, strlen(common_config), "/", &draft.config, error))
        return -error->code;
    CLEANUP(tool_view_free) struct tool_view view = tool_view_create(&draft, policy);
    tool_view_find_toolchains(&view);
    if (tool_view_describe(&view, out, error))
        return -error->code;
    git_describe_identity(out);
    return 0;
}
