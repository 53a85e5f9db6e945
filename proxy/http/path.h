/*
 * The normal form of a request's path, in which the rules judge it and the audit log shows it. What servers
 * could read in two ways has no normal form.
 */
#pragma once

#include "base/buffer.h"

/*
 * `raw` starts with a slash and has no query. Appends to `sent` the same spelling without its dot segments,
 * and to `normal` the form that http_rules_allow() takes. Returns NULL, or what is ambiguous.
 */
const char *path_resolve(struct reader raw, struct buffer *sent, struct buffer *normal);

/* Appends a path in printable ASCII. For a normal one, the result is a glob that matches it alone. */
void path_spell(struct reader path, struct buffer *out);
