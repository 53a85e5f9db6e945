/* Feeds an inspection as the broker does, for the unit tests and the fuzzers. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "broker/egress/inspection.h"

struct inspection_result {
    size_t judged, cleared;
    char names[1024]; /* each with a space after it, and with its port if it has one */
    const char *fault;
};

/* The bytes come `step` at a time. It goes on from where `result` is. */
static inline void inspection_drive(struct inspection *inspection, struct reader bytes, size_t step,
                                    struct inspection_result *result)
{
    for (size_t arrived = result->judged; arrived < bytes.size && !result->fault;) {
        arrived = MIN(arrived + step, bytes.size);
        while (result->judged < arrived) {
            size_t size = MIN(arrived - result->judged, FINDING_MAX_BYTES), length = strlen(result->names);
            struct finding finding =
                inspection_next(inspection, READER_INIT(bytes.data + result->judged, size));
            if (finding.size > size || (finding.name[0] && !finding.size && !finding.fault))
                abort();
            result->fault = finding.fault;
            if (finding.fault)
                break;
            if (finding.name[0] && finding.port)
                snprintf(result->names + length, sizeof(result->names) - length, "%s:%u ", finding.name,
                         finding.port);
            else if (finding.name[0])
                snprintf(result->names + length, sizeof(result->names) - length, "%s ", finding.name);
            result->judged += finding.size;
            result->cleared = finding.harmless ? arrived : MAX(result->cleared, result->judged);
            if (!finding.size)
                break;
        }
    }
}

/* The same bytes must fare alike however they are cut up. */
static inline struct inspection_result inspection_drive_twice(struct inspection start, struct reader bytes,
                                                              size_t step)
{
    struct inspection other = start;
    struct inspection_result whole = {0}, pieces = {0};
    inspection_drive(&start, bytes, bytes.size, &whole);
    inspection_drive(&other, bytes, step, &pieces);
    if (whole.judged != pieces.judged || !whole.fault != !pieces.fault ||
        strcmp(whole.names, pieces.names) != 0)
        abort();
    return pieces;
}
