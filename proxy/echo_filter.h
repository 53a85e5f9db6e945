/*
 * The echo filter: replaces patterns in a stream, wherever the stream is cut into pieces. The patterns are
 * the spellings of secrets, and have no line feed.
 *
 * The end of a piece may be the start of a pattern, so it has to be held back. If only such a start were
 * held, a guest could have a server end a piece with a guess, see whether that is held, and so find a secret
 * letter by letter. The filter therefore holds the end of an unfinished line whatever it says, until the
 * owner calls echo_filter_release() for a stream that has gone quiet.
 */
#pragma once

#include "base/buffer.h"

/* Zeroed, it has no patterns. */
struct echo_filter {
    struct echo_pattern *patterns;
    size_t count, longest;
    bool changes_length; /* some replacement is not as long as its pattern */
    bool keeps_length;   /* set by the owner: replacements are cut or padded, since the length is announced */
    bool failed;         /* memory ran out, and nothing passes any more */
    struct buffer held;
};

void echo_filter_free(struct echo_filter *filter);
/* Ignores a pattern that is empty or known already. */
void echo_filter_add(struct echo_filter *filter, struct reader pattern, struct reader replacement);

/* Each of these appends to `out` what may pass. */

void echo_filter_feed(struct echo_filter *filter, struct reader piece, struct buffer *out);
/* Holds on only to what is the start of a pattern. */
void echo_filter_release(struct echo_filter *filter, struct buffer *out);
/* The stream has ended. */
void echo_filter_finish(struct echo_filter *filter, struct buffer *out);
/* Filters a whole text that is no part of the stream. */
void echo_filter_apply(struct echo_filter *filter, struct reader text, struct buffer *out);
