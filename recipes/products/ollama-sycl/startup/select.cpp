// Picks the GPUs that OLLAMA_SYCL_DEVICE names. SYCL selects only by index, and a driver's order
// changes, so each start asks SYCL which index has which PCI address.
#include "startup.h"

#include <sycl/device.hpp>
#include <sycl/platform.hpp>

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

const char * const SELECTOR = "ONEAPI_DEVICE_SELECTOR";

struct Gpu {
    int index;
    std::string address;
    unsigned model;
    bool integrated;
    uint64_t memory;
};

// The driver of Debian 12, 1.3.24595, lists a GPU and then crashes on each kernel. Some
// distributions number no build.
bool can_compile(const sycl::device & device) {
    unsigned build = 0;
    sscanf(device.get_info<sycl::info::device::driver_version>().c_str(), "%*u.%*u.%u", &build);
    return build == 0 || build > 24595;
}

// Whether the kernel has given us an Intel card. An integrated GPU is always device 2 of bus 0.
bool has_card() {
    glob_t nodes{};
    glob("/sys/bus/pci/devices/*/drm/renderD*", 0, nullptr, &nodes);
    const bool found = std::any_of(nodes.gl_pathv, nodes.gl_pathv + nodes.gl_pathc, [](const std::string & node) {
        std::string vendor;
        std::ifstream(node.substr(0, node.rfind("/drm/")) + "/vendor") >> vendor;
        return vendor == "0x8086" && node.find(":00:02.") == std::string::npos &&
               access(("/dev/dri" + node.substr(node.rfind('/'))).c_str(), F_OK) == 0;
    });
    globfree(&nodes);
    return found;
}

// SYCL reads its selector once, and so is asked in a child.
std::vector<Gpu> all_gpus() {
    std::istringstream lines(printed_by([] {
        namespace intel = sycl::ext::intel::info::device;
        setenv(SELECTOR, "level_zero:*", 1);
        int index = 0;
        for (const sycl::device & device : sycl::device::get_devices()) {
            const bool has_address = device.has(sycl::aspect::ext_intel_pci_address);
            if (device.is_gpu() && can_compile(device)) {
                dprintf(STDOUT_FILENO, "\ngpu %d %s %u %d %lu\n", index,
                        has_address ? device.get_info<intel::pci_address>().c_str() : "unknown",
                        device.get_info<intel::device_id>(), device.get_info<sycl::info::device::host_unified_memory>(),
                        device.get_info<sycl::info::device::global_mem_size>());
            }
            index++;
        }
    }));
    std::vector<Gpu> gpus;
    for (std::string line, mark; std::getline(lines, line);) {
        Gpu gpu;
        std::istringstream words(line);
        words >> mark >> gpu.index >> gpu.address >> gpu.model >> gpu.integrated >> gpu.memory;
        if (words && mark == "gpu") gpus.push_back(gpu);
    }
    // The best first: a card, then the most memory, then the lowest address.
    std::sort(gpus.begin(), gpus.end(), [](const Gpu & a, const Gpu & b) {
        return std::tie(a.integrated, b.memory, a.address) < std::tie(b.integrated, a.memory, b.address);
    });
    return gpus;
}

// As `bundle setup --device` reads it.
bool is_chosen(const std::string & choice, const Gpu & gpu, const Gpu & best) {
    // A card that the driver misses works through Vulkan, unless Ollama is offered this in its place.
    if (choice.empty()) return gpu.model == best.model && !(gpu.integrated && has_card());
    if (choice == "discrete") return gpu.model == best.model && !gpu.integrated;
    if (choice == "cards") return !gpu.integrated;
    if (choice == "integrated") return gpu.integrated;
    if (choice == "all") return true;
    std::istringstream addresses(choice);
    for (std::string address; std::getline(addresses, address, ',');) {
        if (gpu.address == address || gpu.address == "0000:" + address) return true;
    }
    return false;
}

}  // namespace

void select_gpus() {
    for (const char * filter : {SELECTOR, "ZE_AFFINITY_MASK", "SYCL_DEVICE_ALLOWLIST"}) {
        if (!variable(filter).empty()) return;
    }
    std::string choice, indexes, addresses;
    for (unsigned char letter : variable("OLLAMA_SYCL_DEVICE")) {
        if (!isspace(letter)) choice += tolower(letter);
    }
    const std::vector<Gpu> gpus = all_gpus();
    for (const Gpu & gpu : gpus) {
        if (!is_chosen(choice, gpu, gpus[0])) continue;
        indexes += (indexes.empty() ? "" : ",") + std::to_string(gpu.index);
        addresses += " " + gpu.address;
    }
    if (gpus.empty()) {
        fprintf(stderr, "ollama-sycl: Level Zero lists no usable GPU; `bundle doctor` says why\n");
    } else if (indexes.empty()) {
        fprintf(stderr, "ollama-sycl: no GPU matches OLLAMA_SYCL_DEVICE=%s; `bundle doctor` says why\n", choice.c_str());
    } else {
        fprintf(stderr, "ollama-sycl: using%s\n", addresses.c_str());
    }
    // With none chosen, an index past the last.
    setenv(SELECTOR, ("level_zero:" + (indexes.empty() ? "255" : indexes)).c_str(), 1);
}
