// Gives a made-up model's weights the sizes of a trained one's. As llama.cpp's test saves them, all
// are so small that attention could give garbage and leave the logits alone. Usage: rescale FILE
#include "ggml.h"
#include "gguf.h"

#include <cmath>
#include <err.h>
#include <fstream>
#include <numeric>
#include <string_view>
#include <vector>

namespace {

std::vector<float> values_of(const ggml_tensor * tensor) {
    const auto * floats = static_cast<const float *>(tensor->data);
    if (tensor->type == GGML_TYPE_F32) return {floats, floats + ggml_nelements(tensor)};
    std::vector<float> values(ggml_nelements(tensor));
    ggml_get_type_traits(tensor->type)->to_float(tensor->data, values.data(), values.size());
    return values;
}

void rescale(std::string_view name, int64_t row_length, std::vector<float> & values) {
    if (name.ends_with("scale") || name.ends_with("norm.weight")) {
        for (float & value : values) value += 1;
    } else if (name.ends_with(".weight")) {
        // A product then keeps the size of its input.
        const double wanted = name == "token_embd.weight" ? 1 : 1 / std::sqrt(row_length);
        const double size = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size());
        for (float & value : values) value *= wanted / size;
    }
}

}  // namespace

int main(int argc, char ** argv) {
    if (argc != 2) errx(2, "usage: rescale FILE");
    ggml_context * tensors;
    const gguf_context * model = gguf_init_from_file(argv[1], {false, &tensors});
    if (!model) errx(1, "cannot read %s", argv[1]);
    std::fstream file(argv[1], std::ios::in | std::ios::out | std::ios::binary);
    for (int64_t i = 0; i < gguf_get_n_tensors(model); i++) {
        ggml_tensor * tensor = ggml_get_tensor(tensors, gguf_get_tensor_name(model, i));
        std::vector<float> values = values_of(tensor);
        rescale(tensor->name, tensor->ne[0], values);
        ggml_quantize_chunk(tensor->type, values.data(), tensor->data, 0, ggml_nrows(tensor), tensor->ne[0], nullptr);
        file.seekp(gguf_get_data_offset(model) + gguf_get_tensor_offset(model, i));
        file.write(static_cast<const char *>(tensor->data), ggml_nbytes(tensor));
    }
    if (!file.flush()) err(1, "cannot write %s", argv[1]);
}
