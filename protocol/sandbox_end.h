/*
 * What the broker of a lasting sandbox leaves for `csbx down`, in one file: the line of its report, and then
 * this line if it has written all the results that it was asked for. A broker that was killed leaves neither.
 */
#pragma once

#define SANDBOX_END_COMPLETE "complete\n"
