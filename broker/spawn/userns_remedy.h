/*
 * Why a host refuses csbx a user namespace, or its capabilities in one, and what to do about it.
 *
 * Ubuntu's kernels restrict programs that have no AppArmor profile: they may make a user namespace, but are
 * then moved to the profile `unprivileged_userns`, which denies every capability. So the step that fails is a
 * later one. A container's seccomp or AppArmor profile refuses the namespace or the mounts instead.
 */
#pragma once

#include "base/error.h"

/* The advice to give after such a step has failed with the errno `code`. Valid until the next call. */
const char *userns_remedy(int code);

/* Describes a failure to make a user namespace, with that remedy. Returns -code. */
int error_user_namespace(struct error *error, int code);
