/*
 * The file service, behind `csbx cp` and the library's files (protocol/file_messages.h). Each channel is a
 * session, which calls the VFS as a guest's task would, with one user's credentials. Linux's counterpart is
 * nfsd.
 *
 * Long requests advance in steps, a turn at a time, so that guests are served in between. It opens only
 * regular files and directories, so nothing that a guest makes can keep it waiting.
 */
#pragma once

#include "sentry/kernel/service.h"

extern const struct service file_service;
