// Preloaded into a process: records in the folder $SYNCED what each fsync makes lasting, under the
// inode's number, and kills the process just before the call numbered $CUT_AT.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void count(void) {
    static _Atomic long calls;
    if (calls++ == atol(getenv("CUT_AT"))) raise(SIGKILL);
}

// Children go unharmed.
__attribute__((constructor)) static void start(void) { unsetenv("LD_PRELOAD"); }

// A line for each name: its inode, its mode, a link's target, and the name.
static void list(int folder, FILE *record) {
    DIR *entries = fdopendir(folder);
    for (struct dirent *entry; (entry = readdir(entries));) {
        // Never closed, so that the inode's number is not given out again.
        int child = openat(folder, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct stat found;
        char target[4096] = "";
        if (fstat(child, &found)) continue;
        if (S_ISLNK(found.st_mode)) readlinkat(child, "", target, sizeof target - 1);
        fprintf(record, "%lu\t%u\t%s\t%s\n", found.st_ino, found.st_mode, target, entry->d_name);
    }
}

int fsync(int file) {
    count();
    char path[4096], draft[4096], bytes[65536];
    struct stat found;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int held = open(path, O_RDONLY | O_CLOEXEC);
    if (fstat(held, &found)) abort();
    snprintf(draft, sizeof draft, "%s/draft-%d", getenv("SYNCED"), gettid());
    FILE *record = fopen(draft, "w");
    if (S_ISDIR(found.st_mode)) list(held, record);
    for (ssize_t size; (size = read(held, bytes, sizeof bytes)) > 0;) fwrite(bytes, 1, size, record);
    fclose(record);
    snprintf(path, sizeof path, "%s/%lu", getenv("SYNCED"), found.st_ino);
    return renameat(AT_FDCWD, draft, AT_FDCWD, path);
}

int fdatasync(int file) { return fsync(file); }

// Each of these takes at most six word-sized arguments, so one wrapper fits them all.
typedef long Call(long, long, long, long, long, long);
#define WRAP(name)                                                        \
    Call wrapped_##name __asm__(#name);                                   \
    long wrapped_##name(long a, long b, long c, long d, long e, long f) { \
        count();                                                          \
        return ((Call *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f);       \
    }

WRAP(linkat)
WRAP(mkdir)
WRAP(rename)
WRAP(symlink)
WRAP(unlink)
