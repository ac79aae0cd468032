# What each variant's job does. The `plan` job of .gitlab-ci.yml adds its variables and cache key.
.bundle:
  # The image that the program was compiled in, less the Rust toolchain.
  image: buildpack-deps:bookworm
  needs:
    - pipeline: $PARENT_PIPELINE_ID
      job: tool
  script:
    - |
      if [[ ! -f bundle-out/$BUNDLE_FILE ]]; then
        # Only what has reached a protected branch or tag is signed. Those have a cache of their own.
        [[ ${CI_COMMIT_REF_PROTECTED:-} == true ]] || unset BUNDLE_SIGN_KEY
        read -ra options <<<"$BUNDLE_OPTIONS"
        variant=("${options[@]/#/--with=}" "--output=$BUNDLE_OUTPUT")
        arguments=(--out=bundle-out ${BUNDLE_SIGN_KEY:+"--sign=$BUNDLE_SIGN_KEY"})
        arguments+=(${BUNDLE_CACHE:+"--cache=$BUNDLE_CACHE"} ${BUNDLE_TRUST:+"--trust=$BUNDLE_TRUST"})
        if [[ ${BUNDLE_CACHE:-} == oci://* ]]; then
          registry=$(cut -d/ -f3 <<<"$BUNDLE_CACHE")
          login=${BUNDLE_REGISTRY_PASSWORD:+$BUNDLE_REGISTRY_USER:$BUNDLE_REGISTRY_PASSWORD}
          # The job's own token goes to no registry but this GitLab's.
          if [[ -z $login && $registry == "${CI_REGISTRY:-}" ]]; then
            login=$CI_REGISTRY_USER:$CI_REGISTRY_PASSWORD
          fi
          if [[ -n $login ]]; then
            REGISTRY_AUTH_FILE=$(mktemp)
            export REGISTRY_AUTH_FILE
            trap 'rm -f "$REGISTRY_AUTH_FILE"' EXIT
            printf '{"auths": {"%s": {"auth": "%s"}}}' "$registry" "$(printf %s "$login" | base64 -w0)" >"$REGISTRY_AUTH_FILE"
          fi
        fi
        # The sandbox needs these namespaces, which only a privileged container may make.
        if ! unshare --user --map-root-user --pid --fork --mount-proc true; then
          echo "This runner refuses user namespaces, so it can only take the artifact from a cache."
          echo "To build here, set privileged = true under [runners.docker] in its config.toml."
          [[ -n ${BUNDLE_CACHE:-} ]] || exit 1
          arguments+=(--require-cache)
        fi
        build() { .bundle-tool/bin/bundle build "${variant[@]}" "${arguments[@]}" "$@" -- "$BUNDLE_RECIPE"; }
        # Only what has passed its checks is pushed, so what a cache gives needs none.
        built=$(build --json)
        if [[ $built != *'"from": "cache"'* && ${BUNDLE_CHECK:-} != false ]]; then
          .bundle-tool/bin/bundle check "${variant[@]}" -- "$BUNDLE_RECIPE"
        fi
        if [[ -n ${BUNDLE_SIGN_KEY:-} && -n ${BUNDLE_CACHE:-} ]]; then
          build --push
        fi
      fi
    - (cd bundle-out && sha256sum --check -- "$BUNDLE_FILE.sha256")
  artifacts:
    paths: [bundle-out]
