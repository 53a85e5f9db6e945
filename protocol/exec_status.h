/* The exit statuses that shells and engines know for a program that did not start. */
#pragma once

#include <errno.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* In the message about such a program, this is followed by the interpreter's path and a quote. */
#define EXEC_MISSING_INTERPRETER "its interpreter \""

/* `code` is the errno of its exec. */
static inline int exec_status_for(int code)
{
    return code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
