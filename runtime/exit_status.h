/* Exit statuses that are not a workload's own. */
#pragma once

/* The sandbox itself has died, which ends the workload too. */
#define EXIT_SANDBOX_FAILED 125
/* Plus the number of the signal that ended a process. */
#define EXIT_SIGNAL_BASE 128
