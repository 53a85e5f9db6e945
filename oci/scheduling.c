/* Decodes a process's priorities: for the OOM killer, the CPU and the disk. */
#include <linux/ioprio.h>
#include <linux/oom.h>
#include <sched.h>

#include "oci/decode.h"

#define LOWEST_IO_LEVEL 7

static void decode_scheduler(struct oci_decoder *decoder, struct json section, struct oci_scheduling *out)
{
    static const char *const names[] = {"SCHED_OTHER", "SCHED_BATCH", "SCHED_IDLE",    "SCHED_FIFO",
                                        "SCHED_RR",    "SCHED_ISO",   "SCHED_DEADLINE"};
    /* A guest with a real-time policy could starve the broker, which keeps its deadline. */
    static const int policies[] = {SCHED_OTHER, SCHED_BATCH, SCHED_IDLE};
    static const struct oci_undecoded undecoded[] = {{"flags", JSON_ARRAY}, {0}};
    int index = json_choice(json_member(section, "policy"), "policy", names, ARRAY_SIZE(names));
    out->nice = (int)json_signed(json_member(section, "nice"), PRIO_MIN, PRIO_MAX - 1);
    if (index >= (int)ARRAY_SIZE(policies)) {
        oci_note_undecoded(decoder, "process.scheduler: ", names[index]);
    } else if (index >= 0) {
        out->policy_given = true;
        out->policy = policies[index];
    }
    oci_check_undecoded(decoder, section, "process.scheduler.", undecoded);
}

static int decode_io_priority(struct json section)
{
    static const char *const names[] = {"IOPRIO_CLASS_RT", "IOPRIO_CLASS_BE", "IOPRIO_CLASS_IDLE"};
    int index = json_choice(json_member(section, "class"), "class", names, ARRAY_SIZE(names));
    int level = (int)json_unsigned(json_member(section, "priority"), LOWEST_IO_LEVEL);
    return index < 0 ? 0 : (IOPRIO_CLASS_RT + index) << IOPRIO_CLASS_SHIFT | level;
}

void oci_decode_scheduling(struct oci_decoder *decoder, struct json process)
{
    struct oci_process *out = &decoder->config->process;
    struct json oom_score = json_member(process, "oomScoreAdj");
    out->oom_score_given = json_present(oom_score);
    out->oom_score_adjustment = (int)json_signed(oom_score, OOM_SCORE_ADJ_MIN, OOM_SCORE_ADJ_MAX);
    if (json_present(json_member(process, "scheduler")))
        decode_scheduler(decoder, json_member(process, "scheduler"), &out->scheduling);
    if (json_present(json_member(process, "ioPriority")))
        out->scheduling.io_priority = decode_io_priority(json_member(process, "ioPriority"));
}
