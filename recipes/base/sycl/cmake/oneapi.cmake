include(/env/share/toolchain.cmake)

# oneMKL's other threading layers need OpenMP or TBB's headers, and serve only the processor.
set(MKL_THREADING sequential CACHE STRING "oneMKL's threading layer")
set(MKL_SYCL_THREADING sequential CACHE STRING "oneMKL's threading layer for SYCL")
