/*
 * The service behind `csbx changes --sandbox` (protocol/live_changes.h). It writes the layer in one go while
 * the guests are held, so the layer shows one instant.
 *
 * Applying a layer replaces and renames the host's files, and the overlay may still show some of those under
 * a new name or with new attributes. So before an export that is to be applied, it copies them up, a few at a
 * time and with the guests running.
 */
#pragma once

#include "sentry/kernel/service.h"

extern const struct service changes_service;
