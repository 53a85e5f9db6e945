/* What the fields of config.json decode to, and what is said of wrong ones. */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "tests/unit/oci_fixture.h"

#define TMPFS(options) WITH_MOUNT("'type': 'tmpfs', 'options': [" options "]")
#define SECCOMP(members) WITH_LINUX("'seccomp': {'defaultAction': 'SCMP_ACT_ALLOW', " members "}")
#define RLIMIT(members) WITH_PROCESS("'rlimits': [{'type': 'RLIMIT_CORE', " members "}]")

static const struct oci_config *accept_template(bool rootless)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    CHECK_EQ(oci_config_template(&text, rootless), 0);
    return fixture_accept(text.data);
}

TEST(the_template_is_a_read_only_shell_that_asks_for_nothing_undecoded)
{
    const struct oci_config *config = accept_template(false);
    CHECK_STR(fixture_join(config->process.args), "sh");
    CHECK_STR(config->hostname, "csbx");
    CHECK(config->root_readonly && config->process.terminal && config->process.no_new_privileges);
    CHECK(config->namespaces[OCI_NAMESPACE_NETWORK].given && !config->namespaces[OCI_NAMESPACE_USER].given);
    CHECK_EQ(config->mount_count, 7);
    CHECK_STR(oci_mount_type_name(config->mounts[6].type), "cgroup");
    CHECK_STR(fixture_join(config->undecoded), "");

    const struct oci_mount *devpts = &config->mounts[2];
    CHECK(devpts->gid_given && devpts->gid == 5 && devpts->mode == 0620 && devpts->ptmx_mode == 0666);
}

TEST(the_rootless_template_maps_the_caller_to_root)
{
    const struct oci_config *config = accept_template(true);
    CHECK(config->namespaces[OCI_NAMESPACE_USER].given && !config->mounts[2].gid_given);
    CHECK_EQ(config->uid_mappings.count, 1);
    CHECK_EQ(config->uid_mappings.items[0].host_id, geteuid());
    CHECK_EQ(config->gid_mappings.items[0].host_id, getegid());
}

TEST(process_fields_are_decoded)
{
    const struct oci_process *process =
        &fixture_accept(
             WITH_PROCESS("'env': ['A=', 'B=\\u00e9=\\n'], 'consoleSize': {'height': 24, 'width': 80},"
                          "'user': {'uid': 4294967294, 'gid': 7, 'umask': 0, 'additionalGids': [3, 9]}"))
             ->process;
    CHECK_STR(fixture_join(process->env), "A=|B=é=\n");
    CHECK(process->console_height == 24 && process->console_width == 80);
    CHECK(process->uid == 4294967294 && process->gid == 7 && process->umask == 0);
    CHECK(process->group_count == 2 && process->groups[0] == 3 && process->groups[1] == 9);
    CHECK_EQ(fixture_accept(WITH_PROCESS("'user': {}"))->process.umask, 022);
}

TEST(limits_keep_all_64_bits)
{
    const struct oci_rlimit *limits =
        fixture_accept(RLIMIT("'soft': 9007199254740993, 'hard': 18446744073709551615"))->process.rlimits;
    CHECK(limits[RLIMIT_CORE].given && !limits[RLIMIT_CPU].given);
    CHECK_EQ(limits[RLIMIT_CORE].soft, 9007199254740993);
    CHECK_EQ(limits[RLIMIT_CORE].hard, UINT64_MAX);
}

TEST(unknown_capabilities_get_one_warning)
{
    log_configure((int)CHECK_OK(creat("log", 0644)), false);
    struct oci_capabilities sets =
        fixture_accept(WITH_PROCESS("'capabilities': {'bounding': ['CAP_CHOWN', 'CAP_NEW', 'CAP_BPF', '5'],"
                                    "'ambient': ['CAP_KILL2', 'CAP_NEW', 'CAP_SETUID']}"))
            ->process.capabilities;
    CHECK_EQ(sets.bounding, 1ULL << CAP_CHOWN | 1ULL << CAP_BPF);
    CHECK_EQ(sets.ambient, 1ULL << CAP_SETUID);
    CHECK_EQ(sets.effective | sets.permitted | sets.inheritable, 0);

    char line[200];
    CHECK(fd_read_text(AT_FDCWD, "log", line, sizeof(line)) > 0);
    CHECK_STR(line, "csbx: warning: config.json: process.capabilities: ignoring unknown capabilities: "
                    "\"CAP_NEW\" \"5\" \"CAP_KILL2\"\n");
}

