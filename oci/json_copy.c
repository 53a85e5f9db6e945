#include "oci/json_copy.h"

// NOLINTNEXTLINE(misc-no-recursion): see JSON_MAX_DEPTH
void json_put_copy(struct json_writer *writer, const char *key, struct json value, json_replacer *replace,
                   void *context)
{
    if (key && replace && replace(context, key))
        return;
    if (json_is(value, JSON_OBJECT)) {
        json_open_object(writer, key);
        json_for_each (member, value, JSON_OBJECT)
            json_put_copy(writer, json_key(member), member, replace, context);
        json_close_object(writer);
    } else if (json_is(value, JSON_ARRAY)) {
        json_open_array(writer, key);
        json_for_each (item, value, JSON_ARRAY)
            json_put_copy(writer, NULL, item, replace, context);
        json_close_array(writer);
    } else if (json_is(value, JSON_BOOLEAN)) {
        json_put_boolean(writer, key, json_boolean(value));
    } else if (json_is(value, JSON_NUMBER)) {
        json_put_number(writer, key, "%s", json_scalar(value));
    } else {
        json_put_string(writer, key, json_present(value) ? json_string(value) : NULL);
    }
}
