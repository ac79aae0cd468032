meson setup . /in/code --buildtype=release --prefix=/usr -Dtests=disabled
ninja -j "$JOBS"
meson install --destdir /tmp/root
mv /tmp/root/usr/* /out
