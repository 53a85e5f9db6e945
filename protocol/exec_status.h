/* The exit statuses that shells and engines know for a program that did not start. */
#pragma once

#include <errno.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* `code` is the errno of its exec. */
static inline int exec_status_for(int code)
{
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
