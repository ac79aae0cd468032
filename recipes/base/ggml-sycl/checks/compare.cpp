// Fills in a case's inputs, runs it on both backends, and compares the results.
#include "compare.h"
#include "device.h"

#include "ggml-alloc.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <dlfcn.h>
#include <err.h>
#include <numeric>
#include <optional>

namespace {

void store(ggml_tensor * tensor, const std::vector<float> & values) {
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_quantize_chunk(tensor->type, values.data(), bytes.data(), 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
}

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

}  // namespace

ggml_tensor * Inputs::values(ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    ggml_tensor * tensor = ggml_new_tensor_4d(context, type, ne0, ne1, ne2, ne3);
    uploads.push_back([=](std::mt19937 & random) {
        std::vector<float> values(ggml_nelements(tensor));
        for (float & value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
        store(tensor, values);
    });
    return tensor;
}

ggml_tensor * Inputs::indices(int limit, int64_t ne0, int64_t ne1) {
    ggml_tensor * tensor = ggml_new_tensor_2d(context, GGML_TYPE_I32, ne0, ne1);
    uploads.push_back([=](std::mt19937 & random) {
        std::vector<int32_t> indices(limit);
        std::iota(indices.begin(), indices.end(), 0);
        for (int64_t row = 0; row < ne1; row++) {
            std::shuffle(indices.begin(), indices.end(), random);
            ggml_backend_tensor_set(tensor, indices.data(), row * tensor->nb[1], tensor->nb[1]);
        }
    });
    return tensor;
}

ggml_tensor * Inputs::causal_mask(int64_t keys, int64_t tokens, int64_t sequences) {
    ggml_tensor * tensor = ggml_new_tensor_4d(context, f16, keys, tokens, 1, sequences);
    uploads.push_back([=](std::mt19937 &) {
        std::vector<float> values(ggml_nelements(tensor), -INFINITY);
        for (int64_t row = 0; row < tokens * sequences; row++) {
            // Each sequence has a length of its own.
            const int64_t before = (keys - tokens) * 7 / (8 + 4 * (row / tokens));
            const int64_t own = before + row % tokens;
            // ALiBi multiplies these by a head's slope.
            for (int64_t key = 0; key <= own; key++) values[row * keys + key] = -float((own - key) % 4);
        }
        store(tensor, values);
    });
    return tensor;
}

void Inputs::upload() const {
    std::mt19937 random;
    for (const auto & upload : uploads) upload(random);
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

Backends::Backends(const char * sycl_path, const char * cpu_path) : sycl(start_backend(sycl_path)), cpu(start_backend(cpu_path)) {
    ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(ggml_backend_get_device(sycl), &properties);
    introduce(properties.description, properties.device_id);
}

Backends::~Backends() {
    ggml_backend_free(sycl);
    ggml_backend_free(cpu);
}

bool Backends::agree_on(const Cases & cases, const std::string & wanted) const {
    int passed = 0, refused = 0, failed = 0;
    for (const Case & test : cases) {
        if (test.name.find(wanted) == std::string::npos) continue;
        printf("%-63s ", test.name.c_str());
        const std::optional<Result> actual = run(test, sycl);
        if (!actual) {
            puts(test.may_refuse ? "left to the CPU" : "FAILED: not supported");
            (test.may_refuse ? refused : failed)++;
        } else if (is_simulated()) {
            puts("launched");
            passed++;
        } else {
            const std::optional<Result> expected = run(test, cpu);
            if (!expected) errx(1, "the CPU backend refuses %s", test.name.c_str());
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
