/* A container's folder under the state root. While it is locked, its id is taken. */
#pragma once

#include "base/error.h"

struct state;

/* /run/csbx for root, and otherwise under XDG_RUNTIME_DIR. Valid until exit. */
const char *state_default_root(void);

/* Checks the id and takes it. The caller owns `*out`. Returns 0 or -errno. */
int state_create(const char *root, const char *id, struct state **out, struct error *error);
/* Accepts NULL. */
void state_delete(struct state *state);
