// What the `ops` and `models` checks of Ollama 0.24 run.
#pragma once

#include "compare.h"

// A `newer` ggml-sycl may not refuse what it was chosen for.
Cases model_cases(bool newer);

struct ModelRun {
    Result logits;
    int splits;
};

// The weights go to the first of `backends`, and the last is the CPU.
ModelRun run_model(std::vector<ggml_backend_t> backends, int tokens);
