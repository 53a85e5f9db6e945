#include "protocol/oom_score.h"

#include <linux/oom.h>

#include "base/macros.h"

#define GUESTS_LEAD 500

struct oom_scores oom_scores;

int oom_score_for_runtime(int asked)
{
    return asked > 0 ? asked / 2 : asked;
}

int oom_score_for_guest(int seen)
{
    int base = oom_score_for_runtime(seen);
    return MIN(MAX(base, oom_scores.runtime) + GUESTS_LEAD, OOM_SCORE_ADJ_MAX);
}
