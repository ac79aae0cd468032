// Runs each model on the SYCL backend and on the CPU, and compares their logits. llama.cpp's
// test-llama-archs made the models. Usage: models BACKEND
#include "device.h"

#include "ggml-backend.h"
#include "llama.h"

#include <cstdio>
#include <cstring>
#include <err.h>
#include <set>

namespace {

constexpr const char * folder = "/in/test-models/models";
constexpr int prompt_length = 64, generated = 2;
// Products in f16 and a quantised cache stay far below this, and a wrong kernel goes far above.
constexpr double tolerance = 5e-4;

struct Setting {
    const char * name;
    llama_flash_attn_type flash_attention;
    ggml_type cache;
};

// `bundle setup` turns flash attention on, and an owner may then quantise the cache.
constexpr Setting settings[] = {
    {"flash attention off", LLAMA_FLASH_ATTN_TYPE_DISABLED, GGML_TYPE_F16},
    {"flash attention on", LLAMA_FLASH_ATTN_TYPE_ENABLED, GGML_TYPE_F16},
    {"with a q8_0 cache", LLAMA_FLASH_ATTN_TYPE_ENABLED, GGML_TYPE_Q8_0},
};

int splits;

// llama.cpp gives the number nowhere but in its log.
void read_log(ggml_log_level level, const char * text, void *) {
    if (const char * found = strstr(text, "splits = ")) splits = atoi(found + strlen("splits = "));
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

// A prompt, and then single tokens: each has kernels of its own. `accelerator` is null for the CPU.
std::vector<float> logits(const char * path, ggml_backend_dev_t accelerator, const Setting & setting) {
    ggml_backend_dev_t devices[] = {accelerator, nullptr};
    llama_model_params loading = llama_model_default_params();
    loading.devices = devices;
    llama_model * model = llama_model_load_from_file(path, loading);
    if (!model) errx(1, "cannot load %s", path);

    llama_context_params running = llama_context_default_params();
    running.n_ctx = 256;
    running.n_threads = running.n_threads_batch = 1;
    running.flash_attn_type = setting.flash_attention;
    running.type_k = running.type_v = setting.cache;
    splits = 0;
    llama_context * context = llama_init_from_model(model, running);
    if (!context) errx(1, "cannot start %s", path);

    const int words = llama_vocab_n_tokens(llama_model_get_vocab(model));
    std::vector<llama_token> tokens(prompt_length + generated);
    for (size_t i = 0; i < tokens.size(); i++) tokens[i] = (i * 37 + 11) % words;
    std::vector<float> all;
    for (size_t done = 0, count = prompt_length; done < tokens.size(); done += count, count = 1) {
        if (llama_decode(context, llama_batch_get_one(&tokens[done], count)) != 0) errx(1, "cannot run %s", path);
        const float * last = llama_get_logits_ith(context, -1);
        all.insert(all.end(), last, last + words);
    }
    llama_free(context);
    llama_model_free(model);
    return all;
}

}  // namespace

int main(int argc, char ** argv) {
    if (argc != 2) errx(2, "usage: models BACKEND");
    begin_check();
    llama_log_set(read_log, nullptr);
    setenv("GGML_BACKEND_PATH", argv[1], 1);
    ggml_backend_load_all();
    ggml_backend_dev_t sycl = ggml_backend_dev_by_name("SYCL0");
    if (!sycl) errx(1, "%s finds no device", argv[1]);
    ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(sycl, &properties);
    introduce(properties.description, properties.device_id);

    int failed = 0;
    std::string summary;
    for (const std::filesystem::path & model : std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
        const std::string name = model.stem();
        // The host reads back which experts were chosen, and a simulated GPU chooses none.
        if (is_simulated() && name.find("-moe") != std::string::npos) continue;
        int most_splits = 0;
        for (const Setting & setting : settings) {
            printf("%-16s %-20s", name.c_str(), setting.name);
            const std::vector<float> expected = logits(model.c_str(), nullptr, setting);
            const double error = normalised_error(logits(model.c_str(), sycl, setting), expected);
            failed += !judge_model(splits, error, tolerance);
            most_splits = std::max(most_splits, splits);
        }
        summary += name + " " + std::to_string(most_splits) + ", ";
    }
    summarise_models(summary, failed);
    return failed == 0 ? 0 : 1;
}
