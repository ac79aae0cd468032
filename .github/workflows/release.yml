# Attaches a static `bundle` and its install script to the release of a tag. If this repository
# publishes runners, the program knows where. CONTRIBUTING.md says what to set first.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  pages: read

defaults:
  run:
    shell: bash

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Install minisign
        run: sudo apt-get update && sudo apt-get install --yes minisign

      - id: pages
        if: vars.BUNDLE_TRUST != ''
        uses: actions/configure-pages@v5

      - name: Build and sign
        env:
          BUNDLE_DEFAULT_CACHE: ${{ steps.pages.outputs.base_url }}
          BUNDLE_DEFAULT_TRUST: ${{ vars.BUNDLE_TRUST }}
          SIGN_KEY: ${{ secrets.RELEASE_SIGN_KEY }}
        run: |
          printf '%s\n' "${SIGN_KEY:?set the secret RELEASE_SIGN_KEY}" >"$RUNNER_TEMP/key"
          env -u SIGN_KEY scripts/release "$RUNNER_TEMP/key" "$RUNNER_TEMP/release" \
            "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        # The pattern matches nothing, and so fails, unless the tag is the crate's version.
        run: gh release create "$GITHUB_REF_NAME" --verify-tag "$RUNNER_TEMP"/release/{*-"$GITHUB_REF_NAME".tgz*,install.sh}
