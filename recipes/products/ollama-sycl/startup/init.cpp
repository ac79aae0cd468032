// The runner's entry point, which the link puts in place of ggml-sycl's `ggml_backend_init`.
#include "startup.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "ggml-sycl.h"

std::string variable(const char * name) {
    const char * value = getenv(name);
    return value ? value : "";
}

std::string printed_by(const std::function<void()> & work) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return "";
    const pid_t child = fork();
    if (child == 0) {
        // Go's handlers would wait for threads that a child does not have.
        for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDOUT_FILENO);
        try {
            work();
        } catch (const std::exception & error) {
            dprintf(STDERR_FILENO, "ollama-sycl: %s\n", error.what());
        }
        _exit(0);
    }
    close(ends[1]);
    std::string printed;
    char buffer[1024];
    for (ssize_t count; (count = TEMP_FAILURE_RETRY(read(ends[0], buffer, sizeof buffer))) > 0;) {
        printed.append(buffer, count);
    }
    close(ends[0]);
    if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return printed;
}

static std::string contents(const std::string & path) {
    std::string text;
    std::getline(std::ifstream(path), text, '\xff');
    return text;
}

static std::string between(const std::string & text, const std::string & opening, const char * ends) {
    const size_t found = text.find(opening), start = found + opening.size();
    return found == std::string::npos ? "" : text.substr(start, text.find_first_of(ends, start) - start);
}

// The release is read from the manifest, so that releases with one llama.cpp share this library.
std::string other_release() {
    Dl_info self;
    if (!dladdr(reinterpret_cast<void *>(&other_release), &self)) return "";
    const std::string file = self.dli_fname, folder = file.substr(0, file.rfind('/'));
    const std::string wanted = between(contents(folder + "/.bundle/manifest.json"), "\"version\": \"", "\"");
    const std::string program = folder + "/../../../bin/ollama";
    if (wanted.empty() || access(program.c_str(), X_OK) != 0) return "";
    std::string found = between(printed_by([&] {
        // No server listens on port 0, so the answer is the file's and not a running server's.
        setenv("OLLAMA_HOST", "127.0.0.1:0", 1);
        execl(program.c_str(), "ollama", "--version", nullptr);
    }), "version is ", " \r\n");
    if (found.rfind('v', 0) == 0) found.erase(0, 1);
    // One that was built from source calls itself 0.0.0, and its owner has named its release.
    if (found.empty() || found == "0.0.0" || found == wanted) return "";
    return "the SYCL runner is for Ollama " + wanted + ", and this is " + found + ": run `bundle setup`";
}

// Ollama hides what its search for devices prints, unless that search fails.
static bool is_ollamas_search() {
    return contents("/proc/self/cmdline").find("--list-devices") != std::string::npos &&
           contents("/proc/" + std::to_string(getppid()) + "/comm") == "ollama\n";
}

static ggml_backend_reg * start() {
    if (const std::string reason = other_release(); !reason.empty()) {
        fprintf(stderr, "ollama-sycl: error: %s\n", reason.c_str());
        if (is_ollamas_search()) _exit(1);
        return nullptr;
    }
    // Without it, a buffer of over 4 GB is refused, or read at wrong addresses.
    const char * large_buffers = "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS";
    if (variable(large_buffers).empty()) setenv(large_buffers, "1", 1);
    select_gpus();
    ggml_backend_reg * backend = ggml_backend_sycl_reg();
    correct_shared_memory(backend);
    return backend;
}

extern "C" ggml_backend_reg * ollama_sycl_init() {
    static ggml_backend_reg * const backend = start();
    return backend;
}
