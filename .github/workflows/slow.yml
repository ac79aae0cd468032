# Runs the tests that are too long for CI, each group on a machine of its own.
name: slow

on:
  schedule:
    - cron: "17 2 * * 0"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  groups:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - id: list
        run: echo "names=$(scripts/slow | jq --raw-input . | jq --slurp --compact-output .)" >>"$GITHUB_OUTPUT"

  test:
    needs: groups
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        group: ${{ fromJSON(needs.groups.outputs.names) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Allow the sandbox's user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - name: Run the group
        env:
          GROUP: ${{ matrix.group }}
        run: |
          if [[ $GROUP == systemd ]]; then
            # It boots systemd in a container.
            sudo --preserve-env env "PATH=$PATH" scripts/slow "$GROUP"
          else
            scripts/slow "$GROUP"
          fi
