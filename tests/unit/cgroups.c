/* linux.resources, what it comes to under ceilings, and a cgroup's directories and files. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "runtime/cgroups/hierarchies.h"
#include "runtime/cgroups/limits.h"
#include "runtime/cgroups/meters.h"
#include "tests/unit/oci_fixture.h"

#define RESOURCES(members) WITH_LINUX("'resources': {" members "}")

static const char *describe(const struct oci_resources *resources)
{
    static struct buffer text = {.limit = MIB};
    buffer_truncate(&text, 0);
    for (size_t i = 0; i < resources->count; i++) {
        const struct oci_setting *setting = &resources->items[i];
        buffer_printf(&text, "%s%s[%s]=", i ? " " : "", oci_resource_name(setting->resource),
                      setting->subject);
        if (*setting->text)
            buffer_printf(&text, "%s", setting->text);
        else
            buffer_printf(&text, "%" PRId64, setting->amount);
    }
    return buffer_text(&text);
}

static const char *decoded(const char *config)
{
    return describe(&fixture_accept(config)->resources);
}

TEST(zeros_that_engines_write_set_nothing)
{
    CHECK_STR(
        decoded(RESOURCES("'memory': {'limit': 0, 'swappiness': 18446744073709551615, 'kernel': 5,"
                          "'disableOOMKiller': false}, 'cpu': {'shares': 0, 'cpus': ''}, 'pids': null")),
        "");
    CHECK_STR(decoded(RESOURCES("'memory': {'swappiness': 0}, 'pids': {'limit': -1}")),
              "memory.swappiness[]=0 pids.limit[]=-1");
}

TEST(a_limit_of_no_pids_is_a_limit_except_from_podman)
{
    CHECK_STR(decoded(RESOURCES("'pids': {'limit': 0}")), "pids.limit[]=1");
    CHECK_STR(decoded(RESOURCES("'pids': {}")), "");
    CHECK_STR(decoded(RESOURCES("'pids': {'limit': null}")), "");
    CLEANUP(oci_resources_free) struct oci_resources resources = {0};
    CHECK_EQ(oci_resources_set(&resources, &(struct oci_setting){.resource = OCI_PIDS_LIMIT}), 0);
    oci_resources_settle_zero_pids(&resources, "libpod");
    CHECK_STR(describe(&resources), "pids.limit[]=-1");
}

TEST(shares_become_the_weights_that_runc_gives)
{
    const int64_t pairs[][2] = {{1, 1},      {2, 1},      {3, 2},          {102, 17},         {512, 59},
                                {1024, 100}, {2048, 174}, {262144, 10000}, {INT64_MAX, 10000}};
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        CHECK_EQ(cgroup_weight_of_shares(pairs[i][0]), pairs[i][1]);
}

TEST(lists_give_a_setting_for_each_subject)
{
    CHECK_STR(decoded(RESOURCES("'blockIO': {'weightDevice': [{'major': 8, 'minor': 0, 'weight': 20}],"
                                "'throttleWriteIOPSDevice': [{'major': 8, 'minor': 16, 'rate': 3}]},"
                                "'hugepageLimits': [{'pageSize': '2MB', 'limit': 0}]")),
              "blockIO.weightDevice[8:0]=20 blockIO.throttleWriteIOPSDevice[8:16]=3 hugepageLimits[2MB]=0");
}

TEST(a_name_cannot_lead_to_another_file)
{
    CHECK(strstr(fixture_refuse(RESOURCES("'unified': {'../memory.max': '1'}")), "CONTROLLER.FILE"));
    CHECK(strstr(fixture_refuse(RESOURCES("'unified': {'cgroup.procs': '1'}")), "no limit"));
    CHECK(strstr(fixture_refuse(RESOURCES("'hugepageLimits': [{'pageSize': '2MB/..', 'limit': 1}]")),
                 "pageSize"));
    CHECK(strstr(fixture_refuse(RESOURCES("'memory': {'limit': -2}")), "linux.resources.memory.limit"));
}

TEST(unknown_keys_are_noted_at_every_depth)
{
    static const char text[] = "{\"memroy\": {}, \"cpu\": {\"qouta\": 1}, \"memory.limit\": 1, \"blockIO\": "
                               "{\"weightDevice\": [{\"major\": 1, \"minor\": 1, \"wieght\": 10}]}}";
    CLEANUP(json_free) struct json_document document;
    CLEANUP(oci_resources_free) struct oci_resources resources = {0};
    AUTO_BUFFER struct buffer unknown = BUFFER_INIT(KIB);
    struct error error;
    CHECK_EQ(json_parse(&document, text, strlen(text), &error), 0);
    oci_decode_resources(json_root(&document), &resources, &unknown);
    CHECK_STR(buffer_text(&unknown), " memroy cpu.qouta memory.limit blockIO.weightDevice[].wieght");
    CHECK_EQ(resources.count, 0);
}

static const char *tightened(const char *config, struct policy_ceilings ceilings, bool creating)
{
    CLEANUP(oci_resources_free) struct oci_resources out;
    int err = cgroup_limits_tighten(&fixture_accept(config)->resources, &ceilings,
                                    creating ? NULL : &(struct resource_limits){0}, &out);
    return err ? "refused" : describe(&out);
}

TEST(ceilings_bound_every_way_of_setting_a_limit)
{
    const struct policy_ceilings ceilings = {.memory = 4096, .pids = 9, .millicpus = 1500};
    CHECK_STR(tightened(RESOURCES("'memory': {'disableOOMKiller': true}"), ceilings, true),
              "memory.limit[]=4096 memory.swap[]=4096 pids.limit[]=9 cpu.period[]=100000 cpu.quota[]=150000");
    CHECK_STR(tightened(RESOURCES("'pids': {'limit': 3}"), ceilings, false), "pids.limit[]=3");
    CHECK_STR(tightened(RESOURCES("'memory': {'swap': -1}"), ceilings, false), "memory.swap[]=4096");
    CHECK_STR(tightened(RESOURCES("'unified': {'cpu.max': 'max 2000', 'memory.max': '2k', 'pids.max': 'max',"
                                  "'memory.swap.max': 'max', 'memory.high': '1G'}"),
                        ceilings, false),
              "cpu.period[]=2000 cpu.quota[]=3000 memory.limit[]=2048 pids.limit[]=9 unified[memory.high]=1G "
              "memory.swap[]=4096");
    CHECK_STR(tightened(RESOURCES("'unified': {'memory.max': '1P'}"), ceilings, false), "refused");
    CHECK_STR(tightened(RESOURCES(""), (struct policy_ceilings){.millicpus = 1}, true),
              "cpu.period[]=1000000 cpu.quota[]=1000");
}

TEST(hierarchies_are_found_on_a_mixed_host_and_below_a_mounted_subtree)
{
    CLEANUP(cgroup_hierarchies_free)
    struct cgroup_hierarchies found = {.mounts = BUFFER_INIT(MIB), .memberships = BUFFER_INIT(MIB)};
    buffer_printf(&found.mounts,
                  "1 0 0:1 / /sys/fs/cgroup/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n"
                  "2 0 0:2 /outer /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                  "3 0 0:3 /outer /sys/fs/cgroup/blkio rw - cgroup cgroup rw,blkio\n"
                  "4 0 0:4 / /elsewhere rw - cgroup cgroup rw,devices\n"
                  "5 0 0:5 / /sys/fs/cgroup/unified rw - cgroup2 none rw\n");
    buffer_printf(&found.memberships, "3:blkio:/outermost\n2:memory:/outer/a:b\n1:cpu,cpuacct:/\n0::/x\n");
    cgroup_hierarchies_parse(&found);
    CHECK(found.of[CGROUP_CPU].mount_point == found.of[CGROUP_CPUACCT].mount_point);
    CHECK_STR(found.of[CGROUP_CPU].own, "");
    CHECK_STR(found.of[CGROUP_MEMORY].own, "/a:b");
    CHECK(!found.of[CGROUP_IO].own && !found.of[CGROUP_DEVICES].mount_point);
    CHECK_STR(found.of[CGROUP_CPUSET].mount_point, "/sys/fs/cgroup/unified");
    CHECK_STR(found.of[CGROUP_CPUSET].own, "/x");
}

TEST(a_mounted_subtree_may_have_any_name_and_a_cpuset_without_prefixes_is_left_out)
{
    CLEANUP(cgroup_hierarchies_free)
    struct cgroup_hierarchies found = {.mounts = BUFFER_INIT(MIB), .memberships = BUFFER_INIT(MIB)};
    buffer_printf(&found.mounts,
                  "1 0 0:1 /a\\134x2db\\040c /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                  "2 0 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cpuset rw,cpuset,noprefix\n");
    buffer_printf(&found.memberships, "2:cpuset:/\n1:memory:/a\\x2db c/..d\n");
    cgroup_hierarchies_parse(&found);
    CHECK_STR(found.of[CGROUP_MEMORY].own ?: "", "/..d");
    CHECK(!found.of[CGROUP_CPUSET].mount_point);
}

TEST(the_stored_form_comes_back_and_names_nothing_but_cgroups)
{
    static const char stored[] = "version=1\nceilings=1 2 3\nuser-unit=a.scope\nmemory=/sys/fs/cgroup/a b";
    static const char *const damaged[] = {
        "version=2",
        "version=1\nmemory=/etc",
        "version=1\nmemory=/sys/fs/cgroup/../../etc",
        "version=1\nceilings=1 x",
        "version=1\npids=/sys/fs/cgroup/a\npids=/sys/fs/cgroup/b",
    };
    CLEANUP(cgroups_free) struct cgroups cgroups;
    AUTO_BUFFER struct buffer again = BUFFER_INIT(KIB);
    struct error error;
    for (size_t i = 0; i < ARRAY_SIZE(damaged); i++)
        CHECK_EQ(cgroups_load(&cgroups, damaged[i], &error), -EINVAL);
    CHECK_EQ(cgroups_load(&cgroups, stored, &error), 0);
    cgroups_save(&cgroups, &again);
    CHECK_STR(buffer_text(&again), stored);
}

/* From here on, the working directory stands in for a cgroup. */
static void make_file(const char *name, const char *text)
{
    AUTO_CLOSE int fd = (int)CHECK_OK(creat(name, 0644));
    CHECK_EQ(fd_write_all(fd, text, strlen(text)), 0);
}

