// A stand-in for the kernel's i915, to preload, so that Intel's real driver lists any GPUs. A render
// node is a regular file that reads `i915 ID MEBIBYTES`: the PCI id in hexadecimal, and the card's
// memory, which is 0 for an integrated GPU. Devices can be listed and opened. Nothing executes.
#define _GNU_SOURCE
#include <errno.h>
#include <i915_drm.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// The oldest header that we compile against lacks this query.
enum { QUERY_GEOMETRY_SUBSLICES = 6 };
enum { KEPT_SIZES = 1024 };

struct gpu {
    unsigned id;
    __u64 memory;
};

static bool is_node(int file, struct gpu *gpu) {
    char text[32] = "";
    const int earlier = errno;
    syscall(SYS_pread64, file, text, sizeof text - 1, 0L);
    errno = earlier;
    if (sscanf(text, "i915 %x %llu", &gpu->id, &gpu->memory) != 2) return false;
    gpu->memory <<= 20;
    return true;
}

// Writes the answer to `out`, which is zeroed, and returns its length.
static int describe(struct gpu gpu, __u64 subject, void *out) {
    const bool is_card = gpu.memory > 0;
    if (subject == DRM_I915_QUERY_MEMORY_REGIONS) {
        struct drm_i915_query_memory_regions *list = out;
        const __u64 sizes[] = {(__u64)sysconf(_SC_PHYS_PAGES) * getpagesize(), gpu.memory};
        for (; list->num_regions <= is_card; list->num_regions++) {
            struct drm_i915_memory_region_info *region = &list->regions[list->num_regions];
            const __u64 size = sizes[list->num_regions], all_of_it[] = {size, size, size, size};
            region->region.memory_class = list->num_regions;
            // The whole and the free part, and then both as the processor sees them.
            memcpy((char *)region + __builtin_offsetof(typeof(*region), probed_size), all_of_it, sizeof all_of_it);
        }
        return sizeof *list + list->num_regions * sizeof *list->regions;
    }
    if (subject == DRM_I915_QUERY_ENGINE_INFO) {
        struct drm_i915_query_engine_info *list = out;
        list->engines[list->num_engines++].engine.engine_class = I915_ENGINE_CLASS_RENDER;
        list->engines[list->num_engines++].engine.engine_class = I915_ENGINE_CLASS_COPY;
        if (is_card) list->engines[list->num_engines++].engine.engine_class = 4;  // Compute.
        return sizeof *list + list->num_engines * sizeof *list->engines;
    }
    if (subject == DRM_I915_QUERY_TOPOLOGY_INFO || subject == QUERY_GEOMETRY_SUBSLICES) {
        // One slice, and 16 execution units in each subslice, all present.
        struct drm_i915_query_topology_info *shape = out;
        const int subslices = is_card ? 8 : 2;
        *shape = (typeof(*shape)){0, 1, subslices, 16, 1, 1, 2, 2};
        shape->data[0] = 1;
        shape->data[1] = (1 << subslices) - 1;
        memset(shape->data + 2, 0xff, 2 * subslices);
        return sizeof *shape + 2 + 2 * subslices;
    }
    return -EINVAL;
}

static int get_parameter(struct gpu gpu, struct drm_i915_getparam *request) {
    const int known[][2] = {
        {I915_PARAM_CHIPSET_ID, gpu.id},   {I915_PARAM_REVISION, gpu.memory ? 5 : 12},
        {I915_PARAM_HAS_EXEC_SOFTPIN, 1},  {I915_PARAM_HAS_SCHEDULER, 7},
        {I915_PARAM_MMAP_GTT_VERSION, 4},  {I915_PARAM_CS_TIMESTAMP_FREQUENCY, 19200000},
    };
    for (size_t at = 0; at < sizeof known / sizeof *known; at++) {
        if (known[at][0] == request->param) return *request->value = known[at][1], 0;
    }
    return errno = EINVAL, -1;
}

int ioctl(int file, unsigned long request, ...) {
    static _Atomic __u32 handles;
    static __u64 sizes[KEPT_SIZES];
    va_list arguments;
    va_start(arguments, request);
    void *data = va_arg(arguments, void *);
    va_end(arguments);
    struct gpu gpu;
    if (!is_node(file, &gpu)) return syscall(SYS_ioctl, file, request, data);

#define AS(type) ((struct type *)data)
    switch ((unsigned)request) {
    case DRM_IOCTL_I915_GETPARAM: return get_parameter(gpu, data);
    case DRM_IOCTL_VERSION:
        AS(drm_version)->name_len = snprintf(AS(drm_version)->name, AS(drm_version)->name_len, "i915");
        break;
    case DRM_IOCTL_I915_QUERY:
        for (unsigned at = 0; at < AS(drm_i915_query)->num_items; at++) {
            struct drm_i915_query_item *item = (struct drm_i915_query_item *)AS(drm_i915_query)->items_ptr + at;
            __u64 answer[128] = {0};
            const int length = describe(gpu, item->query_id, answer);
            // A first call with no room asks only for the length.
            if (item->length > 0 && length > 0) memcpy((void *)item->data_ptr, answer, length);
            item->length = length;
        }
        break;
    case DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM:
        AS(drm_i915_gem_context_param)->value =
            AS(drm_i915_gem_context_param)->param == I915_CONTEXT_PARAM_GTT_SIZE ? 1ULL << 48 : 1;
        break;
    case DRM_IOCTL_I915_GEM_CONTEXT_CREATE_EXT: AS(drm_i915_gem_context_create_ext)->ctx_id = ++handles; break;
    case DRM_IOCTL_I915_GEM_VM_CREATE: AS(drm_i915_gem_vm_control)->vm_id = ++handles; break;
    case DRM_IOCTL_I915_GEM_USERPTR: AS(drm_i915_gem_userptr)->handle = ++handles; break;
    case DRM_IOCTL_I915_GEM_CREATE:
    case DRM_IOCTL_I915_GEM_CREATE_EXT:
        sizes[(AS(drm_i915_gem_create)->handle = ++handles) % KEPT_SIZES] = AS(drm_i915_gem_create)->size;
        break;
    // One GPU lends a buffer to another as a file, whose length tells its size.
    case DRM_IOCTL_PRIME_HANDLE_TO_FD:
        AS(drm_prime_handle)->fd = memfd_create("buffer", MFD_CLOEXEC);
        return ftruncate(AS(drm_prime_handle)->fd, sizes[AS(drm_prime_handle)->handle % KEPT_SIZES]);
    case DRM_IOCTL_PRIME_FD_TO_HANDLE: AS(drm_prime_handle)->handle = ++handles; break;
    }
    return 0;
}

// A buffer of the GPU's is fresh memory.
void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset) {
    struct gpu gpu;
    if (file >= 0 && is_node(file, &gpu)) flags |= MAP_ANONYMOUS, file = -1, offset = 0;
    return (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));
