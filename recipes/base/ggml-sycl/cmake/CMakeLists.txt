# Describes how to build upstream's ggml-sycl folder alone, against a given libggml-base.
cmake_minimum_required(VERSION 3.22)
project(ggml-sycl LANGUAGES CXX)

set(GGML_DIR "" CACHE PATH "ggml's include/ and src/, with the backend in src/ggml-sycl")
set(GGML_BASE_LIBRARY "" CACHE FILEPATH "The libggml-base that will load the backend")
set(PINNED_LIBRARIES "" CACHE STRING "Libraries that others load, for the backend to load first")

# The backend's options are declared at ggml's top level, and differ by release.
file(STRINGS ${GGML_DIR}/CMakeLists.txt declarations REGEX "^option\\(GGML_SYCL_.*\\)$")
foreach(declaration IN LISTS declarations)
    cmake_language(EVAL CODE "${declaration}")
endforeach()

set(CMAKE_CXX_STANDARD 17)
set(GGML_SYCL_TARGET INTEL)
# The compiler is pinned, so spare the seconds that probing it for -fsycl takes.
set(SUPPORTS_SYCL ON)
set(CMAKE_DISABLE_FIND_PACKAGE_IntelSYCL ON)
set(CMAKE_DISABLE_FIND_PACKAGE_PkgConfig ON)

# Upstream's folder calls this, and expects ggml's top level to define it.
function(ggml_add_backend_library name)
    add_library(${name} MODULE ${ARGN})
    target_include_directories(${name} PRIVATE
        ${PROJECT_SOURCE_DIR}/include ${GGML_DIR}/include ${GGML_DIR}/src)
    target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_INCLUDE_PATH})
    target_compile_definitions(${name} PRIVATE
        GGML_BACKEND_DL GGML_BACKEND_BUILD GGML_BACKEND_SHARED GGML_SHARED _GNU_SOURCE)
    target_link_libraries(${name} PRIVATE ${GGML_BASE_LIBRARY})
endfunction()

include(CheckCXXCompilerFlag)
add_subdirectory(${GGML_DIR}/src/ggml-sycl ggml-sycl)

# oneMKL's package adds the folder where it was found to the run path.
get_target_property(mkl_link_line MKL::MKL_SYCL::BLAS INTERFACE_LINK_LIBRARIES)
list(FILTER mkl_link_line EXCLUDE REGEX "-rpath")
set_target_properties(MKL::MKL_SYCL::BLAS PROPERTIES INTERFACE_LINK_LIBRARIES "${mkl_link_line}")

target_link_libraries(ggml-sycl PRIVATE ${PINNED_LIBRARIES})

set_target_properties(ggml-sycl PROPERTIES
    SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_INSTALL_PREFIX}/lib)

# Kernels keep upstream's -O3. The host code only queues them, and is slow to optimise.
target_compile_options(ggml-sycl PRIVATE -fno-sycl-rdc "SHELL:-Xarch_host -O1" -Wno-deprecated-declarations
    # Only the smallest of SYCL's helpers are copied into each kernel's launch.
    "SHELL:-Xarch_host -mllvm=-inline-threshold=25" "SHELL:-Xarch_host -mllvm=-inlinehint-threshold=25"
    "SHELL:-include no-host-kernels.hpp"
    # In a unit of many files, one's macro must not silently replace another's.
    -Werror=macro-redefined)
target_link_options(ggml-sycl PRIVATE
    # The driver then compiles only the kernels that a model uses, not a whole unit.
    -fsycl-device-code-split=per_kernel
    # No kernel calls into another unit.
    -fno-sycl-rdc
    # DT_RPATH is inherited, so Intel's libraries find each other unedited.
    LINKER:--disable-new-dtags "LINKER:-rpath,$ORIGIN/lib:$ORIGIN/.."
    # oneMKL's libraries do not name each other, and rely on us to load them all.
    LINKER:--no-as-needed
    LINKER:--strip-all)
