/* The broker's use of drain.h: how long the rest of the job's output may take, and what its loss means. */
#pragma once

/* Call once the sandbox has ended, after ceilings_finish(). `*copier` is -1 if nothing is copied. */
void output_end_await(int *copier);
