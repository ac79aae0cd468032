// An LD_AUDIT library that answers the three calls which need a real card.
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>
#include <string.h>

// The v2 adapter gives up if this fails.
static uint32_t make_resident(void) { return 0; }

// The start of ze_pci_ext_properties_t.
struct pci_properties {
    uint32_t type;
    void *next;
    uint32_t domain, bus, device, function;
};

// 0000:03:00.0, so that a check can see the address reach ggml.
static uint32_t get_pci_properties(void *device, struct pci_properties *properties) {
    (void)device;
    properties->domain = properties->device = properties->function = 0;
    properties->bus = 3;
    return 0;
}

// On some families oneMKL runs a trial kernel. Given no answer, it multiplies on the host,
// through pointers that another kernel should have written.
static int have_binary_kernels(void) { return 1; }

unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

unsigned la_objopen(struct link_map *library, Lmid_t, uintptr_t *) {
    const int is_asked = strstr(library->l_name, "libze_loader") || strstr(library->l_name, "libmkl_sycl_blas");
    return LA_FLG_BINDFROM | (is_asked ? LA_FLG_BINDTO : 0);
}

uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned, uintptr_t *, uintptr_t *, unsigned *, const char *name) {
    if (strcmp(name, "zeContextMakeMemoryResident") == 0) return (uintptr_t)make_resident;
    if (strcmp(name, "zeDevicePciGetPropertiesExt") == 0) return (uintptr_t)get_pci_properties;
    if (strstr(name, "3mkl3gpu19have_binary_kernels")) return (uintptr_t)have_binary_kernels;
    return symbol->st_value;
}