static const char *contents(const char *name)
{
    static char text[64];
    CHECK(fd_read_text(AT_FDCWD, name, text, sizeof(text)) >= 0);
    return text;
}

static int set_limits(const struct cgroups *cgroups, const char *config)
{
    return cgroup_limits_set(cgroups, &fixture_accept(config)->resources, &(struct error){0});
}

TEST(a_unified_value_is_written_a_line_at_a_time)
{
    const struct cgroups cgroups = {.directories[CGROUP_UNIFIED] = "."};
    make_file("io.max", "");
    make_file("cpuset.cpus", "");
    CHECK_EQ(set_limits(&cgroups,
                        RESOURCES("'unified': {'io.max': '8:0 rbps=5\\n8:1 rbps=6\\n', 'cpuset.cpus': ''}")),
             0);
    /* Each write starts at the file's beginning. */
    CHECK_STR(contents("io.max"), "8:1 rbps=6\n");
    CHECK_STR(contents("cpuset.cpus"), "\n");
}

TEST(version_1_lifts_a_throttle_with_zero)
{
    const struct cgroups cgroups = {.directories[CGROUP_IO] = "."};
    make_file("blkio.throttle.read_bps_device", "");
    CHECK_EQ(set_limits(&cgroups, RESOURCES("'blockIO': {'throttleReadBpsDevice': "
                                            "[{'major': 8, 'minor': 0, 'rate': 18446744073709551615}]}")),
             0);
    CHECK_STR(contents("blkio.throttle.read_bps_device"), "8:0 0");
}

