/* Loads a runner, and reports how far it got as one `Reached` of probe.rs.
   It is a program of its own because a static `bundle` cannot load the host's libraries.

   probe MARK list BASE BACKEND
   probe MARK load BASE BACKEND ADAPTER... */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *mark;

/* Gathered apart from stdout, where the runner prints too. */
static FILE *stage;
static char *stage_text;
static size_t stage_size;

static void begin(const char *json) {
    stage = open_memstream(&stage_text, &stage_size);
    if (!stage) abort();
    fputs(json, stage);
}

static void quote(const char *text) {
    fputc('"', stage);
    for (; text && *text; text++) {
        unsigned char byte = *text;
        fprintf(stage, byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
    fputc('"', stage);
}

static _Noreturn void report(const char *json) {
    fputs(json, stage);
    fclose(stage);
    printf("%s%s\n", mark, stage_text);
    fflush(stdout);
    exit(0);
}

static void *required(void *found) {
    if (found) return found;
    begin("{\"Refused\":");
    quote(dlerror());
    report("}");
}

/* `device_id` is the sixth word of a device's properties, and Ollama's own ggml has one more before
   it. All else here takes no struct, and so is the same in every ggml. */
static const char *pci_address(void *base, void *device) {
    void (*get_properties)(void *, void *) = dlsym(base, "ggml_backend_dev_get_props");
    const char *words[64] = {0};
    if (get_properties) get_properties(device, words);
    return words[dlsym(base, "ggml_backend_sched_set_batch_size") ? 6 : 5];
}

static _Noreturn void list(void *base, void *backend) {
    void *(*init)(void) = required(dlsym(backend, "ggml_backend_init"));
    size_t (*count)(void *) = required(dlsym(base, "ggml_backend_reg_dev_count"));
    void *(*get)(void *, size_t) = required(dlsym(base, "ggml_backend_reg_dev_get"));
    const char *(*describe)(void *) = required(dlsym(base, "ggml_backend_dev_description"));
    void (*measure)(void *, size_t *, size_t *) = required(dlsym(base, "ggml_backend_dev_memory"));

    void *registry = init();
    begin("{\"Listed\":[");
    for (size_t index = 0; registry && index < count(registry); index++) {
        void *device = get(registry, index);
        size_t unused = 0, memory = 0;
        measure(device, &unused, &memory);
        fprintf(stage, "%s{\"memory\":%zu,\"name\":", index ? "," : "", memory);
        quote(describe(device));
        const char *address = pci_address(base, device);
        if (address) {
            fputs(",\"address\":", stage);
            quote(address);
        }
        fputc('}', stage);
    }
    report("]}");
}

int main(int count, char **words) {
    if (count < 5) return 2;
    mark = words[1];
    void *base = required(dlopen(words[3], RTLD_NOW));
    void *backend = required(dlopen(words[4], RTLD_NOW));
    if (!strcmp(words[2], "list")) list(base, backend);
    for (int index = 5; index < count; index++) required(dlopen(words[index], RTLD_NOW));
    begin("\"Loaded\"");
    report("");
}
