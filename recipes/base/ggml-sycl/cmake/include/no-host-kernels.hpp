// SYCL's headers compile every kernel for the host too, for debuggers, in a function that is never
// called. This overload is a better match than theirs, and leaves that copy out.
#ifndef __SYCL_DEVICE_ONLY__
#include <type_traits>

namespace sycl {
inline namespace _V1 {
namespace detail {
template <typename Argument, typename Kernel>
void runKernelWithArg(Kernel, Argument, const std::false_type &) {}
}
}
}
#endif
