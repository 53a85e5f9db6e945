/*
 * NUMA memory policies, on a machine whose only node is 0. Every policy puts pages on that node, so one is
 * only a mode with its flags, kept for get_mempolicy(2). Linux: mm/mempolicy.c.
 *
 * The sentry does not see munmap, so a range keeps its policy until another is set or the process execs.
 */
#pragma once

#include "sentry/kernel/task.h"

/* Sets the policy of the addresses from `start` up to `end`. Returns 0 or -ENOMEM. */
int memory_policy_set(struct process *process, guest_address start, guest_address end, uint16_t policy);
/* MPOL_DEFAULT if none is set there. */
uint16_t memory_policy_at(const struct process *process, guest_address address);

/* At fork; a child for which the sentry lacks memory starts without them. */
void memory_policies_inherit(struct process *child, const struct process *parent);
/* At exec and exit. */
void memory_policies_release(struct process *process);
