cmake /in/code -G Ninja -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_TEST=OFF
ninja -j "$JOBS" install
