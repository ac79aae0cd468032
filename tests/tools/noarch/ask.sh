meson --help >/out/help
