#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/options.h"

#define MAX_FLAGS 48
/* What getopt_long returns for the first flag, if that has no letter. */
#define FIRST_CODE 256

/* getopt_long, with errors that name the flag. Returns '?' after one. */
static int next_option(int argc, char **argv, const char *letters, const struct option *options,
                       struct error *error)
{
    opterr = 0;
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option != '?' && option != ':')
        return option;
    /* After a letter with others behind it, this is still the word before. 'h' stands for --help=VALUE. */
    const char *word = argv[optind - 1];
    if (option == ':')
        error_set(error, EINVAL, "%s needs a value", word);
    else if (!optopt || optopt == 'h')
        error_set(error, EINVAL, "unknown flag %s (see csbx --help)", word);
    else
        error_set(error, EINVAL, "unknown flag -%c (see csbx --help)", optopt);
    return '?';
}

static int code_of(const struct cli_flag *flags, int index)
{
    return flags[index].letter ? flags[index].letter : FIRST_CODE + index;
}

static int apply_flag(const struct cli_flag *flag, struct error *error)
{
    if (flag->list) {
        buffer_append(flag->list, &optarg, sizeof(optarg));
        return flag->list->failed ? error_set(error, E2BIG, "--%s is given too often", flag->name) : 0;
    }
    if (flag->value)
        *flag->value = optarg;
    else if (optarg && strcmp(optarg, "true") != 0 && strcmp(optarg, "false") != 0)
        return error_set(error, EINVAL, "--%s: \"%s\" is neither true nor false", flag->name, optarg);
    if (flag->given)
        *flag->given = flag->value || !optarg || !strcmp(optarg, "true");
    return 0;
}

int cli_parse(int argc, char **argv, const struct cli_syntax *syntax, struct error *error)
{
    const struct cli_flag *flags = syntax->flags;
    struct option options[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MAX_FLAGS + 4] = "+:h";
    size_t length = strlen(letters);
    int count = 0;
    for (; flags && flags[count].name && count < MAX_FLAGS; count++) {
        const struct cli_flag *flag = &flags[count];
        options[count + 1] = (struct option){flag->name, flag->given ? optional_argument : required_argument,
                                             NULL, code_of(flags, count)};
        if (flag->letter)
            letters[length++] = flag->letter;
        if (flag->letter && !flag->given)
            letters[length++] = ':';
    }
    for (int code; (code = next_option(argc, argv, letters + !syntax->flags_first, options, error)) != -1;) {
        if (code == '?')
            return -error->code;
        if (code == 'h')
            return cli_print(syntax->help, error) ?: CLI_HELPED;
        for (int i = 0; i < count; i++)
            if (code == code_of(flags, i) && apply_flag(&flags[i], error))
                return -error->code;
    }
    int operands = argc - optind;
    if (operands >= syntax->minimum && operands <= syntax->maximum)
        return 0;
    bool few = operands < syntax->minimum;
    const char *bound = few ? "a minimum of" : "a maximum of";
    return error_set(error, EINVAL, "\"%s\" requires %s %d argument(s) (see csbx %s --help)", argv[0],
                     syntax->minimum == syntax->maximum ? "exactly" : bound,
                     few ? syntax->minimum : syntax->maximum, argv[0]);
}

int cli_choice(const char *flag, const char *word, const char *const *choices, struct error *error)
{
    AUTO_BUFFER struct buffer known = BUFFER_INIT(KIB);
    for (int i = 0; choices[i]; i++) {
        if (!word || !strcmp(word, choices[i]))
            return i;
        const char *separator = choices[i + 1] ? ", " : " or ";
        buffer_printf(&known, "%s%s", i ? separator : "", choices[i]);
    }
    return error_set(error, EINVAL, "%s: \"%s\" is not %s", flag, word, buffer_text(&known));
}

int64_t cli_number(const char *flag, const char *word, uint32_t maximum, struct error *error)
{
    if (!word)
        return 0;
    unsigned long long number = strtoull(word, NULL, 10);
    if (!*word || word[strspn(word, "0123456789")] || number > maximum)
        return error_set(error, EINVAL, "%s: \"%s\" is not a number from 0 to %u", flag, word, maximum);
    return (int64_t)number;
}

int cli_print(const char *text, struct error *error)
{
    return cli_print_buffer(&(struct buffer){.data = (char *)text, .size = strlen(text)}, error);
}

int cli_print_buffer(const struct buffer *text, struct error *error)
{
    int err = text->failed ? -ENOMEM : fd_write_all(STDOUT_FILENO, text->data, text->size);
    return err ? error_system(error, -err, "standard output") : 0;
}
