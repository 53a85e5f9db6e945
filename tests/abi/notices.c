/* Signals about files: F_NOTIFY, leases and O_ASYNC. */

#include "tests/abi/support.h"

#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>

static void watch_or_skip(int directory, int events)
{
    int result = fcntl(directory, F_NOTIFY, events);
    if (result < 0 && errno == EINVAL)
        SKIP("this kernel has no dnotify");
    CHECK_OK(result);
}

TEST(a_watched_directory_signals_once_unless_it_is_asked_for_more)
{
    int directory = open_path(".", O_RDONLY);
    block_signal(SIGRTMIN);
    CHECK_OK(fcntl(directory, F_SETSIG, SIGRTMIN));
    watch_or_skip(directory, DN_CREATE);
    make_file("first", "");
    siginfo_t info = take_signal(SIGRTMIN);
    CHECK(info.si_fd == directory && info.si_code == POLL_MSG);
    make_file("second", "");
    linger();
    CHECK(!is_pending(SIGRTMIN));

    CHECK_OK(fcntl(directory, F_NOTIFY, DN_DELETE | DN_MULTISHOT));
    CHECK_OK(unlink("first"));
    take_signal(SIGRTMIN);
    CHECK_OK(unlink("second"));
    take_signal(SIGRTMIN);
    CHECK_ERRNO(fcntl(make_file("file", ""), F_NOTIFY, DN_CREATE), ENOTDIR);
}

TEST(only_a_rename_within_the_directory_counts_as_one)
{
    make_directory("sub", 0755);
    make_file("file", "");
    block_signal(SIGIO);
    watch_or_skip(open_path("sub", O_RDONLY), DN_RENAME);
    CHECK_OK(rename("file", "sub/file"));
    linger();
    CHECK(!is_pending(SIGIO));
    CHECK_OK(rename("sub/file", "sub/other"));
    take_signal(SIGIO);
}

TEST(a_lease_holds_an_opener_back_until_its_holder_gives_way)
{
    int writer = make_file("file", ""), reader = open_path("file", O_RDONLY);
    block_signal(SIGIO);
    CHECK_ERRNO(fcntl(reader, F_SETLEASE, F_RDLCK), EAGAIN);
    CHECK_ERRNO(fcntl(reader, F_SETLEASE, F_WRLCK), EAGAIN);
    close(writer);
    CHECK_OK(fcntl(reader, F_SETLEASE, F_RDLCK));
    CHECK_EQ(fcntl(reader, F_GETLEASE), F_RDLCK);
    IN_CHILD(open_path("file", O_RDONLY));
    CHECK(!is_pending(SIGIO));

    pid_t opener = SPAWN(open_path("file", O_WRONLY));
    take_signal(SIGIO);
    CHECK_EQ(fcntl(reader, F_GETLEASE), F_UNLCK);
    CHECK_ERRNO(open("file", O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
    CHECK_EQ(waitpid(opener, NULL, WNOHANG), 0);
    CHECK_OK(fcntl(reader, F_SETLEASE, F_UNLCK));
    CHECK_EQ(outcome(opener), 0);
}

static int ask_for_signals(long fd)
{
    CHECK_OK(fcntl((int)fd, F_SETOWN, getpid()));
    CHECK_OK(fcntl((int)fd, F_SETFL, O_ASYNC));
    return (int)fd;
}

TEST(inotify_signals_its_owner_and_a_signalfd_or_epoll_set_does_not)
{
    sigset_t all;
    sigfillset(&all);
    block_signal(SIGIO);
    block_signal(SIGUSR1);
    int signals = ask_for_signals(signalfd(-1, &all, 0)), set = ask_for_signals(epoll_create1(0));
    CHECK_OK(epoll_ctl(set, EPOLL_CTL_ADD, signals, &(struct epoll_event){.events = EPOLLIN}));
    CHECK_OK(raise(SIGUSR1));
    linger();
    CHECK(!is_pending(SIGIO));

    CHECK_OK(inotify_add_watch(ask_for_signals(inotify_init()), ".", IN_CREATE));
    make_file("file", "");
    take_signal(SIGIO);
}

TEST(the_signal_names_the_descriptor_that_turned_o_async_on)
{
    struct pipe pipe = make_pipe(0);
    block_signal(SIGRTMIN);
    CHECK_OK(fcntl(pipe.reader, F_SETSIG, SIGRTMIN));
    ask_for_signals(pipe.reader);
    ask_for_signals(dup(pipe.reader));
    write_text(pipe.writer, "x");
    CHECK_EQ(take_signal(SIGRTMIN).si_fd, pipe.reader);
}
