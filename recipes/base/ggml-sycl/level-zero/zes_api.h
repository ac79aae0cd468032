// The part of Level Zero's system management that ggml-sycl calls. See ze_api.h.
#pragma once

#include "ze_api.h"

extern "C" {

typedef struct _zes_mem_handle_t * zes_mem_handle_t;

enum zes_structure_type_t : uint32_t { ZES_STRUCTURE_TYPE_MEM_STATE = 0x1e };

struct zes_mem_state_t {
    zes_structure_type_t stype;
    const void * pNext;
    uint32_t health;
    uint64_t free;
    uint64_t size;
};

ze_result_t zesDeviceEnumMemoryModules(ze_device_handle_t device, uint32_t * count, zes_mem_handle_t * modules);
ze_result_t zesInit(uint32_t flags);
ze_result_t zesMemoryGetState(zes_mem_handle_t module, zes_mem_state_t * state);

}
