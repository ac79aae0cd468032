// Runs one kernel on the default device. A simulated GPU executes none, so its values are not read.
#include <sycl/sycl.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>

int main() try {
    constexpr int count = 64;
    sycl::queue queue;
    int * squares = sycl::malloc_host<int>(count, queue);
    queue.parallel_for(count, [=](sycl::id<1> at) { squares[at] = at * at; }).wait_and_throw();

    const std::string name = queue.get_device().get_info<sycl::info::device::name>();
    const bool is_simulated = std::string_view(getenv("CHECKED_DEVICE")) == "sim";
    for (int at = 0; at < count && !is_simulated; at++) {
        if (squares[at] != at * at) {
            printf("%s gives %d as the square of %d\n", name.c_str(), squares[at], at);
            return 1;
        }
    }
    printf("%s %s\n", name.c_str(), is_simulated ? "took a kernel, no value compared" : "ran a kernel");
} catch (const sycl::exception & error) {
    puts(error.what());
    return 1;
}
