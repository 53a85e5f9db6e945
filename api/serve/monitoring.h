/* The server's own health address, and its metrics in the text format of Prometheus. */
#pragma once

enum counter {
    COUNTER_SANDBOXES,
    COUNTER_COMMANDS,
    COUNTERS,
};

/* Counts one that has been started. */
void monitoring_count(enum counter counter);
void monitoring_count_reply(unsigned status);
