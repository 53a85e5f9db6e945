/* linux.resources, what it comes to under ceilings, and finding and storing a cgroup's folders. */
#include <inttypes.h>

#include "runtime/cgroups/hierarchies.h"
#include "runtime/cgroups/limits.h"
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
    int err = cgroup_limits_tighten(&fixture_accept(config)->resources, &ceilings, creating, &out);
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
