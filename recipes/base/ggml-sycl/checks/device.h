// What the check programs share: the device that they run on, and how results are compared.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

// cpu, gpu or sim.
inline std::string device() {
    const char * name = getenv("CHECKED_DEVICE");
    return name ? name : "gpu";
}

// A simulated GPU compiles and takes each kernel, and executes none.
inline bool is_simulated() { return device() == "sim"; }

// Comes before the backend is loaded.
inline void begin_check() {
    // A crash or a hang then leaves the case's name as the last output.
    setvbuf(stdout, nullptr, _IONBF, 0);

    // oneDNN has no f16 products for the CPU device. Later builds see that for themselves, and
    // must be checked with their own choice.
    constexpr int first_known_to_ask = 11434;
    const char * version = getenv("LLAMA_CPP_VERSION");
    int build;
    if (device() == "cpu" && version && sscanf(version, "b%d", &build) == 1 && build < first_known_to_ask) {
        printf("oneDNN is turned off, since %s cannot do without its f16 products\n", version);
        setenv("GGML_SYCL_DISABLE_DNN", "1", 1);
        setenv("GGML_SYCL_ENABLE_DNN", "0", 1);
        // Or long prompts would try oneDNN, fall back to the tile kernel, and never reach oneMKL's.
        setenv("GGML_SYCL_FA_ONEDNN", "0", 1);
    }
}

// The driver keeps a file for each module that it compiles, and each of ours holds one kernel.
inline int kernels_compiled() {
    int count = 0;
    for (const auto & file : std::filesystem::recursive_directory_iterator(getenv("NEO_CACHE_DIR"))) {
        count += file.path().extension() == ".l0_cache" || file.path().extension() == ".cl_cache";
    }
    return count;
}

// The end of a summary on a simulated GPU.
inline std::string simulation_note() {
    return std::to_string(kernels_compiled()) + " kernels compiled, no value compared";
}

inline double normalised_error(const std::vector<float> & actual, const std::vector<float> & expected) {
    double error = 0, norm = 0;
    for (size_t i = 0; i < expected.size(); i++) {
        const double difference = double{actual[i]} - expected[i];
        error += difference * difference;
        norm += double{expected[i]} * expected[i];
    }
    return error / norm;
}

inline void introduce(const char * description, const char * pci_address) {
    printf("%s, PCI address %s\n", description, pci_address ? pci_address : "unknown");
}

// Ends the line of one run of a whole model. Its embeddings are looked up on the CPU, and all
// else must stay on the device: that makes two splits.
inline bool judge_model(int splits, double error, double tolerance) {
    const bool passes = splits == 2 && (is_simulated() || error <= tolerance);
    printf("%s%d graph splits", passes ? "" : "FAILED: ", splits);
    printf(is_simulated() ? "\n" : ", NMSE %.1e\n", error);
    return passes;
}

inline void summarise_models(const std::string & splits, int failed) {
    printf("graph splits: %s%d failed; %s\n", splits.c_str(), failed,
           is_simulated() ? simulation_note().c_str() : "compared with the CPU");
}
