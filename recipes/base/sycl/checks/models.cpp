// Runs each model on the SYCL backend and on the CPU, and compares their logits as llama.cpp's
// test-llama-archs does, which made the models. Usage: models BACKEND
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
constexpr double tolerance = 1e-4;

int splits;

// llama.cpp gives the number nowhere but in its log.
void read_log(ggml_log_level level, const char * text, void *) {
    if (const char * found = strstr(text, "splits = ")) splits = atoi(found + strlen("splits = "));
    if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

// A prompt, and then single tokens: each has kernels of its own. `accelerator` is null for the CPU.
std::vector<float> logits(const char * path, ggml_backend_dev_t accelerator, bool flash_attention) {
    ggml_backend_dev_t devices[] = {accelerator, nullptr};
    llama_model_params loading = llama_model_default_params();
    loading.devices = devices;
    llama_model * model = llama_model_load_from_file(path, loading);
    if (!model) errx(1, "cannot load %s", path);

    llama_context_params running = llama_context_default_params();
    running.n_ctx = 256;
    running.n_threads = running.n_threads_batch = 1;
    running.flash_attn_type = flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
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
    setvbuf(stdout, nullptr, _IONBF, 0);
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
        for (bool flash_attention : {false, true}) {
            // The CPU device cannot compile the tile kernel.
            if (flash_attention && device() == "cpu") continue;
            printf("%-16s flash attention %-4s", name.c_str(), flash_attention ? "on" : "off");
            const std::vector<float> expected = logits(model.c_str(), nullptr, flash_attention);
            const double error = normalised_error(logits(model.c_str(), sycl, flash_attention), expected);
            failed += !judge_model(splits, error, tolerance);
            most_splits = std::max(most_splits, splits);
        }
        summary += name + " " + std::to_string(most_splits) + ", ";
    }
    summarise_models(summary, failed);
    return failed == 0 ? 0 : 1;
}
