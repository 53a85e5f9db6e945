/* Messages for the operator. Each is one line in one write, with control characters replaced. */
#pragma once

#include "base/macros.h"

enum log_format {
    LOG_TEXT,
    LOG_JSON, /* {"level":...,"msg":...,"time":...}, as engines read it */
};

/* The settings made by the functions below, for passing to another program that is to log in the same way. */
struct log_settings {
    int fd;
    bool debug, has_own_file;
    enum log_format format;
    char line_end[3];
    int64_t timeout;
};
extern struct log_settings log_settings;

/* Where messages go (standard error at first), and whether debug lines are wanted. */
void log_configure(int fd, bool debug);
void log_set_format(enum log_format format);
/* Changes only where messages go: with -1, nowhere. Returns where they went. */
int log_redirect(int fd);
int log_fd(void);
/* For a terminal in raw mode, which needs "\r\n". */
void log_set_line_end(const char *end);
/* From now on, a message is dropped if its destination has no room for it within `timeout`. */
void log_set_timeout(int64_t timeout);
/* Ends a line that a guest has left open. It does nothing to JSON, or to a log file. */
void log_end_foreign_line(void);

void log_error(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
