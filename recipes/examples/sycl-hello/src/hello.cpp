#include <iostream>
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int * sum = sycl::malloc_shared<int>(1, queue);
    *sum = 0;
    queue.parallel_for(100, sycl::reduction(sum, sycl::plus<>()), [](sycl::id<1> at, auto & total) { total += at + 1; }).wait();
    std::cout << queue.get_device().get_info<sycl::info::device::name>() << " adds 1 to 100: " << *sum << '\n';
}
