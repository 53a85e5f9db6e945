#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "policy/quantity.h"
#include "runtime/cli/network.h"

#define MAX_FLAGS (OCI_RESOURCE_COUNT + 16)

static const char help[] =
    "Usage: csbx [FLAG...] update [OPTION...] ID\n"
    "\n"
    "Changes a container's limits, within the ceilings of its policy. What is not named stays as it is, and\n"
    "-1 lifts a limit.\n"
    "\n"
    "  -r, --resources FILE       JSON in the form of linux.resources, or - for standard input; the other\n"
    "                             options are then ignored\n"
    "  --memory SIZE              the limit on memory\n"
    "  --memory-swap SIZE         the limit on memory and swap together\n"
    "  --memory-reservation SIZE  what the host takes back last\n"
    "  --cpu-quota MICROSECONDS   processor time in each period\n"
    "  --cpu-period MICROSECONDS  the length of that period\n"
    "  --cpu-burst MICROSECONDS   unused time that may be saved up\n"
    "  --cpu-share NUMBER         the weight against other containers\n"
    "  --cpu-idle 0|1             whether it runs only when nothing else does\n"
    "  --cpu-rt-runtime MICROSECONDS, --cpu-rt-period MICROSECONDS  the same for real-time threads\n"
    "  --cpuset-cpus LIST         the processors to use\n"
    "  --cpuset-mems LIST         the memory nodes to use\n"
    "  --pids-limit NUMBER        the limit on processes and threads\n"
    "  --blkio-weight NUMBER      the weight for block devices, from 10 to 1000\n"
    "\n"
    "These change a sandbox's network, all at once or not at all, and can be repeated. Connections that "
    "lose\n"
    "their rule or their port are reset. csbx network prints what is in force.\n"
    "\n"
    "  --allow-net RULE           add a rule, as csbx up takes it\n"
    "  --revoke-net RULE          remove a rule\n"
    "  --no-net                   remove all rules, but for those that this command adds\n"
    "  --publish [ADDRESS:]HOSTPORT:PORT  lead a port of the host to the sandbox's; HOSTPORT 0 takes a free "
    "one\n"
    "  --unpublish [ADDRESS:]HOSTPORT     close that port\n"
    "\n"
    "  --secret NAME[,file=PATH]  give a secret a new value, from your variable NAME or from that file\n";

static const char *const flag_names[OCI_RESOURCE_COUNT] = {
    [OCI_MEMORY_LIMIT] = "memory",
    [OCI_MEMORY_SWAP] = "memory-swap",
    [OCI_MEMORY_RESERVATION] = "memory-reservation",
    [OCI_CPU_SHARES] = "cpu-share",
    [OCI_CPU_PERIOD] = "cpu-period",
    [OCI_CPU_QUOTA] = "cpu-quota",
    [OCI_CPU_BURST] = "cpu-burst",
    [OCI_CPU_IDLE] = "cpu-idle",
    [OCI_CPU_REALTIME_PERIOD] = "cpu-rt-period",
    [OCI_CPU_REALTIME_RUNTIME] = "cpu-rt-runtime",
    [OCI_CPUSET_CPUS] = "cpuset-cpus",
    [OCI_CPUSET_MEMS] = "cpuset-mems",
    [OCI_PIDS_LIMIT] = "pids-limit",
    [OCI_IO_WEIGHT] = "blkio-weight",
};

static int read_flag(enum oci_resource resource, const char *text, struct oci_resources *resources,
                     struct error *error)
{
    struct oci_setting setting = {.resource = resource};
    bool is_size = resource <= OCI_MEMORY_RESERVATION;
    bool may_lift = is_size || resource == OCI_CPU_QUOTA || resource == OCI_CPU_REALTIME_RUNTIME ||
                    resource == OCI_PIDS_LIMIT;
    uint64_t amount = 0;
    if (resource == OCI_CPUSET_CPUS || resource == OCI_CPUSET_MEMS) {
        if (snprintf(setting.text, sizeof(setting.text), "%s", text) >= (int)sizeof(setting.text))
            return error_set(error, EINVAL, "the list is too long");
    } else if (may_lift && !strcmp(text, "-1")) {
        amount = (uint64_t)OCI_UNLIMITED;
    } else if (quantity_parse(is_size ? QUANTITY_SIZE : QUANTITY_COUNT, text, &amount, error)) {
        return -error->code;
    }
    setting.amount = (int64_t)amount;
    /* As in the document, a zero mostly stands for no change. */
    if (!amount && !*setting.text && resource != OCI_CPU_BURST && resource != OCI_CPU_IDLE &&
        resource != OCI_PIDS_LIMIT)
        return 0;
    int err = oci_resources_set(resources, &setting);
    return err ? error_system(error, -err, "cannot keep it") : 0;
}