TEST(a_bind_is_known_by_its_type_or_an_option)
{
    const struct oci_mount *mount = fixture_accept(WITH_MOUNT("'type': 'bind', 'source': 'data'"))->mounts;
    CHECK(mount->type == OCI_MOUNT_BIND && !mount->flags);
    CHECK_STR(mount->source, "/bundle/data");

    mount = fixture_accept(WITH_MOUNT("'type': 'none', 'source': '/a', 'options': ['rro', 'rbind']"))->mounts;
    CHECK(mount->type == OCI_MOUNT_BIND && mount->flags == (MS_REC | MS_RDONLY));
    CHECK_STR(mount->source, "/a");
    CHECK_EQ(fixture_accept(WITH_MOUNT("'source': '/a', 'options': ['bind']"))->mounts->type, OCI_MOUNT_BIND);
}

TEST(a_relative_destination_starts_at_the_root)
{
    CHECK_STR(fixture_accept(WITH("'mounts': [{'destination': 'a/b', 'type': 'proc'}]"))->mounts->destination,
              "/a/b");
}

TEST(the_later_of_two_opposite_options_wins)
{
    CHECK_EQ(fixture_accept(TMPFS("'ro', 'exec', 'noatime', 'rw', 'noexec', 'strictatime'"))->mounts->flags,
             MS_NOEXEC | MS_STRICTATIME);
}

TEST(tmpfs_options_are_decoded)
{
    const struct oci_mount *mount = fixture_accept(TMPFS(""))->mounts;
    CHECK(mount->mode == 01777 && !mount->size && !mount->inodes);
    CHECK_STR(mount->source, "tmpfs");
    mount = fixture_accept(TMPFS("'mode=750,uid=3', 'gid=4', 'size=5000', 'nr_inodes=2k'"))->mounts;
    CHECK(mount->mode == 0750 && mount->uid == 3 && mount->gid == 4);
    CHECK(mount->size == 5000 && mount->inodes == 2048);
    CHECK_EQ(fixture_accept(TMPFS("'size=3m'"))->mounts->size, 3 * MIB);
    CHECK_EQ(fixture_accept(TMPFS("'size=8G'"))->mounts->size, 8 * GIB);

    struct sysinfo host;
    CHECK_OK(sysinfo(&host));
    uint64_t half = host.totalram * host.mem_unit / 2;
    CHECK(half - fixture_accept(TMPFS("'size=50%'"))->mounts->size < PAGE_BYTES);
}

TEST(a_namespace_is_new_or_has_a_path)
{
    const struct oci_namespace *namespaces =
        fixture_accept(
            WITH_LINUX("'namespaces': [{'type': 'network', 'path': '/run/n'}, {'type': 'ipc', 'path': ''}]"))
            ->namespaces;
    CHECK_STR(namespaces[OCI_NAMESPACE_NETWORK].path, "/run/n");
    CHECK(namespaces[OCI_NAMESPACE_IPC].given && !namespaces[OCI_NAMESPACE_IPC].path);
    CHECK_STR(oci_namespace_name(OCI_NAMESPACE_NETWORK), "network");
}

TEST(what_engines_add_is_accepted_without_a_word)
{
    const struct oci_config *config = fixture_accept(WITH_PROCESS_AND(
        "'apparmorProfile': 'docker-default', 'selinuxLabel': 'system_u:system_r:container_t:s0:c1,c2', "
        "'oomScoreAdj': -500",
        "'annotations': {'io.container.manager': 'libpod'}, 'hooks': {'poststop': [{'path': '/h'}]},"
        "'mounts': [{'destination': '/run', 'type': 'tmpfs', 'options': ['rw', 'rprivate', 'tmpcopyup']},"
        "  {'destination': '/tmp', 'type': 'tmpfs', 'options': ['tmpcopyup']},"
        "  {'destination': '/dev/shm', 'type': 'bind', 'source': '/s', 'options': ['bind', 'mode=1777']},"
        "  {'destination': '/sys/fs/cgroup', 'type': 'cgroup2', 'options': ['nsdelegate']}],"
        "'linux': {'resources': {'pids': {'limit': 2048}}, 'sysctl': {'net.ipv4.ip_forward': '0'},"
        "  'seccomp': {'defaultAction': 'SCMP_ACT_ERRNO'}, 'cgroupsPath': '/default/c'}"));
    CHECK_STR(fixture_join(config->undecoded), "");
}

TEST(sections_that_ask_for_nothing_are_not_undecoded)
{
    const struct oci_config *config =
        fixture_accept(WITH("'hooks': {'prestart': []}, 'linux': {'netDevices': {}, 'seccomp': {}}"));
    CHECK_STR(fixture_join(config->undecoded), "");
    CHECK(!config->seccomp.given);
}

