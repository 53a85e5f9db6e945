/* Running a config's hooks. */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"
#include "oci/json_writer.h"
#include "runtime/container/state_record.h"

/* The container as the runtime specification describes it. */
struct hook_state {
    const struct oci_config *config;
    const char *id;
    enum container_status status;
    pid_t pid;
};

/* Writes the members of the specification's state document into an open object. */
void hooks_write_state(struct json_writer *writer, const struct hook_state *state);

/*
 * Runs the hooks of a stage in order, on the host and in the caller's namespaces, with the state on standard
 * input. For poststart and poststop a failure is a warning, and the rest still run. Returns 0 or -errno.
 */
int hooks_run(const struct hook_state *state, enum oci_hook_stage stage, struct error *error);

/*
 * The same for startContainer. Those programs come from the container's root, so they run inside the sandbox,
 * through this connection to its broker, with the rights of the config's process.
 */
int hooks_run_inside(const struct hook_state *state, int connection, struct error *error);
