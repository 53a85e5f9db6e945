/* csbx-archive's subcommands, which csbx passes on to it. Each is a file with one of these functions. */
#pragma once

#include "base/error.h"

/* `argv[0]` is the subcommand. Returns the exit status, or -errno with `error` filled in. */
typedef int archive_command(int argc, char **argv, struct error *error);

archive_command archive_changes, archive_records, archive_rootfs;
archive_command archive_unpack_image, archive_import_snapshot, archive_export_snapshot;

/* For a command line that csbx would not have given. Returns -errno. */
int archive_refuse_use(struct error *error);
