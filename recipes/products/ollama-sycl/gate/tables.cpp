// Compares the headers' ops and types with the tables in Ollama's libggml-base.
#include "gate.h"

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"

#include <strings.h>

namespace {

int compared = 0;

void compare_name(const char * table, int number, const char * ours, const char * theirs) {
    if (!theirs || strcasecmp(ours, theirs) != 0) {
        differ("%s %d is %s in the headers, and %s in Ollama", table, number, ours, theirs ? theirs : "absent");
    }
    compared++;
}

void compare_block(const char * name, size_t ours) {
    for (int number = 0; number < GGML_TYPE_COUNT; number++) {
        const auto type = static_cast<ggml_type>(number);
        if (!ggml_type_name(type) || strcasecmp(name, ggml_type_name(type)) != 0) continue;
        if (ours != ggml_type_size(type)) {
            differ("a %s block has %zu bytes in the headers, and %zu in Ollama", name, ours, ggml_type_size(type));
        }
        compared++;
        return;
    }
    differ("the headers have a block for %s, and Ollama has no such type", name);
}

}  // namespace

int compare_tables() {
#define OP(name) compare_name("op", GGML_OP_##name, #name, ggml_op_name(GGML_OP_##name));
#define UNARY_OP(name) compare_name("unary op", GGML_UNARY_OP_##name, #name, ggml_unary_op_name(GGML_UNARY_OP_##name));
#define GLU_OP(name) compare_name("GLU op", GGML_GLU_OP_##name, #name, ggml_glu_op_name(GGML_GLU_OP_##name));
#define TYPE(name) compare_name("type", GGML_TYPE_##name, #name, ggml_type_name(GGML_TYPE_##name));
#define BLOCK(name) compare_block(#name, sizeof(block_##name));
// The build lists every enumerator and block of the headers here.
#include "tables.inc"
    return compared;
}
