/*
 * The sentry's program. The broker executes it from a sealed memfd with no environment and with all signals
 * blocked. Its arguments are two descriptors: the channel to the broker, and the plan.
 */
#include <stdlib.h>
#include <sys/prctl.h>

#include "sentry/boot/confinement.h"
#include "sentry/boot/rules.h"
#include "sentry/boot/sentry.h"

#define ARGUMENTS 3

int main(int argc, char **argv)
{
    static struct sentry_plan plan;
    if (argc != ARGUMENTS)
        return EXIT_FAILURE;
    prctl(PR_SET_NAME, argv[0]);
    /* No timer slack: guests' timeouts are the sentry's timers, and are already late by a second wake-up. */
    prctl(PR_SET_TIMERSLACK, 1);
    int err = plan_read((int)strtol(argv[2], NULL, 10), &plan) ?: rules_survey(&plan) ?: confinement_start(&plan);
    if (!err)
        return sentry_run(&plan);
    sentry_report_failure((int)strtol(argv[1], NULL, 10), -err, "cannot confine the sentry");
    return EXIT_FAILURE;
}
