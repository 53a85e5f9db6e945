/*
 * Bytes from a guest or an archive, as text that cannot drive a terminal or pass for other text. Visible
 * UTF-8 stays as it is. A backslash becomes \\, a tab \t and a newline \n. Each byte of anything else
 * (invalid UTF-8, and control, invisible and direction-changing characters) becomes \xNN. So no two inputs
 * give the same text.
 */
#pragma once

#include "base/buffer.h"

/* The most bytes that one byte can become, even in JSON. */
#define TEXT_MAX_GROWTH 5

void text_append(struct buffer *out, const void *bytes, size_t size);
/* Appends the same text as a JSON string, with its quotes. */
void text_append_json(struct buffer *out, const void *bytes, size_t size);
/* For what should be such text already: its backslashes stay single. */
void text_append_again(struct buffer *out, const void *bytes, size_t size);

/* Writes the text of a string into `out` and returns that. Text that does not fit ends in "...". */
const char *text_show(const char *string, char *out, size_t size);
/* For an argument of printf. The result lasts until the end of the enclosing block. */
#define TEXT_SHOW(string) text_show(string, (char[512]){0}, 512)
