// Runs each case, or a whole model, on the SYCL backend and on Ollama's CPU backend, and compares the results.
// Usage: ops SYCL_BACKEND OLLAMA_CPU_BACKEND matched|llama-cpp|model [PART_OF_A_NAME]
#include "device.h"
#include "ops.h"

#include "ggml-alloc.h"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>
#include <err.h>
#include <numeric>
#include <optional>
#include <random>

ggml_tensor * Inputs::values(ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2) {
    inputs.push_back({ggml_new_tensor_3d(context, type, ne0, ne1, ne2), 0});
    return inputs.back().tensor;
}

ggml_tensor * Inputs::indices(int limit, int64_t ne0, int64_t ne1) {
    inputs.push_back({ggml_new_tensor_2d(context, GGML_TYPE_I32, ne0, ne1), limit});
    return inputs.back().tensor;
}

void Inputs::upload() const {
    std::mt19937 random;
    for (const auto & [tensor, index_limit] : inputs) {
        if (index_limit) {
            std::vector<int32_t> indices(index_limit);
            std::iota(indices.begin(), indices.end(), 0);
            for (int64_t row = 0; row < ggml_nrows(tensor); row++) {
                std::shuffle(indices.begin(), indices.end(), random);
                ggml_backend_tensor_set(tensor, indices.data(), row * tensor->nb[1], tensor->nb[1]);
            }
            continue;
        }
        std::vector<float> values(ggml_nelements(tensor));
        for (float & value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
        std::vector<char> bytes(ggml_nbytes(tensor));
        ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
        ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    }
}

Result download(const ggml_tensor * tensor) {
    Result result(ggml_nelements(tensor));
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, bytes.data(), 0, bytes.size());
    if (tensor->type == GGML_TYPE_F32) {
        std::copy_n(reinterpret_cast<float *>(bytes.data()), result.size(), result.begin());
    } else if (tensor->type == GGML_TYPE_I32) {
        std::copy_n(reinterpret_cast<int32_t *>(bytes.data()), result.size(), result.begin());
    } else {
        ggml_get_type_traits(tensor->type)->to_float(bytes.data(), result.data(), result.size());
    }
    return result;
}

namespace {

ggml_backend_t start_backend(const char * path) {
    void * library = dlopen(path, RTLD_NOW);
    void * init = library ? dlsym(library, "ggml_backend_init") : nullptr;
    if (!init) errx(1, "%s", dlerror());
    ggml_backend_reg_t registry = reinterpret_cast<ggml_backend_reg_t (*)()>(init)();
    if (ggml_backend_reg_dev_count(registry) == 0) errx(1, "%s finds no device", path);
    return ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), nullptr);
}

// Nothing, if the backend refuses one of the case's ops.
std::optional<Result> run(const Case & test, ggml_backend_t backend) {
    ggml_context * context = ggml_init({1 << 20, nullptr, true});
    Inputs inputs(context);
    ggml_tensor * output = test.build(context, inputs);
    ggml_cgraph * graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, output);

    ggml_tensor ** nodes = ggml_graph_nodes(graph);
    std::optional<Result> result;
    if (std::all_of(nodes, nodes + ggml_graph_n_nodes(graph),
                    [&](ggml_tensor * node) { return ggml_backend_supports_op(backend, node); })) {
        ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
        if (!buffer) errx(1, "%s: out of memory", test.name.c_str());
        inputs.upload();
        if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) {
            errx(1, "%s: %s failed", test.name.c_str(), ggml_backend_name(backend));
        }
        result = download(output);
        ggml_backend_buffer_free(buffer);
    }
    ggml_free(context);
    return result;
}

bool check_cases(ggml_backend_t sycl, ggml_backend_t cpu, bool newer, const std::string & wanted) {
    int passed = 0, refused = 0, failed = 0;
    for (const Case & test : model_cases(newer)) {
        if (test.name.find(wanted) == std::string::npos) continue;
        printf("%-44s", test.name.c_str());
        const std::optional<Result> expected = run(test, cpu);
        if (!expected) errx(1, "Ollama's CPU backend refuses %s", test.name.c_str());
        const std::optional<Result> actual = run(test, sycl);
        if (!actual) {
            puts(test.may_refuse ? "left to the CPU" : "FAILED: not supported");
            (test.may_refuse ? refused : failed)++;
        } else if (is_simulated()) {
            puts("launched");
            passed++;
        } else {
            const double error = normalised_error(*actual, *expected);
            const bool agrees = error <= test.tolerance;  // False for NaN.
            printf(agrees ? "NMSE %.1e\n" : "FAILED: NMSE %.1e, above %.0e\n", error, test.tolerance);
            (agrees ? passed : failed)++;
        }
    }
    printf("%s: %d cases %s, %d left to the CPU, %d failed%s\n", ggml_backend_dev_description(ggml_backend_get_device(sycl)),
           passed, is_simulated() ? "launched" : "agree", refused, failed, is_simulated() ? ("; " + simulation_note()).c_str() : "");
    return failed == 0 && passed > 0;
}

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
    // Unbuffered, so that a crash or a hang leaves the case's name as the last output.
    setvbuf(stdout, nullptr, _IONBF, 0);
    ggml_backend_t sycl = start_backend(argv[1]);
    ggml_backend_t cpu = start_backend(argv[2]);
    ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(ggml_backend_get_device(sycl), &properties);
    introduce(properties.description, properties.device_id);

    const std::string mode = argv[3];
    const bool passed = mode == "model" ? check_model(sycl, cpu) : check_cases(sycl, cpu, mode == "llama-cpp", argc == 5 ? argv[4] : "");
    ggml_backend_free(sycl);
    ggml_backend_free(cpu);
    return passed ? 0 : 1;
}
