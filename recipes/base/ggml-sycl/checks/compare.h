// Cases of our own: small graphs that run on the SYCL backend and on the CPU's, and must agree.
#pragma once

#include "ggml-backend.h"

#include <functional>
#include <random>
#include <string>
#include <vector>

// Makes a graph's input tensors. Every instance gives them the same values.
class Inputs {
  public:
    explicit Inputs(ggml_context * context) : context(context) {}

    // Values between -1 and 1.
    ggml_tensor * values(ggml_type type, int64_t ne0, int64_t ne1 = 1, int64_t ne2 = 1, int64_t ne3 = 1);
    // Integers below `limit`, which don't repeat within a row.
    ggml_tensor * indices(int limit, int64_t ne0, int64_t ne1 = 1);
    // Hides from each token the keys after it, and some that are not in use yet.
    ggml_tensor * causal_mask(int64_t keys, int64_t tokens, int64_t sequences);
    // Call once the tensors have memory.
    void upload() const;

  private:
    ggml_context * context;
    std::vector<std::function<void(std::mt19937 &)>> uploads;
};

// The largest normalised mean squared errors that pass.
constexpr double exact = 0;
constexpr double rounding = 1e-6;
// Each backend quantises or halves a product's activations in its own way.
constexpr double product = 5e-4;

constexpr ggml_type f32 = GGML_TYPE_F32, f16 = GGML_TYPE_F16;

struct Case {
    std::string name;
    double tolerance;
    std::function<ggml_tensor *(ggml_context *, Inputs &)> build;
    // The backend may leave this op to the CPU, but must be right if it takes it.
    bool may_refuse = false;
};

using Cases = std::vector<Case>;

// A case's graph, from a context `c` and its inputs `in`.
#define GRAPH(...) [=](ggml_context * c, Inputs & in) { return __VA_ARGS__; }

inline std::string label(const std::string & op, ggml_type type) { return op + " " + ggml_type_name(type); }

// Attention reads its keys and queries through views that put the heads last.
inline ggml_tensor * by_head(ggml_context * c, ggml_tensor * tensor) { return ggml_permute(c, tensor, 0, 2, 1, 3); }

using Result = std::vector<float>;

Result download(const ggml_tensor * tensor);

// The two backends, from their files.
struct Backends {
    Backends(const char * sycl_path, const char * cpu_path);
    Backends(const Backends &) = delete;
    ~Backends();

    // Runs the cases whose names hold `wanted`, with a line for each and a summary.
    bool agree_on(const Cases & cases, const std::string & wanted) const;

    ggml_backend_t sycl, cpu;
};
