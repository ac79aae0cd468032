// bin/ollama: starts the real Ollama, with the carried libstdc++ only if the host's is too old.
//
// The host's GPU driver loads into the same process and may need the host's own,
// newer libstdc++, so a run path that always chose ours would break it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Ollama finds its libraries at ../lib/ollama from its own file.
#define REAL_OLLAMA "libexec/ollama"
#define CARRIED_LIBRARIES "lib/ollama/compat"

// The symbol versions that Ollama needs, read from it by the build.
static const char *const needed_versions[] = {NEEDED_VERSIONS};

static _Noreturn void fail(const char *what, const char *path) {
    fprintf(stderr, "ollama: cannot %s %s: %s\n", what, path, strerror(errno));
    exit(127);
}

static char *join(const char *left, char separator, const char *right) {
    char *joined;
    if (asprintf(&joined, "%s%c%s", left, separator, right) < 0) fail("allocate memory for", left);
    return joined;
}

// The folder above bin/, wherever the link that started us lies.
static char *find_prefix(void) {
    char *path = realpath("/proc/self/exe", NULL);
    if (!path) fail("resolve", "/proc/self/exe");
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(path, '/');
        if (slash) *slash = '\0';
    }
    return path;
}

static bool host_library_suffices(void) {
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    if (!library) return false;
    for (size_t i = 0; i < sizeof needed_versions / sizeof *needed_versions; i++) {
        // Each version is also a symbol. Its value is zero, so only dlerror tells.
        dlerror();
        dlvsym(library, needed_versions[i], needed_versions[i]);
        if (dlerror()) return false;
    }
    return true;
}

static void prepend_library_path(const char *folder) {
    if (strpbrk(folder, ":;")) {
        fprintf(stderr, "ollama: LD_LIBRARY_PATH cannot hold %s: move it to a path without ':' or ';'\n", folder);
        exit(127);
    }
    const char *rest = getenv("LD_LIBRARY_PATH");
    if (setenv("LD_LIBRARY_PATH", rest && *rest ? join(folder, ':', rest) : folder, 1) != 0) {
        fail("set", "LD_LIBRARY_PATH");
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const char *prefix = find_prefix();
    if (!host_library_suffices()) prepend_library_path(join(prefix, '/', CARRIED_LIBRARIES));
    const char *ollama = join(prefix, '/', REAL_OLLAMA);
    execv(ollama, argv);
    fail("run", ollama);
}
