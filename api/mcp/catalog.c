#include "api/mcp/catalog.h"

#include <string.h>

#include "policy/quantity.h"

#define MAX_PARAMETERS 4
#define DIGITS(number) #number
#define NUMBER(macro) DIGITS(macro)

enum parameter_type {
    TYPE_STRING,
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_SECONDS,
};

struct parameter {
    const char *name;
    size_t field; /* in struct arguments */
    enum parameter_type type;
    bool required;
    const char *description;
};

#define REQUIRED(name, type, description) \
    { \
#name, offsetof(struct arguments, name), type, true, description \
    }
#define OPTIONAL(name, type, description) \
    { \
#name, offsetof(struct arguments, name), type, false, description \
    }
#define FILE_PATH \
    REQUIRED(path, TYPE_STRING, "In the sandbox: absolute, or relative to its working directory.")
#define COMMAND_ID REQUIRED(id, TYPE_INTEGER, "The id that run returned for the background command.")

static const struct {
    const char *name, *description;
    bool only_reads;
    struct parameter parameters[MAX_PARAMETERS + 1];
} tools[TOOL_COUNT] = {
    [TOOL_RUN] =
        {"run",
         "Runs a shell command in a Linux sandbox, and returns its output (stdout and stderr together) and "
         "exit "
         "status. Files and installed packages last from call to call, but each call has a new shell, so cd "
         "and "
         "variables do not. Standard input is empty. Long output keeps its start and its end. For a server "
         "or a "
         "long job, set background.",
         .parameters =
             {
                 REQUIRED(command, TYPE_STRING, "A command line for bash, or for sh if there is no bash."),
                 OPTIONAL(timeout, TYPE_SECONDS,
                          "Seconds after which the command and all its processes are killed. "
                          "The default is " NUMBER(RUN_DEFAULT_SECONDS) ", and none in the background."),
                 OPTIONAL(background, TYPE_BOOLEAN,
                          "Return at once with an id for read_output and stop_command."),
                 OPTIONAL(cwd, TYPE_STRING,
                          "The directory to run in, if not the sandbox's working directory."),
             }},
    [TOOL_READ_OUTPUT] = {"read_output",
                          "Returns what a background command has printed since the last such call, and its "
                          "exit status if it has "
                          "ended.",
                          true,
                          {COMMAND_ID,
                           OPTIONAL(wait, TYPE_SECONDS,
                                    "First wait up to this many seconds for the command to end.")}},
    [TOOL_STOP_COMMAND] =
        {"stop_command",
         "Kills a background command and all processes that it started, and returns the rest of its output.",
         .parameters = {COMMAND_ID}},
    [TOOL_READ_FILE] = {"read_file",
                        "Reads a text file in the sandbox, or shows a PNG, JPEG, GIF or WebP picture. Of a "
                        "long text it returns "
                        "the start and the end; use offset and limit for the rest.",
                        true,
                        {FILE_PATH,
                         OPTIONAL(offset, TYPE_INTEGER, "The first line to return, counting from 1."),
                         OPTIONAL(limit, TYPE_INTEGER, "The most lines to return.")}},
    [TOOL_WRITE_FILE] =
        {"write_file",
         "Creates or replaces a text file in the sandbox, and any missing directories above it.",
         .parameters = {FILE_PATH, REQUIRED(content, TYPE_STRING, "The whole new text.")}},
    [TOOL_EDIT_FILE] = {"edit_file",
                        "Replaces a piece of text in a file in the sandbox. It must occur exactly once, "
                        "unless replace_all is "
                        "set. Windows line ends are kept.",
                        .parameters =
                            {
                                FILE_PATH,
                                REQUIRED(old_string, TYPE_STRING,
                                         "The exact text to replace, with its whitespace."),
                                REQUIRED(new_string, TYPE_STRING, "The text to put in its place."),
                                OPTIONAL(replace_all, TYPE_BOOLEAN, "Replace every occurrence."),
                            }},
    [TOOL_LIST_FILES] =
        {"list_files",
         "Lists a directory in the sandbox, one entry a line: \"name/\" is a directory, and after a tab a "
         "file has "
         "its size in bytes and a symlink its target. Unprintable bytes in names are escaped.",
         true,
         {OPTIONAL(path, TYPE_STRING, "The directory. The default is the sandbox's working directory."),
          OPTIONAL(depth, TYPE_INTEGER, "How many levels to list. The default is 1.")}},
    [TOOL_SNAPSHOT] =
        {"snapshot",
         "Saves the state of the sandbox's files, so that rollback can return to it. Take one before a risky "
         "step. It holds no processes, and no directory that is shared for writing with the user's machine.",
         .parameters = {OPTIONAL(name, TYPE_STRING,
                                 "Letters, digits, '_', '.' and '-'. It replaces an earlier "
                                 "snapshot of that name. The default is a number.")}},
    [TOOL_ROLLBACK] =
        {"rollback",
         "Kills all running commands, and returns the sandbox's files to a snapshot. Later changes are lost.",
         .parameters = {OPTIONAL(name, TYPE_STRING, "The snapshot. The default is the latest.")}},
    [TOOL_CHANGES] = {"changes",
                      "Shows, as a unified diff, what has been changed in the sandbox's copy of the user's "
                      "directories. The "
                      "originals stay untouched until the user applies the changes.",
                      true,
                      {OPTIONAL(path, TYPE_STRING, "Show only what matches this name, path or glob.")}},
};

