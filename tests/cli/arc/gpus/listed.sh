#!/bin/bash
# Starts Ollama's service, as a boot would, and prints one line: the label, each SYCL device that
# Ollama lists, and `Vulkan` if it searched that folder too. Usage: listed LABEL
set -euo pipefail
systemctl daemon-reload
systemctl restart ollama.service
until grep -q 'msg="vram-based default context"' journal; do
    kill -0 "$(cat pid)"
    sleep 0.1
done
found=$(
    sed -nE '/msg="inference compute".* name=SYCL/ s/.* description="[^"]* (A?[0-9]{3})[ "].*/\1/p' journal | sort
    if grep -q 'discovery took.*/vulkan' journal; then echo Vulkan; fi
)
echo "$1:" $found
