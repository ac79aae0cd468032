// Measures Ollama's struct layouts by watching its libggml-base, and compares the headers'.
//
// Ollama is handed a decoy whose every word points to a different function. The
// function that it calls, or the word that it returns, shows the offset it used.
#include "gate.h"
#include "ggml-impl.h"

#include <cstring>
#include <utility>

namespace {

constexpr long absent = -1;
constexpr int word = sizeof(void *);
constexpr int decoy_words = 32;

int compared = 0;
long called_offset;
// What every decoy function returns.
alignas(16) unsigned char returned[decoy_words * word];

template <int index> void * record_call() {
    if (called_offset == absent) called_offset = index * word;
    return returned;
}

struct Decoy {
    void * (*words[decoy_words])();

    Decoy() : Decoy(std::make_integer_sequence<int, decoy_words>()) {}
    template <int... index> Decoy(std::integer_sequence<int, index...>) : words{record_call<index>...} {
        called_offset = absent;
    }
    template <class Struct> operator Struct *() { return reinterpret_cast<Struct *>(words); }
};

// Where `value` lies in `object`.
template <class Object, class Value> long find(const Object & object, Value value) {
    for (size_t offset = 0; offset + sizeof value <= sizeof object; offset += alignof(Value)) {
        if (memcmp(reinterpret_cast<const char *>(&object) + offset, &value, sizeof value) == 0) return offset;
    }
    return absent;
}

void compare(const char * what, long ours, long theirs) {
    if (theirs == absent) differ("Ollama does not use %s", what);
    if (ours == absent) differ("%s is %ld in Ollama, and the headers have no such member", what, theirs);
    if (ours != theirs) differ("%s is %ld in Ollama, and %ld in the headers", what, theirs, ours);
    compared++;
}

// A template, so that a missing member is a difference and not a compile error.
#define OFFSET(Struct, member)                                                                  \
    []<class T>(T *) -> long {                                                                  \
        if constexpr (requires(T object) { object.member; }) return offsetof(T, member);        \
        return absent;                                                                          \
    }(static_cast<Struct *>(nullptr))

#define COMPARE_OFFSET(Struct, member, measurement)                                             \
    {                                                                                           \
        trying("measure " #Struct "." #member);                                                 \
        [[maybe_unused]] Decoy decoy;                                                           \
        compare("the offset of " #Struct "." #member, OFFSET(Struct, member), (measurement));   \
    }
#define CALLS(Struct, member, call) COMPARE_OFFSET(Struct, iface.member, (call, called_offset))
#define READS(Struct, member, call) COMPARE_OFFSET(Struct, member, find(decoy, call))

void compare_tensor_and_graph(ggml_context * context) {
    ggml_tensor * source = ggml_new_tensor_1d(context, GGML_TYPE_F32, 8);
    ggml_tensor * view = ggml_view_1d(context, source, 2, 20);
    char long_name[1024] = {};
    memset(long_name, 'x', sizeof long_name - 1);
    ggml_set_name(source, long_name);
    COMPARE_OFFSET(ggml_tensor, src, find(*view, source));
    COMPARE_OFFSET(ggml_tensor, name, ggml_get_name(view) - reinterpret_cast<char *>(view));
    compare("the size of ggml_tensor.name", sizeof source->name, strlen(ggml_get_name(source)) + 1);
    READS(ggml_tensor, data, ggml_get_data(decoy));
    READS(ggml_cgraph, nodes, ggml_graph_nodes(decoy));
    COMPARE_OFFSET(ggml_cgraph, n_nodes, find(decoy, ggml_graph_n_nodes(decoy)));
}

// The one byte of a buffer type that keeps Ollama from calling alloc_buffer.
long measure_no_alloc_flag() {
    constexpr long alloc_buffer = offsetof(ggml_backend_buffer_type, iface.alloc_buffer);
    for (long offset = sizeof(Decoy) - 1; offset >= alloc_buffer + word; offset--) {
        Decoy decoy;
        memset(reinterpret_cast<char *>(decoy.words) + alloc_buffer + word, 0, sizeof decoy - alloc_buffer - word);
        reinterpret_cast<char *>(decoy.words)[offset] = 1;
        ggml_backend_buft_alloc_buffer(decoy, 1);
        if (called_offset == absent) return offset;
    }
    return absent;
}

void compare_buffers(ggml_tensor * tensor) {
    CALLS(ggml_backend_buffer_type, get_name, ggml_backend_buft_name(decoy));
    CALLS(ggml_backend_buffer_type, get_alignment, ggml_backend_buft_get_alignment(decoy));
    CALLS(ggml_backend_buffer_type, get_max_size, ggml_backend_buft_get_max_size(decoy));
    CALLS(ggml_backend_buffer_type, get_alloc_size, ggml_backend_buft_get_alloc_size(decoy, tensor));
    CALLS(ggml_backend_buffer_type, is_host, ggml_backend_buft_is_host(decoy));

    trying("measure a sizing pass");
    const long flag = measure_no_alloc_flag();
    if (flag == absent) differ("this libggml-base has no sizing pass, so it is not Ollama's");
    CALLS(ggml_backend_buffer_type, noalloc_buffer,
          (reinterpret_cast<char *>(decoy.words)[flag] = 1, ggml_backend_buft_alloc_buffer(decoy, 1)));
    READS(ggml_backend_buffer_type, device, ggml_backend_buft_get_device(decoy));
    COMPARE_OFFSET(ggml_backend_buffer_type, no_alloc, flag);

    CALLS(ggml_backend_buffer, free_buffer, ggml_backend_buffer_free(decoy));
    CALLS(ggml_backend_buffer, init_tensor, ggml_backend_buffer_init_tensor(decoy, tensor));
    CALLS(ggml_backend_buffer, clear, ggml_backend_buffer_clear(decoy, 0));
    CALLS(ggml_backend_buffer, reset, ggml_backend_buffer_reset(decoy));
    READS(ggml_backend_buffer, buft, ggml_backend_buffer_get_type(decoy));
    READS(ggml_backend_buffer, size, ggml_backend_buffer_get_size(decoy));
    // The sizing pass above marked the buffer that the decoy returned.
    COMPARE_OFFSET(ggml_backend_buffer, no_alloc, find(returned, true));
}

void compare_backend_and_device(ggml_tensor * tensor) {
    CALLS(ggml_backend, get_name, ggml_backend_name(decoy));
    CALLS(ggml_backend, free, ggml_backend_free(decoy));
    CALLS(ggml_backend, synchronize, ggml_backend_synchronize(decoy));
    CALLS(ggml_backend, graph_compute, ggml_backend_graph_compute(decoy, nullptr));
    CALLS(ggml_backend, event_record, ggml_backend_event_record(nullptr, decoy));
    CALLS(ggml_backend, event_wait, ggml_backend_event_wait(decoy, nullptr));
    READS(ggml_backend, device, ggml_backend_get_device(decoy));

    size_t bytes;
    CALLS(ggml_backend_device, get_name, ggml_backend_dev_name(decoy));
    CALLS(ggml_backend_device, get_description, ggml_backend_dev_description(decoy));
    CALLS(ggml_backend_device, get_memory, ggml_backend_dev_memory(decoy, &bytes, &bytes));
    CALLS(ggml_backend_device, get_type, ggml_backend_dev_type(decoy));
    CALLS(ggml_backend_device, get_props, ggml_backend_dev_get_props(decoy, Decoy()));
    CALLS(ggml_backend_device, init_backend, ggml_backend_dev_init(decoy, nullptr));
    CALLS(ggml_backend_device, get_buffer_type, ggml_backend_dev_buffer_type(decoy));
    CALLS(ggml_backend_device, get_host_buffer_type, ggml_backend_dev_host_buffer_type(decoy));
    CALLS(ggml_backend_device, supports_op, ggml_backend_dev_supports_op(decoy, tensor));
    CALLS(ggml_backend_device, supports_buft, ggml_backend_dev_supports_buft(decoy, nullptr));
    CALLS(ggml_backend_device, offload_op, ggml_backend_dev_offload_op(decoy, tensor));
    CALLS(ggml_backend_device, event_new, ggml_backend_event_new(decoy));
    CALLS(ggml_backend_device, reset, ggml_backend_dev_reset(decoy));
    READS(ggml_backend_device, reg, ggml_backend_dev_backend_reg(decoy));

    CALLS(ggml_backend_reg, get_name, ggml_backend_reg_name(decoy));
    CALLS(ggml_backend_reg, get_device_count, ggml_backend_reg_dev_count(decoy));
    CALLS(ggml_backend_reg, get_device, ggml_backend_reg_dev_get(decoy, 0));
    CALLS(ggml_backend_reg, get_proc_address, ggml_backend_reg_get_proc_address(decoy, ""));
}

void compare_properties(ggml_backend_dev_t cpu) {
    trying("read the properties of Ollama's CPU device");
    size_t free, total;
    ggml_backend_dev_memory(cpu, &free, &total);
    Decoy filled;
    ggml_backend_dev_get_props(cpu, filled);
    COMPARE_OFFSET(ggml_backend_dev_props, description, find(filled, ggml_backend_dev_description(cpu)));
    // The CPU's free memory may equal its total, and comes first.
    if (const long first = find(filled, total); first == OFFSET(ggml_backend_dev_props, memory_free)) {
        filled.words[first / word] = nullptr;
    }
    COMPARE_OFFSET(ggml_backend_dev_props, memory_total, find(filled, total));

    // Ollama clears the whole struct before it asks the device.
    Decoy cleared;
    ggml_backend_dev_get_props(Decoy(), cleared);
    long size = 0;
    while (size < long{sizeof cleared} && !cleared.words[size / word]) size += word;
    compare("the size of ggml_backend_dev_props", sizeof(ggml_backend_dev_props), size);
}

int received_batch_size;

ggml_status record_batch_size(ggml_backend_t, ggml_cgraph *, int batch_size) {
    received_batch_size = batch_size;
    return GGML_STATUS_SUCCESS;
}

template <class... Parameter> long count_parameters(ggml_status (*)(Parameter...)) { return sizeof...(Parameter); }

void compare_graph_compute(ggml_backend_dev_t cpu, ggml_context * context, ggml_tensor * tensor) {
    trying("see what Ollama's scheduler passes to graph_compute");
    constexpr int batch_size = 4321;
    ggml_backend_t backend = ggml_backend_dev_init(cpu, nullptr);
    auto & graph_compute = backend->iface.graph_compute;
    graph_compute = reinterpret_cast<decltype(+graph_compute)>(record_batch_size);

    ggml_cgraph * graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_add(context, tensor, tensor));
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&backend, nullptr, 1, GGML_DEFAULT_GRAPH_SIZE, false, false);
    ggml_backend_sched_set_batch_size(scheduler, batch_size);
    ggml_backend_sched_graph_compute(scheduler, graph);
    compare("the number of graph_compute's parameters", count_parameters(graph_compute),
            received_batch_size == batch_size ? 3 : 2);
}

}  // namespace

int compare_layouts(ggml_backend_dev_t cpu) {
    trying("create tensors");
    ggml_context * context = ggml_init({.mem_size = 1 << 20, .mem_buffer = nullptr, .no_alloc = true});
    ggml_tensor * tensor = ggml_new_tensor_1d(context, GGML_TYPE_F32, 8);
    compare_tensor_and_graph(context);
    compare_buffers(tensor);
    compare_backend_and_device(tensor);
    compare_properties(cpu);
    compare_graph_compute(cpu, context, tensor);
    return compared;
}