#define for_each_parameter(parameter, tool) \
    for (const struct parameter *parameter = tools[tool].parameters; parameter->name; parameter++)

int catalog_find(const char *name)
{
    for (int tool = 0; tool < TOOL_COUNT; tool++)
        if (!strcmp(tools[tool].name, name))
            return tool;
    return -1;
}

/* Models often send a number as a string, and nothing is gained by refusing that. */
static uint64_t decode_quantity(struct json value, enum quantity_kind kind)
{
    uint64_t number = 0;
    if (!json_is(value, JSON_STRING))
        json_expect(value, JSON_NUMBER);
    if (quantity_parse(kind, json_scalar(value), &number, &(struct error){0}))
        json_fail(value, "expected %s from 0 up",
                  kind == QUANTITY_COUNT ? "a whole number" : "a number of seconds");
    return number;
}

static void decode_parameter(const struct parameter *parameter, struct json value, struct arguments *out)
{
    void *field = (char *)out + parameter->field;
    if (!json_present(parameter->required ? json_require(value) : value))
        return;
    if (parameter->type == TYPE_STRING)
        *(const char **)field = json_string(value);
    else if (parameter->type == TYPE_BOOLEAN)
        *(bool *)field = json_boolean(value);
    else
        *(uint64_t *)field =
            decode_quantity(value, parameter->type == TYPE_INTEGER ? QUANTITY_COUNT : QUANTITY_DURATION);
}

static void refuse_unknown(enum tool tool, struct json member)
{
    AUTO_BUFFER struct buffer known = BUFFER_INIT(KIB);
    for_each_parameter(parameter, tool)
    {
        if (!strcmp(parameter->name, json_key(member)))
            return;
        buffer_printf(&known, "%s%s", known.size ? ", " : "", parameter->name);
    }
    json_fail(member, "%s has no such argument; it takes %s", tools[tool].name, buffer_text(&known));
}

void catalog_decode(enum tool tool, struct json given, struct arguments *out)
{
    *out = (struct arguments){0};
    json_for_each (member, given, JSON_OBJECT)
        refuse_unknown(tool, member);
    for_each_parameter(parameter, tool)
    {
        struct json value = json_member(given, parameter->name);
        if (parameter->required && !json_present(given))
            json_fail(given, "%s needs %s", tools[tool].name, parameter->name);
        decode_parameter(parameter, value, out);
    }
}

static void describe_schema(enum tool tool, struct json_writer *writer)
{
    static const char *const types[] = {[TYPE_STRING] = "string",
                                        [TYPE_BOOLEAN] = "boolean",
                                        [TYPE_INTEGER] = "integer",
                                        [TYPE_SECONDS] = "number"};
    const char *required[MAX_PARAMETERS];
    size_t required_count = 0;
    json_open_object(writer, "inputSchema");
    json_put_string(writer, "type", "object");
    json_open_object(writer, "properties");
    for_each_parameter(parameter, tool)
    {
        json_open_object(writer, parameter->name);
        json_put_string(writer, "type", types[parameter->type]);
        json_put_string(writer, "description", parameter->description);
        json_close_object(writer);
        if (parameter->required)
            required[required_count++] = parameter->name;
    }
    json_close_object(writer);
    if (required_count)
        json_put_strings(writer, "required", required, required_count);
    json_put_boolean(writer, "additionalProperties", false);
    json_close_object(writer);
}

void catalog_describe(struct json_writer *writer)
{
    json_open_array(writer, "tools");
    for (int tool = 0; tool < TOOL_COUNT; tool++) {
        json_open_object(writer, NULL);
        json_put_string(writer, "name", tools[tool].name);
        json_put_string(writer, "description", tools[tool].description);
        describe_schema(tool, writer);
        json_open_object(writer, "annotations");
        json_put_boolean(writer, "readOnlyHint", tools[tool].only_reads);
        json_close_object(writer);
        json_close_object(writer);
    }
    json_close_array(writer);
}
