// Runs a program on the SYCL libraries of the artifact, wherever in it they are.
#define _GNU_SOURCE
#include <err.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int add_to_library_path(const char *path, const struct stat *, int, struct FTW *place) {
    if (strcmp(path + place->base, "libsycl.so.8") != 0) return 0;
    const char *others = getenv("LD_LIBRARY_PATH");
    char *folders;
    if (asprintf(&folders, "%.*s%s%s", place->base, path, others ? ":" : "", others ? others : "") < 0) err(1, "%s", path);
    setenv("LD_LIBRARY_PATH", folders, 1);
    return 1;
}

int main(int count, char **arguments) {
    if (count < 2) errx(2, "usage: with-runtime PROGRAM");
    if (nftw("/artifact", add_to_library_path, 16, FTW_PHYS) != 1) {
        errx(1, "the artifact has no libsycl.so.8: compile and link with -fsycl");
    }
    execv(arguments[1], arguments + 1);
    err(1, "%s", arguments[1]);
}
