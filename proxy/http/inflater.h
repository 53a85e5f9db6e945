/* Decompresses a body in gzip or deflate, a bounded piece at a time, so that the echo filter can read it. */
#pragma once

#include "base/buffer.h"

struct inflater;

/* NULL without memory. */
struct inflater *inflater_create(void);
/* Takes NULL too. */
void inflater_destroy(struct inflater *inflater);

/* Call only once inflater_read() has given nothing. */
void inflater_feed(struct inflater *inflater, struct reader coded);
/* Gives the next piece, valid until the next call, or an empty one. Returns false if the data is damaged. */
bool inflater_read(struct inflater *inflater, struct reader *piece);
/* Whether the data may end here. */
bool inflater_is_complete(const struct inflater *inflater);