TEST(hooks_and_annotations_are_decoded)
{
    const struct oci_config *config = fixture_accept(
        WITH("'ociVersion': '1.1.0', 'annotations': {'a': 'b', 'c': ''}, 'hooks': {'startContainer': ["
             "{'path': '/h'}, {'path': '/i', 'args': ['i', '-v'], 'env': ['A=1'], 'timeout': 3}]}"));
    const struct oci_hooks *hooks = &config->hooks[OCI_HOOK_START_CONTAINER];
    CHECK(hooks->count == 2 && !config->hooks[OCI_HOOK_PRESTART].count);
    CHECK(!hooks->items[0].timeout && !hooks->items[0].args.count && hooks->items[1].timeout == 3);
    CHECK_STR(fixture_join(hooks->items[1].args), "i|-v");
    CHECK_STR(fixture_join(hooks->items[1].env), "A=1");
    CHECK_STR(config->version, "1.1.0");
    CHECK_STR(oci_pairs_find(&config->annotations, "a"), "b");
    CHECK(!oci_pairs_find(&config->annotations, "b"));
}

TEST(devices_and_the_roots_propagation_are_decoded)
{
    const struct oci_config *config = fixture_accept(
        WITH_LINUX("'rootfsPropagation': 'rslave', 'devices': [{'path': '/dev/p', 'type': 'p'},"
                   "{'path': '/dev/u', 'type': 'u', 'major': 1, 'minor': 3, 'fileMode': 8576, 'gid': 4}]"));
    CHECK_EQ(config->root_propagation, MS_SLAVE | MS_REC);
    CHECK_EQ(config->devices[0].mode, S_IFIFO | 0666);
    CHECK_EQ(config->devices[1].mode, S_IFCHR | 0600);
    CHECK(config->devices[1].number == makedev(1, 3) && config->devices[1].gid == 4);
}

TEST(a_process_is_decoded_by_itself)
{
    static const char good[] = "{\"args\": [\"id\"], \"cwd\": \"/\", \"apparmorProfile\": \"mine\"}",
                      bad[] = "{}";
    struct oci_config *config;
    struct error error;
    CHECK_EQ(oci_process_parse(good, strlen(good), "exec.json", &config, &error), 0);
    CHECK_STR(fixture_join(config->process.args), "id");
    CHECK_STR(fixture_join(config->undecoded), "process.apparmorProfile");
    oci_config_free(config);
    CHECK_EQ(oci_process_parse(bad, strlen(bad), "exec.json", &config, &error), -EINVAL);
    CHECK_STR(error.text, "exec.json: args: a value is required");
}

