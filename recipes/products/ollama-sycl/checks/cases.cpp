// The ops and types of transformers and hybrid models, in the shapes that take different paths through the backend.
#include "ops.h"

namespace {

constexpr int width = 512, head_width = 64, heads = 6, context_length = 96, prompt = 32;

using ::label;

std::string label(const std::string & op, ggml_type type, int tokens) {
    return label(op, type) + ", batch " + std::to_string(tokens);
}

void add_weight_products(Cases & cases) {
    // One token, a few and a prompt each have kernels of their own.
    for (ggml_type type : {f32, f16, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0,
                           GGML_TYPE_Q2_K, GGML_TYPE_Q3_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q6_K,
                           GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4}) {
        for (int tokens : {1, 4, prompt}) {
            cases.push_back({label("MUL_MAT", type, tokens), product,
                             GRAPH(ggml_mul_mat(c, in.values(type, width, 64), in.values(f32, width, tokens)))});
        }
    }
    constexpr int experts = 8, used = 2;
    for (ggml_type type : {GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_MXFP4}) {
        for (int tokens : {1, prompt}) {
            cases.push_back({label("MUL_MAT_ID", type, tokens), product,
                             GRAPH(ggml_mul_mat_id(c, in.values(type, width, 64, experts), in.values(f32, width, used, tokens),
                                                   in.indices(experts, used, tokens)))});
        }
    }
    cases.push_back({"MUL_MAT f16 by f16, as in a convolution", product,
                     GRAPH(ggml_mul_mat(c, in.values(f16, width, 64), in.values(f16, width, prompt)))});
}

void add_attention(Cases & cases) {
    for (int key_heads : {heads, heads / 3}) {
        const std::string kind = key_heads == heads ? "attention" : "grouped attention";
        for (int tokens : {1, prompt}) {
            cases.push_back({label(kind + " KQ", f16, tokens), product,
                             GRAPH(ggml_mul_mat(c, by_head(c, in.values(f16, head_width, key_heads, context_length)),
                                                by_head(c, in.values(f32, head_width, heads, tokens))))});
            cases.push_back({label(kind + " KQV", f16, tokens), product, [=](ggml_context * c, Inputs & in) {
                ggml_tensor * cache = in.values(f16, 2 * context_length, head_width, key_heads);
                ggml_tensor * filled = ggml_view_3d(c, cache, context_length, head_width, key_heads, cache->nb[1], cache->nb[2], 0);
                return ggml_mul_mat(c, filled, in.values(f32, context_length, tokens, heads));
            }});
        }
    }
    for (ggml_type type : {f32, f16}) {
        cases.push_back({label("SOFT_MAX, mask", type), rounding,
                         GRAPH(ggml_soft_max_ext(c, in.values(f32, context_length, prompt, heads),
                                                 in.values(type, context_length, prompt), 0.125f, 0))});
        cases.push_back({label("SET_ROWS", type), rounding,
                         GRAPH(ggml_set_rows(c, in.values(type, width, context_length), in.values(f32, width, prompt),
                                             in.indices(context_length, prompt)))});
        cases.push_back({label("CPY to", type), rounding,
                         GRAPH(ggml_cpy(c, in.values(f32, width, prompt), in.values(type, width, prompt)))});
    }
    cases.push_back({"CONT", exact, GRAPH(ggml_cont(c, by_head(c, in.values(f32, head_width, prompt, heads))))});
}

void add_rope(Cases & cases) {
    for (auto [name, mode] : {std::pair{"ROPE", GGML_ROPE_TYPE_NORMAL}, {"ROPE NeoX", GGML_ROPE_TYPE_NEOX}}) {
        cases.push_back({name, rounding, [mode = mode](ggml_context * c, Inputs & in) {
            return ggml_rope(c, in.values(f32, head_width, heads, prompt), in.indices(512, prompt), head_width, mode);
        }});
    }
    for (auto [name, mode] : {std::pair{"M-RoPE", GGML_ROPE_TYPE_MROPE}, {"M-RoPE interleaved", GGML_ROPE_TYPE_IMROPE}}) {
        cases.push_back({name, rounding, [mode = mode](ggml_context * c, Inputs & in) {
            // Uneven, so that some dimensions fall outside every interleaved section.
            int sections[] = {20, 6, 6, 0};
            return ggml_rope_multi(c, in.values(f32, head_width, heads, prompt), in.indices(512, 4 * prompt), nullptr,
                                   head_width, sections, mode, 0, 10000, 1, 0, 1, 0, 0);
        }});
    }
}

void add_row_ops(Cases & cases) {
    const auto rows = [](Inputs & in) { return in.values(f32, width, prompt); };
    for (ggml_type type : {f32, f16, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0}) {
        cases.push_back({label("GET_ROWS", type), rounding,
                         GRAPH(ggml_get_rows(c, in.values(type, width, 64), in.indices(64, prompt)))});
    }
    cases.insert(cases.end(), {
        {"ADD", rounding, GRAPH(ggml_add(c, rows(in), rows(in)))},
        {"MUL, broadcast", rounding, GRAPH(ggml_mul(c, rows(in), in.values(f32, width)))},
        {"SCALE", rounding, GRAPH(ggml_scale(c, rows(in), 0.3f))},
        {"NORM", rounding, GRAPH(ggml_norm(c, rows(in), 1e-5f))},
        {"RMS_NORM", rounding, GRAPH(ggml_rms_norm(c, rows(in), 1e-5f))},
        {"RMS_NORM, wide", rounding, GRAPH(ggml_rms_norm(c, in.values(f32, 4096, 4), 1e-5f))},
        {"SILU", rounding, GRAPH(ggml_silu(c, rows(in)))},
        {"GELU", rounding, GRAPH(ggml_gelu(c, rows(in)))},
        {"TANH", rounding, GRAPH(ggml_tanh(c, rows(in)))},
        {"SWIGLU", rounding, GRAPH(ggml_swiglu_split(c, rows(in), rows(in)))},
        {"GEGLU", rounding, GRAPH(ggml_geglu_split(c, rows(in), rows(in)))},
        {"SUM_ROWS", rounding, GRAPH(ggml_sum_rows(c, rows(in)))},
        {"CONCAT", exact, GRAPH(ggml_concat(c, rows(in), rows(in), 1))},
        {"ARGSORT f32", exact, GRAPH(ggml_argsort(c, in.values(f32, 64, 4), GGML_SORT_ORDER_DESC))},
        {"ARGSORT i32", exact, GRAPH(ggml_argsort(c, in.indices(512, 64, 4), GGML_SORT_ORDER_ASC)), /* may_refuse */ true},
    });
}

// RMS_NORM with MUL, and a gated feed-forward layer, which a newer ggml-sycl fuses.
void add_fused(Cases & cases) {
    cases.push_back({"RMS_NORM, then MUL", rounding,
                     GRAPH(ggml_mul(c, ggml_rms_norm(c, in.values(f32, width, prompt), 1e-5f), in.values(f32, width)))});
    cases.push_back({"MUL_MAT twice, then SWIGLU", 10 * product, [](ggml_context * c, Inputs & in) {
        ggml_tensor * token = in.values(f32, width);
        ggml_tensor * gate = ggml_mul_mat(c, in.values(GGML_TYPE_Q4_K, width, 64), token);
        return ggml_swiglu_split(c, gate, ggml_mul_mat(c, in.values(GGML_TYPE_Q4_K, width, 64), token));
    }});
}

// Ollama builds the gated delta net of Qwen3.5 from these, a chunk of tokens at a time.
void add_recurrent(Cases & cases, bool may_refuse) {
    constexpr int chunk = 64;
    const auto chunks = [](Inputs & in) { return in.values(f32, chunk, chunk, heads); };
    cases.insert(cases.end(), {
        {"SSM_CONV", rounding, GRAPH(ggml_ssm_conv(c, in.values(f32, 3 + prompt, width), in.values(f32, 4, width)))},
        {"L2_NORM", rounding, GRAPH(ggml_l2_norm(c, chunks(in), 1e-6f))},
        {"SIGMOID", rounding, GRAPH(ggml_sigmoid(c, chunks(in)))},
        {"EXP", rounding, GRAPH(ggml_exp(c, chunks(in)))},
        {"PAD", exact, GRAPH(ggml_pad(c, chunks(in), 0, 7, 0, 0))},
        {"SOFTPLUS", rounding, GRAPH(ggml_softplus(c, chunks(in))), may_refuse},
        {"CUMSUM", rounding, GRAPH(ggml_cumsum(c, chunks(in))), may_refuse},
        {"TRI", exact, GRAPH(ggml_tri(c, chunks(in), GGML_TRI_TYPE_LOWER)), may_refuse},
        {"FILL", exact, GRAPH(ggml_fill(c, chunks(in), 1)), may_refuse},
        {"DIAG", exact, GRAPH(ggml_diag(c, in.values(f32, chunk))), may_refuse},
        {"SOLVE_TRI", rounding, [=](ggml_context * c, Inputs & in) {
            // A unit diagonal and small values below it keep the system well conditioned.
            ggml_tensor * below = ggml_tri(c, ggml_scale(c, chunks(in), 0.1f), GGML_TRI_TYPE_LOWER);
            ggml_tensor * unit = ggml_diag(c, ggml_fill(c, in.values(f32, chunk), 1));
            return ggml_solve_tri(c, ggml_add(c, below, unit), chunks(in), true, true, false);
        }, may_refuse},
        {"SSM_SCAN, as in Mamba 2", rounding, [](ggml_context * c, Inputs & in) {
            constexpr int state = 128, tokens = 4;
            const auto per_token = [&] { return in.values(f32, state, 1, tokens); };
            return ggml_ssm_scan(c, in.values(f32, state, head_width, heads), in.values(f32, head_width, heads, tokens),
                                 in.values(f32, heads, tokens), in.values(f32, 1, heads), per_token(), per_token(),
                                 in.indices(1, 1));
        }, may_refuse},
    });
}

void add_bf16(Cases & cases, bool may_refuse) {
    constexpr ggml_type bf16 = GGML_TYPE_BF16;
    cases.push_back({label("GET_ROWS", bf16), rounding,
                     GRAPH(ggml_get_rows(c, in.values(bf16, width, 64), in.indices(64, prompt))), may_refuse});
    for (int tokens : {1, 4, prompt}) {
        cases.push_back({label("MUL_MAT", bf16, tokens), product,
                         GRAPH(ggml_mul_mat(c, in.values(bf16, width, 64), in.values(f32, width, tokens))), may_refuse});
    }
}

}  // namespace

Cases model_cases(bool newer) {
    Cases cases;
    add_row_ops(cases);
    add_rope(cases);
    add_attention(cases);
    add_weight_products(cases);
    add_fused(cases);
    add_recurrent(cases, !newer);
    add_bf16(cases, !newer);
    return cases;
}
