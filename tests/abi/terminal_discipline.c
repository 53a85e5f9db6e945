/* The line discipline: editing, echoes, timed reads, flow control and output processing. */
#include "tests/abi/terminal.h"

struct typing {
    tcflag_t input_on, input_off, local_on, local_off;
    const char *typed, *read, *echoed;
};

static void check_typing(struct typing typing)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.slave, settings.c_iflag = (settings.c_iflag | typing.input_on) & ~typing.input_off;
              settings.c_lflag = (settings.c_lflag | typing.local_on) & ~typing.local_off;
              settings.c_cc[VEOL] = ';');
    write_text(terminal.master, typing.typed);
    EXPECT(terminal.slave, typing.read);
    write_text(terminal.slave, "$");
    EXPECT(terminal.master, typing.echoed);
    EXPECT(terminal.master, "$");
}

#define TYPING(keys, input, echo, ...) \
    check_typing((struct typing){.typed = keys, .read = input, .echoed = echo, __VA_ARGS__})

TEST(a_new_terminal_has_the_usual_settings)
{
    struct terminal terminal = open_terminal();
    struct termios settings = settings_of(terminal.master);
    CHECK_EQ(settings.c_iflag, ICRNL | IXON);
    CHECK_EQ(settings.c_oflag, OPOST | ONLCR);
    CHECK_EQ(settings.c_cflag, B38400 | CS8 | CREAD);
    CHECK_EQ(settings.c_lflag, ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
    CHECK(!memcmp(settings.c_cc, "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26\0", 17));
}

TEST(erase_word_erase_and_kill_edit_the_line)
{
    TYPING("ab\177c\r", "ac\n", "ab\b \bc\r\n");
    TYPING("\177\25\27a\n", "a\n", "a\r\n");
    TYPING("a b_c- \27d\n", "a d\n", "a b_c- \b \b\b \b\b \b\b \b\b \bd\r\n");
    TYPING("ab\25c\n", "c\n", "ab\b \b\b \bc\r\n");
    TYPING("a\n\177b\n", "a\nb\n", "a\r\nb\r\n");
    TYPING("a\27\n", "a\27\n", "a^W\r\n", .local_off = IEXTEN);
}

TEST(erasing_rubs_out_as_many_columns_as_were_shown)
{
    TYPING("\1\177\n", "\n", "^A\b \b\b \b\r\n");
    TYPING("\1\177\n", "\n", "\1\r\n", .local_off = ECHOCTL);
    TYPING("abc\t\177\n", "abc\n", "abc\t\b\b\b\b\b\r\n");
    TYPING("a\t\1\t\177\n", "a\t\1\n", "a\t^A\t\b\b\b\b\b\b\r\n");
    TYPING("a\303\251\177\n", "a\n", "a\303\251\b \b\r\n", .input_on = IUTF8);
    TYPING("a\303\251\177\n", "a\303\n", "a\303\251\b \b\r\n");
}

TEST(erasing_a_tab_minds_the_prompt)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.slave, "ask> ");
    write_text(terminal.master, "\t\177\n");
    EXPECT(terminal.master, "ask> \t\b\b\b\r\n");
}

TEST(the_echo_flags_choose_how_editing_shows)
{
    TYPING("ab\177\25c\n", "c\n", "", .local_off = ECHO);
    TYPING("ab\n", "ab\n", "\r\n", .local_off = ECHO, .local_on = ECHONL);
    TYPING("ab\177\n", "a\n", "ab^?\r\n", .local_off = ECHOE);
    TYPING("ab\25\n", "\n", "ab^U\r\n\r\n", .local_off = ECHOKE);
    TYPING("ab\25\n", "\n", "ab^U\r\n", .local_off = ECHOK);
    TYPING("abc\177\177d\n", "ad\n", "abc\\cb/d\r\n", .local_on = ECHOPRT);
    TYPING("ab\22c\n", "abc\n", "ab^R\r\nabc\r\n");
    TYPING("a\rb\n", "a\nb\n", "a\r\nb^J", .local_off = ICANON);
}

