// A small made-up transformer, whole, placed by ggml's scheduler as Ollama's models are.
#include "ops.h"

#include "ggml-alloc.h"

#include <cmath>
#include <err.h>

namespace {

constexpr int layers = 4, width = 512, heads = 8, key_heads = 2, head_width = width / heads, words = 1024;

struct Builder {
    ggml_context * c;
    Inputs & weights;
    int tokens;

    // Weights lie between -1 and 1, so each product is scaled back to about that size.
    ggml_tensor * project(ggml_tensor * x, ggml_type type, int rows) const {
        return ggml_scale(c, ggml_mul_mat(c, weights.values(type, x->ne[0], rows), x), 1 / std::sqrt(x->ne[0]));
    }

    ggml_tensor * normalise(ggml_tensor * x) const {
        return ggml_mul(c, ggml_rms_norm(c, x, 1e-5f), weights.values(f32, width));
    }

    ggml_tensor * attend(ggml_tensor * x, ggml_tensor * positions) const {
        const auto by_head = [&](int count) {
            return ggml_reshape_3d(c, project(x, GGML_TYPE_Q8_0, count * head_width), head_width, count, tokens);
        };
        const auto rotated = [&](int count) {
            return ggml_permute(c, ggml_rope(c, by_head(count), positions, head_width, 0), 0, 2, 1, 3);
        };
        ggml_tensor * queries = rotated(heads);
        ggml_tensor * keys = ggml_cast(c, ggml_cont(c, rotated(key_heads)), GGML_TYPE_F16);
        ggml_tensor * values = ggml_cont(c, ggml_permute(c, by_head(key_heads), 1, 2, 0, 3));
        ggml_tensor * scores = ggml_soft_max_ext(c, ggml_mul_mat(c, keys, queries), nullptr, 0.125f, 0);
        ggml_tensor * mixed = ggml_permute(c, ggml_mul_mat(c, values, scores), 0, 2, 1, 3);
        return project(ggml_cont_2d(c, mixed, width, tokens), GGML_TYPE_Q4_K, width);
    }

    ggml_tensor * feed_forward(ggml_tensor * x) const {
        ggml_tensor * gate = project(x, GGML_TYPE_Q4_K, 2 * width);
        return project(ggml_swiglu_split(c, gate, project(x, GGML_TYPE_Q4_0, 2 * width)), GGML_TYPE_Q6_K, width);
    }
};

// Gives the tensors of `context` memory on `backend`, and marks them as weights, which draw their ops there.
ggml_backend_buffer_t place(ggml_context * context, const Inputs & tensors, ggml_backend_t backend) {
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    if (!buffer) errx(1, "the model: out of memory");
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    tensors.upload();
    return buffer;
}

}  // namespace

ModelRun run_model(std::vector<ggml_backend_t> backends, int tokens) {
    const auto new_context = [] { return ggml_init({4 << 20, nullptr, true}); };
    ggml_context *c = new_context(), *of_device = new_context(), *of_host = new_context();
    Inputs weights(of_device), on_host(of_host);
    const Builder build{c, weights, tokens};

    ggml_tensor * embeddings = on_host.values(GGML_TYPE_Q8_0, width, words);
    ggml_tensor * x = ggml_get_rows(c, embeddings, on_host.indices(words, tokens));
    ggml_tensor * positions = weights.indices(tokens, tokens);
    for (int layer = 0; layer < layers; layer++) {
        x = ggml_add(c, build.attend(build.normalise(x), positions), x);
        x = ggml_add(c, build.feed_forward(build.normalise(x)), x);
    }
    ggml_tensor * logits = build.project(build.normalise(x), GGML_TYPE_Q6_K, words);
    ggml_set_output(logits);
    ggml_cgraph * graph = ggml_new_graph(c);
    ggml_build_forward_expand(graph, logits);

    const ggml_backend_buffer_t buffers[] = {place(of_device, weights, backends.front()), place(of_host, on_host, backends.back())};
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(backends.data(), nullptr, backends.size(), GGML_DEFAULT_GRAPH_SIZE, false, false);
    if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) errx(1, "the model failed");
    const ModelRun run{download(logits), ggml_backend_sched_get_n_splits(scheduler)};

    ggml_backend_sched_free(scheduler);
    for (ggml_backend_buffer_t buffer : buffers) ggml_backend_buffer_free(buffer);
    for (ggml_context * context : {c, of_device, of_host}) ggml_free(context);
    return run;
}
