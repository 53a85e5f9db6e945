/*
 * The command's share in --publish. It listens on the host's ports, with the caller's rights and in the
 * caller's network namespace, before anything else is made or changed. Then it hands the sockets to the
 * broker (broker/egress/published.h).
 */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"

struct host_ports {
    struct buffer listeners;
};

/* Either way the caller closes `out`. Both return 0 or -errno. */
int host_ports_open(struct host_ports *out, const struct policy_list *texts, struct error *error);
int host_ports_hand_over(const struct host_ports *ports, int connection, struct error *error);
void host_ports_close(struct host_ports *ports);

/* For a job, which has no way to tell its caller of a port that was chosen: refuses a host port of 0. */
int host_ports_check_fixed(const struct policy_list *texts, struct error *error);