TEST(a_quota_is_left_to_the_broker_if_the_kernel_has_no_bandwidth_control)
{
    const struct cgroups cgroups = {.directories[CGROUP_CPU] = "."};
    CLEANUP(cgroup_meters_close) struct cgroup_meters meters;
    CHECK_EQ(cgroup_meters_open(&meters, &cgroups, &(struct error){0}), 0);
    CHECK(!meters.limits_cpu);
    CHECK_EQ(set_limits(&cgroups, RESOURCES("'cpu': {'quota': 5000, 'period': 10000}")), 0);
}

TEST(a_kill_in_version_2_is_for_the_cgroups_own_limit_only_if_it_counts_an_oom)
{
    const struct cgroups cgroups = {.directories = {[CGROUP_MEMORY] = ".", [CGROUP_UNIFIED] = "."}};
    CLEANUP(cgroup_meters_close) struct cgroup_meters meters;
    make_file("memory.events", "max 0\noom 0\noom_kill 0\n");
    CHECK_EQ(cgroup_meters_open(&meters, &cgroups, &(struct error){0}), 0);
    make_file("memory.events", "max 9\noom 0\noom_kill 1\n");
    CHECK(cgroup_meters_ran_out(&meters) && !cgroup_meters_reached_limit(&meters, GIB));
    make_file("memory.events", "max 9\noom 1\noom_kill 2\n");
    CHECK(cgroup_meters_ran_out(&meters) && cgroup_meters_reached_limit(&meters, GIB));
}

TEST(each_process_is_listed_once)
{
    const struct cgroups cgroups = {.directories[CGROUP_PIDS] = "."};
    AUTO_BUFFER struct buffer pids = BUFFER_INIT(KIB);
    const pid_t expected[] = {3, 7};
    make_file("cgroup.procs", "7\n0\n3\n7\n");
    CHECK_EQ(cgroups_list_pids(&cgroups, &pids, &(struct error){0}), 0);
    CHECK(pids.size == sizeof(expected) && !memcmp(pids.data, expected, sizeof(expected)));
}
