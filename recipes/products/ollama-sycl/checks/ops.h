// A case of the `ops` check, and the inputs that it may ask for.
#pragma once

#include "ggml-backend.h"

#include <functional>
#include <string>
#include <vector>

// Makes a graph's input tensors. Every instance gives them the same values.
class Inputs {
  public:
    explicit Inputs(ggml_context * context) : context(context) {}

    // Values between -1 and 1.
    ggml_tensor * values(ggml_type type, int64_t ne0, int64_t ne1 = 1, int64_t ne2 = 1);
    // Integers below `limit`, which don't repeat within a row.
    ggml_tensor * indices(int limit, int64_t ne0, int64_t ne1 = 1);
    // Call once the tensors have memory.
    void upload() const;

  private:
    struct Input {
        ggml_tensor * tensor;
        int index_limit;
    };
    ggml_context * context;
    std::vector<Input> inputs;
};

struct Case {
    std::string name;
    // The largest normalised mean squared error that passes.
    double tolerance;
    std::function<ggml_tensor *(ggml_context *, Inputs &)> build;
    // The backend may leave this op to the CPU, but must be right if it takes it.
    bool may_refuse = false;
};

// A `newer` ggml-sycl may not refuse what it was chosen for.
std::vector<Case> model_cases(bool newer);

using Result = std::vector<float>;

Result download(const ggml_tensor * tensor);

struct ModelRun {
    Result logits;
    int splits;
};

// The weights go to the first of `backends`, and the last is the CPU.
ModelRun run_model(std::vector<ggml_backend_t> backends, int tokens);
