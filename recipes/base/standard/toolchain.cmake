# On a system that it does not know, CMake would install libraries to lib64.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed")