TEST(the_literal_next_key_quotes_any_character)
{
    TYPING("\26\3\26\177\26\r\n", "\3\177\r\n", "^\b^C^\b^?^\b^M\r\n");
}

TEST(the_input_flags_translate_bytes)
{
    TYPING("a\rb\n", "ab\n", "ab\r\n", .input_on = IGNCR);
    TYPING("a\r\n", "a\r\n", "a^M\r\n", .input_off = ICRNL);
    TYPING("a\n;", "a\r;", "a^M;", .input_on = INLCR);
    TYPING("\341B\n", "ab\n", "ab\r\n", .input_on = ISTRIP | IUCLC);
    TYPING("\377\n", "\377\377\n", "\377\r\n", .input_on = PARMRK);
    TYPING("\3\23\n", "\3\23\n", "^C^S\r\n", .input_off = IXON, .local_off = ISIG);
}

TEST(a_signal_key_discards_input_unless_told_not_to)
{
    TYPING("a\3b\n", "b\n", "", .local_off = ECHO);
    TYPING("a\3b\n", "ab\n", "a^Cb\r\n", .local_on = NOFLSH);
}

TEST(a_canonical_read_gives_at_most_one_line)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.master, "one\ntwo\4\4three\nrest");
    EXPECT(terminal.master, "one\r\ntwothree\r\nrest");
    CHECK_EQ(bytes_waiting(terminal.slave), 13);
    CHECK_STR(read_text(terminal.slave, 2), "on");
    CHECK_STR(read_text(terminal.slave, 99), "e\n");
    CHECK_STR(read_text(terminal.slave, 3), "two");
    CHECK_STR(read_text(terminal.slave, 99), "");
    CHECK_STR(read_text(terminal.slave, 99), "three\n");
    CHECK_EQ(events_now(terminal.slave, POLLIN), 0);
}

TEST(a_line_that_is_too_long_is_cut_and_can_still_be_ended)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.slave, settings.c_lflag &= ~ECHO);
    write_text(terminal.master, repeated('a', 5000));
    write_text(terminal.master, "\n");
    CHECK_EQ(read(terminal.slave, scratch, sizeof(scratch)), 4096);
    CHECK_EQ(scratch[4095], '\n');
}

TEST(a_change_of_mode_keeps_what_was_typed)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.master, "a\nbc");
    EXPECT(terminal.master, "a\r\nbc");
    CONFIGURE(terminal.slave, settings.c_lflag &= ~ICANON);
    CHECK_STR(read_text(terminal.slave, 3), "a\nb");
    CONFIGURE(terminal.slave, settings.c_lflag |= ICANON);
    CHECK_STR(read_text(terminal.slave, 9), "c");
}

static struct terminal timed_terminal(cc_t minimum, cc_t tenths)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.slave, settings.c_lflag &= ~ICANON; settings.c_cc[VMIN] = minimum;
              settings.c_cc[VTIME] = tenths);
    return terminal;
}

TEST(without_a_minimum_a_read_ends_empty_after_its_time)
{
    CHECK_EQ(read(timed_terminal(0, 0).slave, scratch, 9), 0);
    int64_t start = clock_now();
    CHECK_EQ(read(timed_terminal(0, 1).slave, scratch, 9), 0);
    CHECK(clock_now() - start >= 90 * MILLISECOND);
}

TEST(a_read_waits_for_the_minimum)
{
    struct terminal terminal = timed_terminal(3, 0);
    write_text(terminal.master, "ab");
    EXPECT(terminal.master, "ab");
    CHECK_EQ(events_now(terminal.slave, POLLIN), 0);
    CHECK_STR(read_text(terminal.slave, 1), "a");
    pid_t typist = SPAWN(linger(); write_text(terminal.master, "cd"));
    CHECK_STR(read_text(terminal.slave, 9), "bcd");
    CHECK_EQ(outcome(typist), 0);
}

TEST(a_pause_after_the_first_byte_ends_a_read_below_the_minimum)
{
    struct terminal terminal = timed_terminal(5, 1);
    pid_t typist = SPAWN(usleep(200000); write_text(terminal.master, "ab"));
    CHECK_STR(read_text(terminal.slave, 9), "ab");
    CHECK_EQ(outcome(typist), 0);
}

