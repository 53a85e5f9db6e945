/*
 * Waits for the rest of a job's output (protocol/output_drain.h): decides how long that may take, and what a
 * loss means for the outcome.
 */
#pragma once

/* Call once the sandbox has ended, after ceilings_finish(). `*copier` is -1 if nothing is copied. */
void output_end_await(int *copier);
