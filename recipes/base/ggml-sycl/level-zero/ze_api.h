// The part of Level Zero's interface that ggml-sycl calls, since conda-forge's loader comes
// without headers. A test holds every layout, value and signature to the real header.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ZE_RELAXED_ALLOCATION_LIMITS_EXP_NAME "ZE_experimental_relaxed_allocation_limits"

extern "C" {

typedef struct _ze_command_list_handle_t * ze_command_list_handle_t;
typedef struct _ze_context_handle_t * ze_context_handle_t;
typedef struct _ze_device_handle_t * ze_device_handle_t;
typedef struct _ze_event_handle_t * ze_event_handle_t;

enum ze_result_t : uint32_t { ZE_RESULT_SUCCESS = 0 };

enum ze_structure_type_t : uint32_t {
    ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES = 0x3,
    ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC = 0xe,
    ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15,
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC = 0x20001,
};

enum ze_command_queue_mode_t : uint32_t { ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS = 1 };
enum ze_command_queue_priority_t : uint32_t { ZE_COMMAND_QUEUE_PRIORITY_NORMAL = 0 };
enum ze_device_property_flag_t : uint32_t { ZE_DEVICE_PROPERTY_FLAG_INTEGRATED = 1 };
enum ze_relaxed_allocation_limits_exp_flag_t : uint32_t { ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE = 1 };

struct ze_command_queue_desc_t {
    ze_structure_type_t stype;
    const void * pNext;
    uint32_t ordinal;
    uint32_t index;
    uint32_t flags;
    ze_command_queue_mode_t mode;
    ze_command_queue_priority_t priority;
};

struct ze_device_mem_alloc_desc_t {
    ze_structure_type_t stype;
    const void * pNext;
    uint32_t flags;
    uint32_t ordinal;
};

struct ze_relaxed_allocation_limits_exp_desc_t {
    ze_structure_type_t stype;
    const void * pNext;
    uint32_t flags;
};

struct ze_device_properties_t {
    ze_structure_type_t stype;
    void * pNext;
    uint32_t type;
    uint32_t vendorId;
    uint32_t deviceId;
    uint32_t flags;
    // The driver writes more, which ggml-sycl does not read.
    unsigned char unread[336];
};

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t list, void * to, const void * from, size_t size,
                                          ze_event_handle_t done, uint32_t awaited_count, ze_event_handle_t * awaited);
ze_result_t zeCommandListCreateImmediate(ze_context_handle_t context, ze_device_handle_t device,
                                         const ze_command_queue_desc_t * queue, ze_command_list_handle_t * list);
ze_result_t zeCommandListDestroy(ze_command_list_handle_t list);
ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t * properties);
ze_result_t zeMemAllocDevice(ze_context_handle_t context, const ze_device_mem_alloc_desc_t * request, size_t size,
                             size_t alignment, ze_device_handle_t device, void ** memory);
ze_result_t zeMemFree(ze_context_handle_t context, void * memory);

}
