# Publishes a runner for each new release of Ollama, on this repository's pages. The branch
# `published` keeps them between runs. docs/sharing.md says what to set first.
name: publish

on:
  schedule:
    - cron: "23 * * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: publish

defaults:
  run:
    shell: bash

jobs:
  publish:
    # Only the default branch signs. A schedule runs on no other, and its event names none.
    if: >-
      vars.BUNDLE_TRUST != '' && (github.event_name == 'schedule' ||
      github.ref == format('refs/heads/{0}', github.event.repository.default_branch))
    runs-on: ubuntu-24.04
    environment: github-pages
    permissions:
      contents: write
      id-token: write
      pages: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      # Fails at once if the pages are off.
      - uses: actions/configure-pages@v5

      - id: restore
        uses: actions/cache@v5
        with:
          path: ${{ runner.temp }}/bundle-tool
          key: bundle-tool-ubuntu-24.04-${{ github.sha }}

      - name: Install bundle
        if: steps.restore.outputs.cache-hit != 'true'
        run: cargo install --locked --root "$RUNNER_TEMP/bundle-tool" --path .

      - name: Take what has been published
        env:
          TOKEN: ${{ github.token }}
        run: scripts/published take "$RUNNER_TEMP/site"

      # Ubuntu 24.04 and later refuse them to programs that have no AppArmor profile.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Build, check and publish
        # Leaves the job time to keep what is done. The next run goes on from there.
        timeout-minutes: 330
        env:
          BUNDLE_TRUST: ${{ vars.BUNDLE_TRUST }}
          SIGN_KEY: ${{ secrets.BUNDLE_SIGN_KEY }}
        run: |
          export -n SIGN_KEY
          status=0
          for output in runner full; do
            "$RUNNER_TEMP/bundle-tool/bin/bundle" publish --new --output "$output" --cache "$RUNNER_TEMP/site" \
              --sign /dev/stdin <<<"${SIGN_KEY:?set the secret BUNDLE_SIGN_KEY}" || status=$?
          done
          exit "$status"

      # A release that failed does not hold back the others.
      - name: Look for a change
        id: site
        if: ${{ !cancelled() }}
        run: |
          changes=$(git -C "$RUNNER_TEMP/site" status --porcelain)
          echo "changed=${changes:+true}" >>"$GITHUB_OUTPUT"

      - if: ${{ !cancelled() && steps.site.outputs.changed == 'true' }}
        uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/site

      - id: deploy
        if: ${{ !cancelled() && steps.site.outputs.changed == 'true' }}
        uses: actions/deploy-pages@v4

      # Last, so that a run whose pages did not change is made up for by the next.
      - name: Keep what has been published
        if: ${{ !cancelled() && steps.deploy.outcome == 'success' }}
        env:
          TOKEN: ${{ github.token }}
        run: scripts/published keep "$RUNNER_TEMP/site"
