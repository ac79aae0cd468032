cmake /in/code -G Ninja -DBUILD_TEST=OFF
ninja -j "$JOBS" install
