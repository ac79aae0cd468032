// What the runner does when Ollama loads it, before any of ggml-sycl runs.
#pragma once

#include <functional>
#include <string>

struct ggml_backend_reg;

#pragma GCC visibility push(hidden)

// Empty for a variable that is unset.
std::string variable(const char * name);

// What `work` prints in a child process, so that a crash there, or a library that can be started
// only once, leaves this process as it was.
std::string printed_by(const std::function<void()> & work);

// Why the Ollama beside the runner must not use it; empty if it may.
std::string other_release();

// Shows SYCL only the chosen GPUs, unless the owner has set Intel's own filters.
void select_gpus();

// Makes an integrated GPU's free memory what the host can spare.
void correct_shared_memory(ggml_backend_reg * backend);

#pragma GCC visibility pop