static int read_document(const char *path, struct oci_resources *resources, struct error *error)
{
    bool is_input = !strcmp(path, "-");
    const char *name = is_input ? "standard input" : path;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES), unknown = BUFFER_INIT(KIB);
    AUTO_CLOSE int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int err = fd < 0 ? -errno : buffer_read_fd(&text, fd);
    if (err)
        return error_system(error, -err, "--resources: %s", name);
    CLEANUP(json_free) struct json_document document;
    if (!json_parse(&document, buffer_text(&text), text.size, error))
        oci_decode_resources(json_require(json_root(&document)), resources, &unknown);
    if (json_result(&document))
        return error_prefix(error, "--resources: %s", name);
    oci_resources_warn("--resources", &unknown);
    return 0;
}

/* An engine is held to its ceilings without a word, but a person who asks for more should learn of them. */
static int check_ceilings(const struct container *container, const struct oci_resources *resources,
                          struct error *error)
{
    const struct policy_ceilings *ceilings = &container->cgroups.ceilings;
    const struct {
        enum oci_resource resource;
        enum quantity_kind kind;
        uint64_t ceiling;
    } limits[] = {{OCI_MEMORY_LIMIT, QUANTITY_SIZE, ceilings->memory},
                  {OCI_PIDS_LIMIT, QUANTITY_COUNT, ceilings->pids}};
    for (size_t i = 0; *container->record.durable && i < ARRAY_SIZE(limits); i++)
        if (limits[i].ceiling &&
            (uint64_t)oci_resources_amount(resources, limits[i].resource) > limits[i].ceiling)
            return error_set(error, EPERM, "--%s: csbx up has set a ceiling of %s, which no update can pass",
                             flag_names[limits[i].resource],
                             quantity_format(limits[i].kind, limits[i].ceiling).text);
    return 0;
}

static int update(struct container *container, const struct oci_resources *resources, struct error *error)
{
    if (container_status(container) == CONTAINER_STOPPED)
        return error_set(error, ESRCH, "container not running");
    struct control_request request = {.type = CONTROL_UPDATE};
    struct resource_limits present = {.cpu_quota = container->record.cpu_quota,
                                      .cpu_period = container->record.cpu_period};
    int err = cgroups_update(&container->cgroups, resources, &present, &request.resources, error);
    /* The part that was changed before a failure is in force. */
    struct error later;
    err = container_tell(container, &request, err ? &later : error) ?: err;
    if (container_note_cpu_limit(container, &request.resources))
        err = container_save(container, err ? &later : error) ?: err;
    return err ? -error->code : 0;
}

int cli_update(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *file = NULL, *obsolete = NULL, *given[OCI_RESOURCE_COUNT] = {0};
    CLEANUP(network_flags_free) struct network_flags network = NETWORK_FLAGS_INIT;
    AUTO_BUFFER struct buffer secrets = BUFFER_INIT(MIB);
    struct cli_flag flags[MAX_FLAGS] = {
        {"secret", .list = &secrets},
        {"resources", 'r', .value = &file},
        {"allow-net", .list = &network.allow},
        {"revoke-net", .list = &network.revoke},
        {"no-net", .given = &network.revoke_all},
        {"publish", .list = &network.publish},
        {"unpublish", .list = &network.unpublish},
        {"kernel-memory", .value = &obsolete},
        {"kernel-memory-tcp", .value = &obsolete},
    };
    int count = 0;
    while (flags[count].name)
        count++;
    for (int resource = 0; resource < OCI_RESOURCE_COUNT; resource++)
        if (flag_names[resource])
            flags[count++] = (struct cli_flag){flag_names[resource], .value = &given[resource]};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);

    if (obsolete)
        log_warning("--kernel-memory and --kernel-memory-tcp are obsolete, and are ignored");
    CLEANUP(oci_resources_free) struct oci_resources resources = {0};
    if (file && read_document(file, &resources, error))
        return -error->code;
    for (int resource = 0; !file && resource < OCI_RESOURCE_COUNT; resource++)
        if (given[resource] && read_flag(resource, given[resource], &resources, error))
            return error_prefix(error, "invalid value for --%s", flag_names[resource]);
    if (secrets.size)
        err = network_rotate_secrets(&secrets, options->state_root, argv[optind], error);
    if (!err && network_flags_are_given(&network))
        err = network_flags_apply(&network, options->state_root, argv[optind], error);
    if (err || (!resources.count && (secrets.size || network_flags_are_given(&network))))
        return err;
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    err = container_load(&container, options->state_root, argv[optind], CONTAINER_LOCKED, error);
    if (err)
        return err;
    oci_resources_settle_zero_pids(&resources,
                                   oci_pairs_find(&container.config->annotations, OCI_MANAGER_ANNOTATION));
    return check_ceilings(&container, &resources, error) ?: update(&container, &resources, error);
}
