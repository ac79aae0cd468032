# Builds every variant of a recipe, one job each. docs/sharing.md lists the variables and secrets.
name: bundle

on:
  push:
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RECIPE: ollama-sycl

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - id: restore
        uses: actions/cache@v5
        with:
          path: ${{ runner.temp }}/bundle-tool
          key: bundle-tool-ubuntu-24.04-${{ vars.BUNDLE_COMMIT }}

      - name: Install bundle
        if: steps.restore.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.BUNDLE_REPOSITORY }}
          COMMIT: ${{ vars.BUNDLE_COMMIT }}
        run: |
          cargo install --locked --root "$RUNNER_TEMP/bundle-tool" \
            --git "${REPOSITORY:?set the variable BUNDLE_REPOSITORY}" \
            --rev "${COMMIT:?set the variable BUNDLE_COMMIT}" bundle

      - name: List the variants
        id: plan
        run: |
          matrix=$("$RUNNER_TEMP/bundle-tool/bin/bundle" plan --json -- "$RECIPE" | jq -c '{
            include: [.variants[] | {output, options: (.options | to_entries | map("\(.key)=\(.value)") | join(" "))}]
          }')
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

      - uses: actions/upload-artifact@v7
        with:
          name: bundle-tool
          path: ${{ runner.temp }}/bundle-tool/bin/bundle
          retention-days: 1

  build:
    needs: plan
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      # Only for a cache in GitHub's own registry.
      packages: write
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v8
        with:
          name: bundle-tool
          path: ${{ runner.temp }}/bundle-tool/bin

      - name: Put bundle on PATH
        run: |
          chmod +x "$RUNNER_TEMP/bundle-tool/bin/bundle"
          echo "$RUNNER_TEMP/bundle-tool/bin" >>"$GITHUB_PATH"

      - id: bundle
        uses: ./.github/actions/bundle
        env:
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        with:
          recipe: ${{ env.RECIPE }}
          options: ${{ matrix.options }}
          output: ${{ matrix.output }}
          cache: ${{ vars.BUNDLE_CACHE }}
          registry-user: ${{ vars.BUNDLE_REGISTRY_USER || github.actor }}
          # The job's own token goes to no registry but GitHub's.
          registry-password: ${{ secrets.BUNDLE_REGISTRY_PASSWORD || (startsWith(vars.BUNDLE_CACHE, 'oci://ghcr.io/') && github.token) || '' }}
          check: ${{ vars.BUNDLE_CHECK }}
          trust: ${{ vars.BUNDLE_TRUST }}
          # Only what has reached the default branch is signed.
          sign-key: ${{ github.ref == format('refs/heads/{0}', github.event.repository.default_branch) && secrets.BUNDLE_SIGN_KEY || '' }}

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ steps.bundle.outputs.file }}
          path: ${{ steps.bundle.outputs.folder }}
          compression-level: 0
          if-no-files-found: error
