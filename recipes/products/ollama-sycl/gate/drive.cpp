// Takes the built backend through what Ollama does to load and run a model.
#include "gate.h"

#include "ggml-alloc.h"

#include <cstdlib>
#include <cstring>
#include <thread>

namespace {

constexpr int upload_threads = 8;
constexpr int row_length = 4096;

void * volatile watched;
volatile bool watched_was_deleted;

// Templates, so that headers without these members reach the layout comparison.
template <class Type> void set_sizing_pass(Type * type, bool on) {
    if constexpr (requires { type->no_alloc; }) type->no_alloc = on;
}

template <class Properties> void check_identity(const Properties & properties, const char * library) {
    if constexpr (requires { properties.id, properties.library; }) {
        if (!properties.id || !*properties.id) differ("the backend leaves ggml_backend_dev_props.id empty");
        if (!properties.library || strcmp(properties.library, library) != 0) {
            differ("the backend does not set ggml_backend_dev_props.library to %s", library);
        }
    }
}

void check_device(ggml_backend_reg_t backend, ggml_backend_dev_t device) {
    trying("read the device's properties");
    if (ggml_backend_dev_backend_reg(device) != backend) differ("the backend has ggml_backend_device.reg elsewhere");
    ggml_backend_dev_props properties;
    ggml_backend_dev_get_props(device, &properties);
    size_t free, total;
    ggml_backend_dev_memory(device, &free, &total);
    if (properties.memory_total != total) differ("the backend has ggml_backend_dev_props.memory_total elsewhere");
    check_identity(properties, ggml_backend_reg_name(backend));
}

void check_buffer_type(ggml_backend_buffer_type_t type, ggml_backend_dev_t device) {
    trying("allocate and free a buffer");
    if (ggml_backend_buft_get_device(type) != device) differ("the backend has ggml_backend_buffer_type.device elsewhere");
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(type, 1024);
    if (!buffer) differ("the backend cannot allocate a %s buffer", ggml_backend_buft_name(type));
    watched = buffer;
    watched_was_deleted = false;
    ggml_backend_buffer_free(buffer);
    if (!watched_was_deleted) differ("neither Ollama nor the backend deletes a %s buffer", ggml_backend_buft_name(type));
}

ggml_context * new_context() { return ggml_init({.mem_size = 1 << 20, .mem_buffer = nullptr, .no_alloc = true}); }

void run_sizing_pass(ggml_backend_dev_t device) {
    trying("run a sizing pass");
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
    ggml_context * context = new_context();
    ggml_tensor * weights = ggml_new_tensor_2d(context, GGML_TYPE_Q4_0, 256, 64);
    ggml_tensor * product = ggml_mul_mat(context, weights, ggml_new_tensor_1d(context, GGML_TYPE_F32, 256));
    set_sizing_pass(type, true);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(context, type);
    set_sizing_pass(type, false);
    if (!buffer || buffer->context) differ("a sizing pass allocates device memory");
    if (!ggml_backend_dev_supports_op(device, product)) differ("the backend refuses MUL_MAT in a sizing pass");
    ggml_backend_buffer_free(buffer);
}

void upload_row(ggml_tensor * tensor, int row) {
    for (int start = 0; start < row_length; start += 256) {
        float values[256];
        for (int i = 0; i < 256; i++) values[i] = row * row_length + start + i;
        ggml_backend_tensor_set(tensor, values, row * tensor->nb[1] + start * sizeof(float), sizeof values);
    }
}

void upload_and_compute(ggml_backend_dev_t device, ggml_backend_dev_t cpu) {
    trying("start the backend");
    ggml_backend_t backends[] = {ggml_backend_dev_init(device, nullptr), ggml_backend_dev_init(cpu, nullptr)};
    if (ggml_backend_get_device(backends[0]) != device) differ("the backend has ggml_backend.device elsewhere");

    trying("upload weights from several threads");
    ggml_context * context = new_context();
    ggml_tensor * weights = ggml_new_tensor_2d(context, GGML_TYPE_F32, row_length, upload_threads);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backends[0]);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    std::thread threads[upload_threads];
    for (int row = 0; row < upload_threads; row++) threads[row] = std::thread(upload_row, weights, row);
    for (std::thread & thread : threads) thread.join();

    trying("compute a graph through Ollama's scheduler");
    ggml_tensor * sum = ggml_add(context, weights, weights);
    ggml_cgraph * graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, sum);
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, nullptr, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
    if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) differ("graph_compute fails");
    if (ggml_backend_sched_get_tensor_backend(scheduler, sum) != backends[0]) differ("the backend refuses ADD");
    static float result[upload_threads * row_length];
    ggml_backend_tensor_get(sum, result, 0, sizeof result);
    for (int i = 0; i < upload_threads * row_length; i++) {
        if (result[i] != 2.0f * i) differ("the backend computes %d + %d as %g", i, i, result[i]);
    }

    trying("free the backend");
    ggml_backend_sched_free(scheduler);
    ggml_backend_buffer_free(buffer);
    ggml_backend_free(backends[0]);
    ggml_backend_dev_reset(device);
}

}  // namespace

// Replaces delete for the whole process, to see whether anyone deletes a buffer.
void operator delete(void * pointer) noexcept {
    if (pointer == watched) watched_was_deleted = true;
    free(pointer);
}

void operator delete(void * pointer, size_t) noexcept { operator delete(pointer); }

void drive_backend(ggml_backend_reg_t backend, ggml_backend_dev_t cpu) {
    if (ggml_backend_reg_dev_count(backend) == 0) differ("the backend does not find the SYCL CPU device");
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(backend, 0);
    check_device(backend, device);
    check_buffer_type(ggml_backend_dev_buffer_type(device), device);
    check_buffer_type(ggml_backend_dev_host_buffer_type(device), device);
    if (void * split_type = ggml_backend_reg_get_proc_address(backend, "ggml_backend_split_buffer_type")) {
        // ggml-sycl's function lacks the device argument that ggml's typedef has.
        check_buffer_type(reinterpret_cast<ggml_backend_buffer_type_t (*)(const float *)>(split_type)(nullptr), device);
    }
    run_sizing_pass(device);
    upload_and_compute(device, cpu);
}
