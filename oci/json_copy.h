/* Writes a value of a parsed document again. */
#pragma once

#include "oci/json.h"
#include "oci/json_writer.h"

/* Returns whether it has itself written the member `key`, in place of the document's. */
typedef bool json_replacer(void *context, const char *key);

/* `replace` may be NULL. It is asked about each member, at any depth. */
void json_put_copy(struct json_writer *writer, const char *key, struct json value, json_replacer *replace,
                   void *context);
