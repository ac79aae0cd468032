// For an integrated GPU, Level Zero's free memory is the host's `MemFree`, which any download
// brings near zero, and SYCL's is all of the memory. `MemAvailable` is what can be had.
#include "startup.h"

#include "ggml-backend-impl.h"

#include <sycl/device.hpp>
#include <sycl/platform.hpp>

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

namespace {

// A machine has one integrated GPU at most.
size_t shared_total;
decltype(ggml_backend_device_i::get_props) upstream_props;

size_t available() {
    std::ifstream facts("/proc/meminfo");
    size_t kibibytes;
    for (std::string word; facts >> word;) {
        if (word == "MemAvailable:" && facts >> kibibytes) return kibibytes << 10;
    }
    return SIZE_MAX;
}

void get_memory(ggml_backend_dev_t, size_t * free, size_t * total) {
    *total = shared_total;
    *free  = std::min(shared_total, available());
}

void get_props(ggml_backend_dev_t device, ggml_backend_dev_props * props) {
    upstream_props(device, props);
    get_memory(device, &props->memory_free, &props->memory_total);
}

}  // namespace

void correct_shared_memory(ggml_backend_reg * backend) {
    // In WSL2 the GPU's memory is that of Windows, and not of this kernel.
    if (!variable("GGML_SYCL_GET_MEM_API").empty() || access("/dev/dxg", F_OK) == 0) return;
    for (size_t index = 0; index < backend->iface.get_device_count(backend); index++) {
        ggml_backend_dev_t device = backend->iface.get_device(backend, index);
        for (const sycl::device & gpu : sycl::device::get_devices(sycl::info::device_type::gpu)) {
            if (!gpu.get_info<sycl::info::device::host_unified_memory>() ||
                gpu.get_info<sycl::info::device::name>() != device->iface.get_description(device)) {
                continue;
            }
            shared_total             = gpu.get_info<sycl::info::device::global_mem_size>();
            upstream_props           = device->iface.get_props;
            device->iface.get_memory = get_memory;
            device->iface.get_props  = get_props;
            return;
        }
    }
}
