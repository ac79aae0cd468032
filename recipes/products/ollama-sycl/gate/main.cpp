// The ABI gate: fails, naming the first difference, unless a backend fits Ollama's libggml-base.
//
// It is compiled with the headers that the backend was compiled with, and linked
// to Ollama's library. Usage: gate OLLAMA_CPU_BACKEND SYCL_BACKEND
#include "gate.h"

#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <initializer_list>
#include <unistd.h>

namespace {

constexpr unsigned seconds_per_action = 120;
const char * volatile current_action = "start";

void report_signal(int signal) {
    const char * event = signal == SIGALRM ? "hung" : "crashed";
    for (const char * part : {"ABI gate: ", event, " while trying to ", +current_action, "\n"}) {
        if (write(STDERR_FILENO, part, strlen(part)) < 0) break;
    }
    _exit(1);
}

}  // namespace

void trying(const char * action) {
    current_action = action;
    // Set each time, because the CPU device's compiler installs handlers of its own.
    for (int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGALRM}) signal(number, report_signal);
    alarm(seconds_per_action);
}

void differ(const char * format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("ABI gate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    _exit(1);
}

ggml_backend_reg_t load_backend(const char * path) {
    void * library = dlopen(path, RTLD_NOW);
    void * init = library ? dlsym(library, "ggml_backend_init") : nullptr;
    if (!init) differ("%s", dlerror());
    ggml_backend_reg_t backend = reinterpret_cast<ggml_backend_init_t>(init)();
    if (backend->api_version != GGML_BACKEND_API_VERSION) {
        differ("%s has backend API version %d, and the headers %d", path, backend->api_version,
               GGML_BACKEND_API_VERSION);
    }
    return backend;
}

int main(int argc, char ** argv) {
    if (argc != 3) differ("usage: gate OLLAMA_CPU_BACKEND SYCL_BACKEND");
    setvbuf(stdout, nullptr, _IOLBF, 0);

    trying("read Ollama's op and type tables");
    printf("%d table entries agree\n", compare_tables());

    trying("load Ollama's CPU backend");
    ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(load_backend(argv[1]), 0);
    printf("%d offsets and sizes agree\n", compare_layouts(cpu));

    trying("load the backend");
    drive_backend(load_backend(argv[2]), cpu);
    puts("the backend sizes, uploads, computes and frees through Ollama's libggml-base");
    trying("exit");
}
