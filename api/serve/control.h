/* What the handlers of the control API share. */
#pragma once

#include "api/serve/registry.h"
#include "api/serve/request.h"

/* The version of envd whose features the server has. The SDKs choose their requests by it. */
#define ENVD_VERSION "0.6.4"

/* Gives the request the sandbox in its path as its instance. Returns 0 or -ESRCH. */
int control_find(struct request *request);
/* The same, and opens it in `request->sandbox`. It may be paused. */
int control_open(struct request *request);

int control_reply_nothing(struct request *request);
/* Replies with the request's instance as E2B's "Sandbox", which has its tokens. */
int control_reply_sandbox(struct request *request, unsigned status);

/* These write members of an open object: those of "Sandbox", and those that a list and the details add. */
void control_put_identity(struct json_writer *writer, const struct instance *instance);
void control_put_tokens(struct json_writer *writer, const struct instance *instance);
void control_put_state(struct json_writer *writer, const struct instance *instance);

/* The processors that its guests can use, rounded up. */
unsigned control_cpu_count(const struct instance *instance);

/* An item of a list that is given out in pages. */
struct page_item {
    int64_t time;
    const char *name;
    const void *value;
};

/* Replies with the page of `items`, a buffer of those, that the query asks for. `put` writes one value. */
int control_reply_page(struct request *request, struct buffer *items, bool is_paged,
                       void (*put)(struct json_writer *writer, const void *value));
