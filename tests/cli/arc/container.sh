#!/bin/bash
# Boots this host's systemd in a container with nothing but a journal, and runs a script there.
# Usage, as root: container.sh SCRIPT FOLDER   The folder appears read-only as /given.
set -euo pipefail

if [[ ${1-} == --inside ]]; then
    shift
    mount --bind root root
    mkdir -p root/{usr,given,etc/systemd/system,proc,dev,run,tmp,var/{tmp,cache},home,root,sys/fs/cgroup,.old} root-local
    chmod 1777 root/{,var/}tmp
    mount --bind -o ro /usr root/usr
    mount --bind -o ro "$1" root/given
    mount --bind root-local root/usr/local
    for name in bin lib lib64 sbin; do ln -s usr/$name root/$name; done
    mount -t tmpfs -o mode=755 tmpfs root/dev
    for name in null zero full random urandom tty; do
        touch root/dev/$name
        mount --bind /dev/$name root/dev/$name
    done
    ln -s /proc/self/fd root/dev/fd
    mount -t proc proc root/proc
    mount -t sysfs -o ro sysfs root/sys
    mount -t cgroup2 cgroup2 root/sys/fs/cgroup
    cp /etc/{os-release,ld.so.cache} root/etc
    cp -r /etc/ssl root/etc
    printf '%s\n' root:x:0:0::/root:/bin/bash ollama:x:900:900::/var/lib/ollama:/bin/false >root/etc/passwd
    printf '%s\n' root:x:0: ollama:x:900: >root/etc/group
    units=root/etc/systemd/system
    cp /usr/lib/systemd/system/systemd-journald.{service,socket} $units
    printf '[Unit]\nWants=systemd-journald.service\n' >$units/sysinit.target
    printf '[Unit]\nWants=sysinit.target\n' >$units/default.target
    printf '[Unit]\n' | tee $units/{basic,paths,shutdown}.target >/dev/null
    cd root
    pivot_root . .old
    umount -l /.old
    # With no other folder of units, none of the host's own is started.
    exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system /usr/lib/systemd/systemd --log-target=journal
fi

script=$(realpath "$1")
shift
cgroup=$(findmnt -nt cgroup2 -o TARGET | head -1)/bundle-test-$$
mkdir "$cgroup" root
finish() {
    echo 1 >"$cgroup/cgroup.kill"
    while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.1; done
    find "$cgroup" -depth -type d -delete
}
trap finish EXIT

# A user namespace keeps its root from the host's kernel settings.
(
    echo $BASHPID >"$cgroup/cgroup.procs"
    exec unshare --user bash -c 'until grep -q . /proc/self/gid_map; do sleep 0.05; done
        exec unshare --pid --fork --mount --net --ipc --uts --cgroup "$@"' bash bash "$0" --inside "$@"
) &
outer=$!
disown
until [[ $(readlink /proc/$outer/ns/user) != "$(readlink /proc/self/ns/user)" ]]; do sleep 0.05; done
echo '0 0 65536' | tee /proc/$outer/{uid,gid}_map >/dev/null
enter() { nsenter --target "$(pgrep -P $outer)" --all --root --wd env -i PATH=/usr/local/bin:/usr/bin HOME=/root "$@"; }
until enter systemctl is-active --quiet systemd-journald 2>/dev/null; do
    kill -0 $outer
    sleep 0.2
done
enter bash -euxo pipefail -c "$(<"$script")"
