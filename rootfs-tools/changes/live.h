/*
 * The changes of a sandbox that runs on after they are applied. The sandbox is told what was applied, and
 * puts that into its later layers (CHANGES_APPLIED). For such a path, the state that was applied takes the
 * place of what the job saw: the host's and the sandbox's changes both count from there.
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

/* Asks the exporter (protocol/live_changes.h) for the layer. Returns its file or -errno. */
int live_fetch_layer(const struct changes_options *options, struct error *error);
/* After a plan has been carried out, tells the sandbox of it, if the layer came from one. */
int live_report_applied(const struct changeset *set, struct error *error);

/* Whether the changes go to the job's own --cow directories, and not to a copy. */
bool live_concerns_sources(const struct changeset *set);
/* Takes the value of a CHANGES_APPLIED record. False if it is malformed. */
bool live_take_record(struct node *node, const char *value);
/* Call on each node, parents first: the first before, and the second after, the tree is complete. */
void live_rebase(struct node *node);
void live_drop_unchanged(const struct changeset *set, struct node *node);
