/* Builds configs for the tests of oci/. JSON is written with single quotes for double ones. */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"
#include "tests/check.h"

/* A whole config with these members added: at the top, to "process" or "linux", or as its one mount. */
#define WITH_PROCESS_AND(process, top) \
    "{'root': {'path': 'rootfs'}, 'process': {'args': ['sh'], 'cwd': '/', " process "}, " top "}"
#define WITH(members) WITH_PROCESS_AND("'x': 0", members)
#define WITH_PROCESS(members) WITH_PROCESS_AND(members, "'x': 0")
#define WITH_LINUX(members) WITH("'linux': {" members "}")
#define WITH_MOUNT(members) WITH("'mounts': [{'destination': '/m', " members "}]")

/* The config of the bundle /bundle, which must be accepted. It lasts until the next call. */
const struct oci_config *fixture_accept(const char *text);

/* The message for a config that must be refused, after its "config.json: ". It lasts until the next call. */
const char *fixture_refuse(const char *text);

/* The items, joined with "|". They last until the next call. */
const char *fixture_join(struct oci_strings strings);
