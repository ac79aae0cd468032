#!/usr/bin/env bash
# Runs a command of this host with no network, and with Intel's driver posing as a GPU, as for
# `bundle check --device sim:FAMILY`. DRIVER holds the driver's unpacked packages, down to libc6.
# Usage: simulate.sh FAMILY DRIVER COMMAND...
set -euo pipefail
shopt -s extglob
family=$1 driver=$(realpath "$2") base=$(realpath "$(dirname "$0")/../../../recipes/base")

# The loader takes the driver's libraries first, and the host's from /lib where it has none.
options=(--unshare-net --unshare-pid --die-with-parent --proc /proc --dev /dev)
options+=(--dir /usr --dir /etc) # Else they are closed to other users.
options+=(--ro-bind /usr/bin /usr/bin --symlink usr/bin /bin --ro-bind /usr/lib/x86_64-linux-gnu /lib)
options+=(--ro-bind "$driver/usr/lib" /usr/lib --symlink usr/lib/x86_64-linux-gnu /lib64)
options+=(--ro-bind "$driver/etc/OpenCL" /etc/OpenCL)
for folder in /*/; do
    [[ $folder == /@(bin|dev|etc|lib*|proc|sbin|usr)/ ]] || options+=(--bind "$folder" "$folder")
done

audit=$(mktemp)
gcc -shared -fPIC -std=gnu2x -o "$audit" "$base/sycl/probes/simulation.c"
exec 3<"$audit"
rm "$audit"
# The kernel cache stays where the driver would put it.
variables=$(python3 - "$family" "$base"/{sycl,ggml-sycl}/devices.toml <<'END'
import sys, tomllib
device, more = (tomllib.load(open(file, "rb"))["device"]["sim"] for file in sys.argv[2:])
for name, value in (device["vars"] | more["vars"] | device["family"][sys.argv[1]]).items():
    if name not in ("LD_AUDIT", "NEO_CACHE_DIR"):
        print(f"{name}={value}")
END
)
mapfile -t variables <<<"$variables"
exec bwrap "${options[@]}" --perms 755 --ro-bind-data 3 /simulation.so \
    env LD_AUDIT=/simulation.so "${variables[@]}" "${@:3}"
