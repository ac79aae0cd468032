tar -xf "/in/code/deps/$JQ.tar.gz" --strip-components=1
# jq records these arguments, so they name no folder of the sandbox.
./configure --prefix=/ --disable-docs --disable-shared
make -j "$JOBS" install DESTDIR=/out
