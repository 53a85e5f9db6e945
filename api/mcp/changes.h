/* What the sandbox has changed in its --cow directories. `csbx changes` does the reading, as a child process.
 */
#pragma once

/* Tells the user, on standard error, where the changes will be kept. */
void changes_announce(void);

/* After the sandbox's end: says how to apply them, or removes an empty file that the user did not ask for. */
void changes_hand_over(void);
