/* A request's error, in the format that the client of its route expects. */
#pragma once

#include "api/serve/request.h"

/* Appends the body for `request->error` to `out`, sets `request->status`, and returns the body's type. */
const char *failure_format(struct request *request, struct buffer *out);

/* Appends the message that ends a Connect stream with `request->error`. */
void failure_end_stream(struct request *request, struct buffer *out);

/* Writes an error of the control API as the member `key`. */
void failure_put(struct json_writer *writer, const char *key, const struct error *error);
