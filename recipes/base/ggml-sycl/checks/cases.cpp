// The cases of flash attention, and one for each patch that fixes a wrong result.
// Usage: cases SYCL_BACKEND CPU_BACKEND attention|patches [PART_OF_A_NAME]
#include "compare.h"
#include "device.h"

#include <cmath>
#include <err.h>
#include <malloc.h>

namespace {

constexpr ggml_type q8_0 = GGML_TYPE_Q8_0, q4_0 = GGML_TYPE_Q4_0;

// One layer's flash attention, with the cache laid out as llama.cpp's is.
struct Attention {
    int head_size, tokens;
    ggml_type cache = f16;
    // How many heads share one of the cache's.
    int group = 1;
    int keys = 256, key_heads = 2, sequences = 1;
    // Heads of the cache that this layer does not read.
    int other_heads = 0;
    float alibi = 0, softcap = 0;
    bool has_sinks = false;

    ggml_tensor * operator()(ggml_context * c, Inputs & in) const {
        const auto cached = [&] {
            ggml_tensor * all = in.values(cache, head_size, key_heads + other_heads, keys + 32, sequences);
            return by_head(c, ggml_view_4d(c, all, head_size, key_heads, keys, sequences, all->nb[1], all->nb[2], all->nb[3], 0));
        };
        ggml_tensor * queries = by_head(c, in.values(f32, head_size, key_heads * group, tokens, sequences));
        ggml_tensor *k = cached(), *v = cached();
        // At the usual scale, all keys would weigh about the same, and a wrong one would hardly show.
        const float scale = 4 / std::sqrt(head_size);
        ggml_tensor * result = ggml_flash_attn_ext(c, queries, k, v, in.causal_mask(keys, tokens, sequences), scale, alibi, softcap);
        if (has_sinks) ggml_flash_attn_ext_add_sinks(result, ggml_scale(c, in.values(f32, key_heads * group), 8));
        return result;
    }

    Case named(const std::string & purpose, bool may_refuse = false) const {
        const std::string shape = ": head " + std::to_string(head_size) + ", batch " + std::to_string(tokens) + ",";
        return {label(purpose + shape, cache), product, *this, may_refuse};
    }
};

// The names give the kernel that the CPU device picks. A GPU gives some shapes to its matrix engines.
Cases attention_cases() {
    Cases cases;
    const auto add = [&](const char * purpose, const Attention & attention) { cases.push_back(attention.named(purpose)); };
    for (ggml_type cache : {f16, q8_0, q4_0}) {
        for (int size : {64, 128, 256}) add("vector", {.head_size = size, .tokens = 1, .cache = cache});
        for (int size : {32, 40, 64, 72, 80, 96, 112, 128, 256}) {
            if (size % ggml_blck_size(cache) == 0) add("tile", {.head_size = size, .tokens = 35, .cache = cache, .group = 2});
        }
    }
    add("vector", {.head_size = 128, .tokens = 2, .cache = q8_0});
    for (int size : {32, 64, 128, 256}) add("tile, grouped", {.head_size = size, .tokens = 1, .group = 4});
    add("tile, grouped", {.head_size = 128, .tokens = 8, .group = 4});
    // An embedding model has no cache, and so no padding.
    for (int tokens : {11, 75}) add("tile, embedding", {.head_size = 32, .tokens = tokens, .keys = tokens, .key_heads = 12});

    for (auto [kernel, tokens] : {std::pair<std::string, int>{"vector", 1}, {"tile", 35}}) {
        const auto with = [&, kernel = kernel](const char * feature, const Attention & attention) {
            add((kernel + ", " + feature).c_str(), attention);
        };
        with("three requests", {.head_size = 64, .tokens = tokens, .keys = 512, .sequences = 3});
        with("long context", {.head_size = 64, .tokens = tokens, .cache = q8_0, .keys = 4096, .key_heads = 1});
        with("ALiBi", {.head_size = 64, .tokens = tokens, .key_heads = 6, .alibi = 8});
        with("sinks", {.head_size = 64, .tokens = tokens, .has_sinks = true});
        with("soft cap", {.head_size = 128, .tokens = tokens, .softcap = 2});
    }
    for (ggml_type cache : {f16, q8_0, q4_0}) {
        add("oneMKL", {.head_size = 256, .tokens = 32, .cache = cache, .group = 2, .keys = 1024});
    }
    return cases;
}

// Each name starts with that of its patch. A release that needs no such patch must pass too.
Cases patch_cases() {
    Cases cases;
    for (int key_heads : {4, 16}) {
        cases.push_back({"sycl-batched-matmul: " + std::to_string(key_heads) + " heads of keys by 16 of queries", product,
                         GRAPH(ggml_mul_mat(c, by_head(c, in.values(f16, 64, key_heads, 32)), by_head(c, in.values(f32, 64, 16, 4))))});
    }
    for (int length : {512, 1024}) {
        cases.push_back({"sycl-softmax-memory: rows of " + std::to_string(length), rounding,
                         GRAPH(ggml_soft_max(c, in.values(f32, length, 64)))});
    }
    cases.push_back({"sycl-host-pool: 200 batched products", product, [](ggml_context * c, Inputs & in) {
        ggml_tensor *keys = in.values(f16, 64, 64, 2), *sum = in.values(f32, 64, 32, 4);
        for (int i = 0; i < 200; i++) sum = ggml_add(c, sum, ggml_mul_mat(c, keys, in.values(f32, 64, 32, 4)));
        return sum;
    }});
    cases.push_back({"sycl-expert-rows: 50 layers of experts", product, [](ggml_context * c, Inputs & in) {
        constexpr int experts = 4, used = 2, tokens = 64;
        ggml_tensor *weights = in.values(f32, 32, 32, experts), *sum = in.values(f32, 32, used, tokens);
        for (int i = 0; i < 50; i++) {
            ggml_tensor * chosen = in.indices(experts, used, tokens);
            sum = ggml_add(c, sum, ggml_mul_mat_id(c, weights, in.values(f32, 32, used, tokens), chosen));
        }
        return sum;
    }});

    // Ollama 0.24's backend has none of these. For later ones, other checks fail on a refusal.
    constexpr bool may_refuse = true;
    for (ggml_type type : {GGML_TYPE_Q2_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K}) {
        // The limit of llama.cpp's own test.
        cases.push_back({label("sycl-row-rounding:", type), 1e-7,
                         GRAPH(ggml_get_rows(c, in.values(type, 512, 64), in.indices(64, 32))), may_refuse});
    }
    const Attention two{.head_size = 64, .tokens = 32, .group = 2, .keys = 1024, .sequences = 2};
    const Attention view{.head_size = 256, .tokens = 32, .cache = q8_0, .group = 2, .keys = 1024, .other_heads = 2};
    cases.push_back(two.named("sycl-long-prompts, two requests", may_refuse));
    cases.push_back(view.named("sycl-long-prompts, some heads", may_refuse));
    return cases;
}

}  // namespace

int main(int argc, char ** argv) {
    const std::string suite = argc == 4 || argc == 5 ? argv[3] : "";
    if (suite != "attention" && suite != "patches") errx(2, "usage: cases SYCL_BACKEND CPU_BACKEND attention|patches [PART_OF_A_NAME]");
    begin_check();
    // Overwrites freed memory, so that a read of it gives a wrong result.
    if (suite == "patches") mallopt(M_PERTURB, 0x5a);
    const Backends backends(argv[1], argv[2]);
    return backends.agree_on(suite == "attention" ? attention_cases() : patch_cases(), argc == 5 ? argv[4] : "") ? 0 : 1;
}
