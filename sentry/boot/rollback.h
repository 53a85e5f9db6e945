/*
 * The sentry's side of CHANNEL_ROLLBACK (protocol/snapshot/channels.h). Once the snapshot has been found to
 * fit, every guest but the init is killed, and when all have gone the files are replaced in one step. From
 * the first kill on, the rollback goes through even if its client dies.
 */
#pragma once

#include "sentry/kernel/service.h"

extern const struct service rollback_service;
