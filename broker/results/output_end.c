#include "broker/results/output_end.h"

#include <errno.h>
#include <signal.h>

#include "broker/control/workload.h"
#include "broker/limits/ceilings.h"
#include "broker/results/outcome.h"
#include "policy/quantity.h"
#include "protocol/output_drain.h"

/* Extra time for a copier that is suspended, or is still running a hook. */
#define ANSWER_MARGIN (SECOND / 2)

void output_end_await(int *copier)
{
    bool was_killed = outcome_is_stopped() || workload_failure() || workload_exit_signal() == SIGKILL;
    int64_t timeout = was_killed ? DRAIN_GRACE : MAX(deadline_remaining(ceilings_deadline()), DRAIN_GRACE);
    struct drain_result result = drain_ask(copier, timeout, time_add(timeout, ANSWER_MARGIN));
    /* To kill an attached csbx is an ordinary way to end its job. */
    if (result.error.code == ECHILD && was_killed)
        return;
    if (result.error.code == ETIMEDOUT && !was_killed && !deadline_remaining(ceilings_deadline()))
        outcome_stop(AUDIT_TIMEOUT, "it still had output after %s",
                     quantity_format(QUANTITY_DURATION, ceilings_deadline()->timeout).text);
    if (result.error.code)
        outcome_note_loss(result.error.text);
    outcome_set_omitted_output(result.omitted);
}
