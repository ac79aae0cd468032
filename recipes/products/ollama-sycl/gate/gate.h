// What the parts of the ABI gate share.
#pragma once

#include "ggml-backend-impl.h"

// Names what is being tried, so that a crash or a hang can be reported as a difference.
void trying(const char * action);

// Prints the difference and fails the gate.
[[noreturn]] __attribute__((format(printf, 1, 2))) void differ(const char * format, ...);

ggml_backend_reg_t load_backend(const char * path);

// Each returns how many facts it compared.
int compare_tables();
int compare_layouts(ggml_backend_dev_t cpu);

void drive_backend(ggml_backend_reg_t backend, ggml_backend_dev_t cpu);

// Only Ollama's libggml-base has these.
extern "C" {
void ggml_backend_dev_reset(ggml_backend_dev_t device);
void ggml_backend_sched_set_batch_size(ggml_backend_sched_t sched, int batch_size);
}
