/*
 * Starts the sentry: a child writes the plan, closes every descriptor that the plan does not name, and
 * executes the sentry's sealed image. The broker writes that image while the child makes its namespaces.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/fork.h"
#include "broker/spawn/sentry_filter.h"
#include "broker/spawn/spawn.h"

_Static_assert(PLAN_PROGRAM_LISTS == POLICY_LAYERS, "a list for each layer");

static struct oci_strings strings_of(struct policy_list list)
{
    return (struct oci_strings){list.items, list.count};
}

static void plan_sandbox(const struct oci_config *config, struct sentry_plan *plan)
{
    plan->hostname = config->hostname;
    plan->domainname = config->domainname;
    plan->personality = config->personality;
    plan->in_user_namespace = config->namespaces[OCI_NAMESPACE_USER].given;
    /* A job of `do` has no bundle, and its guests are not shown the id mappings of its user namespace. */
    if (config->bundle) {
        plan->uid_mappings = config->uid_mappings;
        plan->gid_mappings = config->gid_mappings;
    }
    plan->process = config->process;
    plan->root_path = config->root;
    plan->root_readonly = config->root_readonly;
    plan->mounts = config->mounts;
    plan->mount_count = config->mount_count;
    plan->dev_mount = oci_default_dev_mount;
    plan->files = config->files;
    plan->devices = config->devices;
    plan->device_count = config->device_count;
    plan->masked_paths = config->masked_paths;
    plan->readonly_paths = config->readonly_paths;
}

static void plan_rules(const struct policy *policy, struct sentry_plan *plan)
{
    plan->cwd_is_option = policy->workdir;
    plan->denied_paths = strings_of(policy->denied_paths);
    plan->hidden_paths = strings_of(policy->hidden_paths);
    plan->program_list_count = policy->programs.layer_count;
    for (size_t i = 0; i < plan->program_list_count; i++)
        plan->allowed_programs[i] = strings_of(policy->programs.layers[i]);
    plan->max_disk = policy->ceilings.disk;
    plan->max_output = plan->options.lasting ? 0 : policy->ceilings.output;
    plan->logs_audit = policy->audit;
}

static struct sentry_plan draw_up_plan(const struct sandbox_setup *setup)
{
    struct sentry_plan plan = {
        .options = setup->options,
        .filter = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter)),
        .streams = {setup->terminal,
                    {setup->stdio[0], setup->stdio[1], setup->stdio[2]},
                    setup->preserved,
                    setup->preserved_count},
        .mount_fds = setup->mounts,
        .root = setup->root,
        .scratch = setup->scratch,
        .shared_backing = setup->shared_backing,
        .dev_backing = setup->dev_backing,
        .snapshot = setup->snapshot,
        .guarded = setup->guarded,
        .guarded_count = setup->guarded_count,
        .resources = setup->resources,
        .proxy = setup->proxy.plan,
        .broker = setup->broker,
        .network = setup->network,
        .strace = setup->strace,
        .audit = setup->audit,
        .changes = setup->changes,
        .injection_sockets = {setup->injection_sockets[0], setup->injection_sockets[1]},
    };
    memcpy(plan.system_files, setup->system_files, sizeof(plan.system_files));
    plan_sandbox(setup->config, &plan);
    plan_rules(setup->policy, &plan);
    return plan;
}

/* Leaves open across an exec the descriptors in `kept`, and no others. */
static int pass_on_only(struct buffer *kept)
{
    int *fds = (int *)(void *)kept->data;
    size_t count = kept->size / sizeof(*fds);
    int err = kept->failed ? -ENOMEM : fd_close_others(fds, count);
    for (size_t i = 0; !err && i < count; i++)
        err = fds[i] >= 0 && fcntl(fds[i], F_SETFD, 0) ? -errno : 0;
    return err;
}

/* Closes `socket`. Returns the image or -errno. */
static int receive_image(int socket)
{
    int image = -1, result;
    ssize_t size = fd_receive(socket, &result, sizeof(result), &image);
    close(socket);
    if (size != sizeof(result))
        return size < 0 ? (int)size : -EPIPE;
    return result < 0 ? result : image < 0 ? -EMFILE : image;
}

/* Returns only after a failure, with -errno. */
static int execute_sentry(const struct sandbox_setup *setup, int image_socket)
{
    struct sentry_plan plan = draw_up_plan(setup);
    struct buffer kept = BUFFER_INIT(GIB);
    /* With the console as its controlling terminal, the sentry gets SIGWINCH. */
    if (unshare(SPAWN_NAMESPACES) || setsid() < 0 ||
        (setup->terminal >= 0 && ioctl(setup->terminal, TIOCSCTTY, 0)))
        return -errno;
    int plan_fd = sentry_filter_compile(&plan.filter) ?: plan_write(&plan, &kept);
    if (plan_fd < 0)
        return plan_fd;
    buffer_append(&kept, &plan_fd, sizeof(plan_fd));
    buffer_append(&kept, &image_socket, sizeof(image_socket));
    int image = pass_on_only(&kept) ?: receive_image(image_socket);
    if (image < 0)
        return image;
    char channel[12], plan_text[12];
    snprintf(channel, sizeof(channel), "%d", setup->broker);
    snprintf(plan_text, sizeof(plan_text), "%d", plan_fd);
    execveat(image, "", (char *[]){SENTRY_NAME, channel, plan_text, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
    return -errno;
}

static int run_sentry(const struct sandbox_setup *setup, int image_socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sentry_report_failure(setup->broker, -execute_sentry(setup, image_socket), "cannot start the sentry");
    return 1;
}

int spawn_sentry(struct sandbox_setup *setup, pid_t *pid, struct error *error)
{
    setup->injection_sockets[0] = setup->injection_sockets[1] = -1;
    /* Not datagram sockets, which can send to any abstract address of the broker's network namespace. */
    if (!setup->options.notify &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, setup->injection_sockets))
        return error_system(error, errno, "socketpair");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int sending = ends[0], receiving = ends[1];
    *pid = unshare(CLONE_NEWPID) ? -1 : fork_with(0);
    if (*pid < 0)
        return error_system(error, errno, "cannot fork the sentry");
    if (!*pid)
        _exit(run_sentry(setup, receiving));
    fd_close(&setup->broker);
    fd_close(&setup->network);
    /* The child reports a failure to write the image, as it does its own. */
    int image = sentry_image_open(), err = fd_send(sending, &image, sizeof(image), image);
    fd_close(&image);
    return err ? error_system(error, -err, "cannot start the sentry") : 0;
}