static const struct {
    const char *text, *message; /* how the message starts */
} refusals[] = {
    {"{'process': {'cwd': '/'}}", "process.args: a value is required"},
    {"{'process': {'args': []}}", "process.args: the list is empty"},
    {"{'process': {'args': 'sh'}}", "process.args: expected an array, found a string"},
    {"{'process': {'args': ['a', null]}}", "process.args[1]: a value is required"},
    {"{'process': {'args': ['a'], 'cwd': 'b'}}", "process.cwd: expected an absolute path, found \"b\""},
    {"{'process': {'args': ['a'], 'cwd': '/'}}", "root: a value is required"},
    {"{'process': {'args': ['a'], 'cwd': '/'}, 'root': {'path': ''}}", "root.path: the path is empty"},
    {WITH("'ociVersion': 1.0"), "ociVersion: expected a string, found a number"},
    {WITH("'hooks': []"), "hooks: expected an object, found an array"},
    {WITH("'hooks': {'poststop': [{'path': 'h'}]}"), "hooks.poststop[0].path: expected an absolute path"},
    {WITH("'hooks': {'prestart': [{'path': '/h', 'timeout': 0}]}"),
     "hooks.prestart[0].timeout: expected a whole number from 1"},
    {WITH("'annotations': {'a': 1}"), "annotations.a: expected a string, found a number"},
    {WITH_PROCESS("'oomScoreAdj': -1001"), "process.oomScoreAdj: expected a whole number from -1000 to 1000"},
    {WITH_PROCESS("'scheduler': {'policy': 'FAST'}"), "process.scheduler.policy: unknown policy"},
    {WITH_PROCESS("'ioPriority': {}"), "process.ioPriority.class: a value is required"},
    {WITH_LINUX("'devices': [{'path': '/d', 'type': 'c'}]"), "linux.devices[0].major: a value is required"},
    {WITH_LINUX("'timeOffsets': {'boottime': {}}"), "linux.timeOffsets: this needs a new time namespace"},
    {WITH_LINUX("'personality': {'domain': 'BSD'}"), "linux.personality.domain: unknown domain"},
    {SECCOMP("'flags': ['TSYNC']"), "linux.seccomp.flags[0]: unknown flag"},
    {SECCOMP("'architectures': ['amd64']"), "linux.seccomp.architectures[0]: expected a name such as"},
    {SECCOMP("'syscalls': [{'name': 'read'}]"), "linux.seccomp.syscalls[0].names: a value is required"},
    {SECCOMP("'syscalls': [{'names': [], 'action': 'DENY'}]"),
     "linux.seccomp.syscalls[0].action: unknown action"},
    {SECCOMP("'syscalls': [{'names': [], 'action': 'SCMP_ACT_LOG', 'args': [{'index': 6}]}]"),
     "linux.seccomp.syscalls[0].args[0].index: expected a whole number from 0 to 5"},
    {WITH_PROCESS("'terminal': 'false'"), "process.terminal: expected a boolean, found a string"},
    {WITH_PROCESS("'env': ['A']"), "process.env[0]: expected NAME=value, found \"A\""},
    {WITH_PROCESS("'user': 0"), "process.user: expected an object, found a number"},
    {WITH_PROCESS("'user': {'uid': -1}"),
     "process.user.uid: expected a whole number from 0 to 4294967294, found -1"},
    {WITH_PROCESS("'user': {'uid': 4294967295}"), "process.user.uid: expected a whole number"},
    {WITH_PROCESS("'user': {'gid': 1.5}"), "process.user.gid: expected a whole number"},
    {WITH_PROCESS("'user': {'gid': 1e3}"), "process.user.gid: expected a whole number"},
    {WITH_PROCESS("'rlimits': [{'type': 'NOFILE'}]"), "process.rlimits[0].type: unknown limit \"NOFILE\""},
    {RLIMIT("'soft': 0"), "process.rlimits[0].hard: a value is required"},
    {RLIMIT("'soft': 0, 'hard': 18446744073709551616"), "process.rlimits[0].hard: expected a whole number"},
    {RLIMIT("'soft': 2, 'hard': 1"), "process.rlimits[0].soft: 2 is above the hard limit of 1"},
    {RLIMIT("'soft': 0, 'hard': 0}, {'type': 'RLIMIT_CORE'"),
     "process.rlimits[1].type: RLIMIT_CORE is given twice"},
    {WITH_MOUNT("'type': 'proc'}, {'destination': 3"),
     "mounts[1].destination: expected a string, found a number"},
    {WITH_MOUNT("'type': 'nfs'"), "mounts[0].type: unknown mount type \"nfs\" (known: bind, tmpfs, proc,"},
    {WITH_MOUNT("'type': 'bind'"), "mounts[0].source: a value is required"},
    {WITH_MOUNT("'source': '/', 'options': ['bind', 'readonly']"),
     "mounts[0].options[1]: unknown option \"readonly\" for a bind mount"},
    {TMPFS("'ptmxmode=0'"), "mounts[0].options[0]: unknown option"},
    {TMPFS("'size=1.5g'"), "mounts[0].options[0]: expected a size"},
    {TMPFS("'size=-1'"), "mounts[0].options[0]: expected a size"},
    {TMPFS("'size=16e'"), "mounts[0].options[0]: expected a size"},
    {TMPFS("'mode=789'"), "mounts[0].options[0]: expected an octal mode, found \"mode=789\""},
    {WITH_LINUX("'namespaces': [{'type': 'net'}]"), "linux.namespaces[0].type: unknown namespace \"net\""},
    {WITH_LINUX("'namespaces': [{'type': 'pid'}, {'type': 'pid'}]"),
     "linux.namespaces[1].type: the pid namespace is given twice"},
    {WITH_LINUX("'maskedPaths': ['a']"), "linux.maskedPaths[0]: expected an absolute path"},
    {WITH_LINUX("'uidMappings': [{'containerID': 0, 'hostID': 4294967290, 'size': 6}]"),
     "linux.uidMappings[0].size: expected a whole number from 0 to 5"},
};

TEST(a_wrong_field_is_refused_by_its_path)
{
    for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
        const char *message = fixture_refuse(refusals[i].text);
        if (strncmp(message, refusals[i].message, strlen(refusals[i].message)) != 0)
            CHECK_STR(message, refusals[i].message);
    }
}

TEST(names_and_paths_have_the_kernels_limits)
{
    char text[5000];
    snprintf(text, sizeof(text), WITH("'hostname': '%064d'"), 0);
    CHECK_EQ(strlen(fixture_accept(text)->hostname), 64);
    snprintf(text, sizeof(text), WITH("'hostname': '%065d'"), 0);
    CHECK_STR(fixture_refuse(text), "hostname: the name is longer than 64 bytes");
    snprintf(text, sizeof(text), WITH_LINUX("'maskedPaths': ['/%04095d']"), 0);
    CHECK_STR(fixture_refuse(text), "linux.maskedPaths[0]: the path is longer than 4095 bytes");
}
