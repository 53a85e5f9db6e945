/*
 * The broker's own confinement: fewer capabilities and a seccomp filter. It applies once the sandbox exists,
 * since from then on the broker reads what the sentry and the guests have written. The broker keeps its user
 * id and its descriptors.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "broker/net/requests.h"

/* Drops the capabilities that `settings` do not need, sets no_new_privs and installs the filter. */
int confinement_enter(const struct network_settings *settings, struct error *error);

/* Appends the filter's BPF, which answers EPERM to what it does not list. Returns 0 or -errno. */
int confinement_compile(struct buffer *program);
