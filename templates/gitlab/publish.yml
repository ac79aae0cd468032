# Publishes a runner for each new release of Ollama, in this project's container registry. Include it
# from the .gitlab-ci.yml of a fork of bundle, and add a schedule. docs/sharing.md says what to set.
publish:
  image: rust:1.95-bookworm
  # Only the default branch signs.
  rules:
    - if: ($CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web") && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: publish
  timeout: 6 hours
  cache:
    key: bundle-tool-$CI_COMMIT_SHA
    paths: [.bundle-tool]
    when: always
  script:
    - test -x .bundle-tool/bin/bundle || cargo install --locked --root .bundle-tool --path .
    - |
      REGISTRY_AUTH_FILE=$(mktemp)
      export REGISTRY_AUTH_FILE
      trap 'rm -f "$REGISTRY_AUTH_FILE"' EXIT
      login=$(printf %s "$CI_REGISTRY_USER:$CI_REGISTRY_PASSWORD" | base64 -w0)
      printf '{"auths": {"%s": {"auth": "%s"}}}' "$CI_REGISTRY" "$login" >"$REGISTRY_AUTH_FILE"
      # The sandbox needs user namespaces, which only a privileged runner may make.
      status=0
      for output in runner full; do
        .bundle-tool/bin/bundle publish --new --output "$output" --cache "oci://$CI_REGISTRY_IMAGE/published" \
          --sign "${BUNDLE_SIGN_KEY:?set this file variable}" || status=$?
      done
      exit "$status"
