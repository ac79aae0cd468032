// Runs each case, or a whole model, on the SYCL backend and on Ollama's CPU backend, and compares the results.
// Usage: ops SYCL_BACKEND OLLAMA_CPU_BACKEND matched|llama-cpp|model [PART_OF_A_NAME]
#include "device.h"
#include "ops.h"

#include <algorithm>
#include <cstdio>
#include <err.h>

namespace {

bool check_model(ggml_backend_t sycl, ggml_backend_t cpu) {
    // Each backend quantises a product's activations in its own way, and four layers add that up.
    constexpr double tolerance = 2e-3;
    int failed = 0, most_splits = 0;
    for (int tokens : {32, 1}) {
        printf("a whole model, batch %-4d", tokens);
        const ModelRun expected = run_model({cpu}, tokens), actual = run_model({sycl, cpu}, tokens);
        failed += !judge_model(actual.splits, normalised_error(actual.logits, expected.logits), tolerance);
        most_splits = std::max(most_splits, actual.splits);
    }
    summarise_models("transformer " + std::to_string(most_splits) + ", ", failed);
    return failed == 0;
}

}  // namespace

int main(int argc, char ** argv) {
    if (argc != 4 && argc != 5) errx(2, "usage: ops SYCL_BACKEND OLLAMA_CPU_BACKEND matched|llama-cpp|model [PART_OF_A_NAME]");
    begin_check();
    const Backends backends(argv[1], argv[2]);
    const std::string mode = argv[3];
    if (mode == "model") return check_model(backends.sycl, backends.cpu) ? 0 : 1;
    return backends.agree_on(model_cases(mode == "llama-cpp"), argc == 5 ? argv[4] : "") ? 0 : 1;
}
