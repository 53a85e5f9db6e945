#include <errno.h>

#include "runtime/cli/cli.h"

int cli_print_json(struct json_writer *writer, struct error *error)
{
    struct buffer *text = writer->out;
    text->failed |= json_writer_finish(writer) != 0;
    return cli_print_buffer(text, error);
}
