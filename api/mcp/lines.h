/* Splits the client's stream into lines, which are its messages, in bounded memory. It does no input or
 * output. */
#pragma once

#include "api/mcp/request.h"

#define LINE_MAX_BYTES JSON_MAX_BYTES

struct lines {
    /* Gets each line that fits, without its newline. */
    void (*complete)(const char *line, size_t size);
    /*
     * Called as soon as a line is too long, since it may never end; and once more if its id turns up only
     * after that. The rest of the line is dropped.
     */
    void (*too_long)(const struct token *id);
    struct buffer line; /* its limit is that of a line */

    bool dropping;
    struct id_scanner scanner;
};

void lines_feed(struct lines *lines, const char *bytes, size_t size);
/* At the end of the stream, whose last line may lack its newline. */
void lines_finish(struct lines *lines);
