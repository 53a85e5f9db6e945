/*
 * race link|text ROUNDS: opens and executes a path while another thread changes what it means, by swapping a
 * symlink or by rewriting the string. It runs in a directory with the files "open" and "shut", each of which
 * holds its name, and the programs "fake", which is allowed but no ELF file, and "real", a copy of this one,
 * which exits with 42 without arguments. It goes on until each of them has been hit. Prints what got past, or
 * "held".
 */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile char file[] = "open", program[] = "fake";

static void set(volatile char *text, const char *to)
{
    while (*to)
        *text++ = *to++;
}

/* Pauses, so that whole names are seen as well as torn ones. */
static void *rewrite(void *unused)
{
    for (bool bad = true;; bad = !bad) {
        set(file, bad ? "shut" : "open");
        set(program, bad ? "real" : "fake");
        for (volatile int spin = 0; spin < 50; spin++)
            continue;
    }
    return NULL;
}

static void *swap(void *unused)
{
    while (!renameat2(AT_FDCWD, "way", AT_FDCWD, "other", RENAME_EXCHANGE))
        continue;
    perror("renameat2");
    exit(1);
}

/* "way" leads to a directory where f and p are the harmless two, and "other" to one where they are not. */
static bool make_links(void)
{
    return !mkdir("good", 0755) && !symlink("../open", "good/f") && !symlink("../fake", "good/p") &&
           !mkdir("bad", 0755) && !symlink("../shut", "bad/f") && !symlink("../real", "bad/p") &&
           !symlink("good", "way") && !symlink("bad", "other");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 42;
    bool links = !strcmp(argv[1], "link");
    pthread_t thread;
    if ((links && !make_links()) || pthread_create(&thread, NULL, links ? swap : rewrite, NULL))
        return 1;
    long opened = 0, not_opened = 0, tried = 0, not_tried = 0;
    for (long rounds = atol(argv[2]); rounds > 0 || !opened || !not_opened || !tried || !not_tried;
         rounds--) {
        char text[5] = "";
        int fd = open(links ? "way/f" : (char *)file, O_RDONLY);
        not_opened += fd < 0 && errno == EACCES;
        opened += fd >= 0;
        if (fd >= 0 && (read(fd, text, 4) != 4 || strcmp(text, "open") != 0 || close(fd)))
            return printf("read %s\n", text) > 0;
        execv(links ? "way/p" : (char *)program, (char *[]){"real", NULL});
        tried += errno == ENOEXEC;
        not_tried += errno == EACCES;
    }
    return puts("held") < 0;
}