static void check_output(tcflag_t flags, const char *written, const char *shown)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.slave, settings.c_oflag = flags);
    write_text(terminal.slave, written);
    EXPECT(terminal.master, shown);
}

TEST(the_output_flags_translate_bytes)
{
    check_output(OPOST | ONLCR, "a\nb", "a\r\nb");
    check_output(ONLCR | OLCUC, "a\nb", "a\nb");
    check_output(OPOST | OCRNL | OLCUC, "a\rb", "A\nB");
    check_output(OPOST | ONOCR | ONLRET, "\ra\r\rb\n\rc", "a\rb\nc");
    check_output(OPOST | XTABS, "abc\b\td", "abc\b      d");
}

TEST(the_stop_key_holds_output_and_echoes_until_the_start_key)
{
    struct terminal terminal = open_terminal();
    CHECK_OK(fcntl(terminal.slave, F_SETFL, O_NONBLOCK));
    write_text(terminal.master, "\23a\n");
    EXPECT(terminal.slave, "a\n");
    CHECK_ERRNO(write(terminal.slave, "b", 1), EAGAIN);
    CHECK_EQ(events_now(terminal.master, POLLIN), 0);
    write_text(terminal.master, "\21");
    await_events(terminal.slave, POLLOUT);
    write_text(terminal.slave, "b");
    EXPECT(terminal.master, "a\r\nb");
}

TEST(only_tcflow_restarts_what_tcflow_stopped)
{
    struct terminal terminal = open_terminal();
    CHECK_OK(tcflow(terminal.slave, TCIOFF));
    EXPECT(terminal.master, "\23");
    CHECK_OK(tcflow(terminal.slave, TCOOFF));
    write_text(terminal.master, "\21\n");
    EXPECT(terminal.slave, "\n");
    CHECK_EQ(events_now(terminal.slave, POLLOUT), 0);
    CHECK_OK(tcflow(terminal.slave, TCOON));
    CHECK_EQ(events_now(terminal.slave, POLLOUT), POLLOUT);
    CHECK_ERRNO(tcflow(terminal.slave, 9), EINVAL);
}

TEST(flushing_discards_what_has_not_been_read)
{
    struct terminal terminal = open_terminal();
    write_text(terminal.master, "a\n");
    await_events(terminal.slave, POLLIN);
    await_events(terminal.master, POLLIN);
    CHECK_OK(tcflush(terminal.slave, TCIFLUSH));
    CHECK_EQ(bytes_waiting(terminal.slave), 0);
    CHECK_OK(tcflush(terminal.master, TCIFLUSH));
    CHECK_EQ(bytes_waiting(terminal.master), 0);

    write_text(terminal.master, "b\n");
    await_events(terminal.slave, POLLIN);
    struct termios settings = settings_of(terminal.slave);
    CHECK_OK(tcsetattr(terminal.slave, TCSAFLUSH, &settings));
    CHECK_EQ(bytes_waiting(terminal.slave), 0);
    CHECK_ERRNO(tcflush(terminal.slave, 9), EINVAL);
}

static void check_transfer(int from, int to)
{
    static char sent[300000];
    for (size_t i = 0; i < sizeof(sent); i++)
        sent[i] = (char)(i % 251);
    pid_t writer = SPAWN(CHECK_EQ(write(from, sent, sizeof(sent)), sizeof(sent)));
    for (size_t done = 0; done < sizeof(sent);)
        done += (size_t)CHECK_OK(read(to, scratch + done, sizeof(sent) - done));
    CHECK(!memcmp(scratch, sent, sizeof(sent)));
    CHECK_EQ(outcome(writer), 0);
}

TEST(a_raw_terminal_carries_any_amount_unchanged)
{
    struct terminal terminal = open_terminal();
    CONFIGURE(terminal.slave, cfmakeraw(&settings));
    check_transfer(terminal.master, terminal.slave);
    check_transfer(terminal.slave, terminal.master);
}
