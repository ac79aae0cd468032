#!/bin/bash
# Runs a script as root of the made-up machine in ./root, with no network. Its libraries, /etc, /sys,
# /dev/dri and /usr/local are the machine's, and its programs are this host's.
# Usage: enter.sh SCRIPT [PATH]...   Each PATH of this host is there too.
script=$1
shift
# First, so that it hides no PATH.
mounts=(--bind . /work)
for folder in etc home run sys usr/local usr/lib/x86_64-linux-gnu dev/dri; do
    mkdir -p root/$folder
    mounts+=(--bind root/$folder /$folder)
done
for path; do mounts+=(--bind "$path" "$path"); done
for folder in bin lib lib64 sbin; do mounts+=(--symlink usr/$folder /$folder); done
exec bwrap --unshare-all --uid 0 --gid 0 --die-with-parent --proc /proc --dev /dev --tmpfs /tmp \
    --ro-bind /usr /usr --ro-bind /usr/lib/x86_64-linux-gnu /host-libraries "${mounts[@]}" \
    --chdir /work --clearenv --setenv HOME /home --setenv NO_COLOR 1 --setenv TOP / \
    --setenv PATH /work/bin:/usr/local/bin:/usr/bin --setenv BUNDLE_STORE "$BUNDLE_STORE" \
    bash -euo pipefail -c "$script"
