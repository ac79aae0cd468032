meson setup . /in/code --buildtype=release --prefix=/usr --libdir=lib -Dtests=disabled
ninja -j "$JOBS"
meson install --destdir /tmp/root
mv /tmp/root/usr/* /out
