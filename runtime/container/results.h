/*
 * The command's share in --report, --report-fd, --audit and --changes. The broker writes the results of a job
 * that it gets to see. This module removes those of an earlier run, writes the report of a run that fails
 * outside the broker, and passes the report on to --report-fd.
 */
#pragma once

#include <limits.h>

#include "oci/config.h"
#include "policy/policy.h"

struct results {
    char report[PATH_MAX], audit[PATH_MAX], changes[PATH_MAX]; /* empty where none is named */
    int report_fd;                                             /* 0 for none */
    int copy;            /* a memfd into which the broker also writes its report, or -1 */
    bool broker_refused; /* the failure is the broker's, so its report tells of it */
    int64_t deadline;    /* for the reader of `report_fd`: see protocol/output_drain.h */
    enum {
        RESULTS_OLD,     /* the files are still those of an earlier run */
        RESULTS_CLEARED, /* and now they are this run's */
        RESULTS_FOREIGN, /* they may be those of a container that is running, and are left alone */
        RESULTS_FINISHED,
    } state;
};

void results_init(struct results *results);

/* Takes over the places that `policy` names, which may have been refused half way. */
void results_note(struct results *results, const struct policy *policy);

/*
 * Removes the files of an earlier run, and makes `copy` if a report is wanted. See result_file_prepare() for
 * `config` and `overlay`. Returns 0 or -errno.
 */
int results_begin(struct results *results, const struct oci_config *config, bool overlay,
                  struct error *error);

/*
 * Call once the broker has ended, or was never started; only the first call counts. `failure` is the message
 * with which the command fails, or NULL if `status` is the broker's. Returns the status to exit with.
 */
int results_finish(struct results *results, int status, const char *failure);
