// Checks that the runner loads with every symbol bound, and that each Level Zero
// adapter opens the bundled loader. Usage: load BACKEND LIBRARY_FOLDER
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *backend_path, *library_folder;

static char *bundled(const char *name) {
    char *path;
    if (asprintf(&path, "%s/%s", library_folder, name) < 0) err(1, "%s", name);
    return path;
}

static void *open_bound(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    if (!library) errx(1, "%s", dlerror());
    return library;
}

static void look_for_devices(void *backend) {
    void *(*init)(void) = (void *(*)(void))dlsym(backend, "ggml_backend_init");
    if (!init) errx(1, "%s", dlerror());
    if (!init()) errx(1, "ggml_backend_init failed");
}

static void bind_everything(const char *pattern) {
    // The backend goes first: oneMKL's libraries bind only as its dependencies.
    look_for_devices(open_bound(backend_path));
    glob_t libraries;
    if (glob(bundled(pattern), 0, NULL, &libraries) != 0) errx(1, "nothing matches %s", bundled(pattern));
    for (size_t i = 0; i < libraries.gl_pathc; i++) open_bound(libraries.gl_pathv[i]);
    printf("the backend and %zu libraries load with every symbol bound\n", libraries.gl_pathc);
}

static void open_loader_through(const char *adapter) {
    setenv("UR_ADAPTERS_FORCE_LOAD", bundled(adapter), 1);
    void *backend = open_bound(backend_path);
    const char *loader = bundled("libze_loader.so.1");

    // A backend that calls Level Zero itself has loaded it, and the adapter gets that copy.
    void *linked = dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (linked) {
        if (linked != open_bound(loader)) errx(1, "the backend's Level Zero loader is not %s", loader);
        look_for_devices(backend);
        printf("%s shares the bundled Level Zero loader with the backend\n", adapter);
        return;
    }

    // An adapter that finds no GPU may close the loader again, so watch the file.
    int watch = inotify_init1(IN_NONBLOCK);
    if (watch < 0 || inotify_add_watch(watch, loader, IN_OPEN) < 0) err(1, "cannot watch %s", loader);
    look_for_devices(backend);
    struct inotify_event event;
    if (read(watch, &event, sizeof event) <= 0) errx(1, "%s did not open %s", adapter, loader);
    printf("%s opens the bundled Level Zero loader\n", adapter);
}

// SYCL chooses its adapters once, so each check needs a process of its own.
static bool passes(void (*check)(const char *), const char *argument) {
    pid_t child = fork();
    if (child == 0) {
        check(argument);
        exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0) err(1, "cannot run a child process");
    if (WIFSIGNALED(status)) warnx("loading %s ended with signal %d", argument, WTERMSIG(status));
    return status == 0;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: load BACKEND LIBRARY_FOLDER");
    backend_path = argv[1];
    library_folder = argv[2];
    bool passed = passes(bind_everything, "*.so*");
    passed &= passes(open_loader_through, "libur_adapter_level_zero.so.0");
    passed &= passes(open_loader_through, "libur_adapter_level_zero_v2.so.0");
    return passed ? 0 : 1;
}
