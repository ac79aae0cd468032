name: bundle
description: Gets one artifact from GitHub's cache or a shared one, or else builds and checks it. Needs `bundle` on PATH.

inputs:
  recipe:
    description: A shipped recipe's name, or a path.
    default: ollama-sycl
  options:
    description: OPTION=VALUE settings, separated by spaces or line ends.
    default: ""
  output:
    description: The recipe's output, if not its default one.
    default: ""
  cache:
    description: A shared cache. The credentials of S3 come from the job's environment.
    default: ""
  registry-user:
    description: The login for an oci:// cache.
    default: ""
  registry-password:
    description: Its password or token.
    default: ""
  check:
    description: With `false`, what was built is not checked, as for a recipe that has no checks.
    default: ""
  trust:
    description: The public key whose cache entries are used.
    default: ""
  sign-key:
    description: The text of a secret key. With it, the artifact is signed, and pushed to the shared cache.
    default: ""

outputs:
  key:
    description: The artifact's key, without `sha256:`.
    value: ${{ steps.key.outputs.key }}
  file:
    description: The artifact's file name.
    value: ${{ steps.key.outputs.file }}
  folder:
    description: The folder that holds the artifact, its checksum and its provenance.
    value: ${{ steps.key.outputs.folder }}

runs:
  using: composite
  steps:
    - name: Work out the key
      id: key
      shell: bash
      env:
        RECIPE: ${{ inputs.recipe }}
        OPTIONS: ${{ inputs.options }}
        OUTPUT: ${{ inputs.output }}
      run: |
        read -ra options <<<"${OPTIONS//[$'\r\n']/ }"
        answer=$(bundle key --json "${options[@]/#/--with=}" ${OUTPUT:+"--output=$OUTPUT"} -- "$RECIPE")
        key=$(jq -r '.key | ltrimstr("sha256:")' <<<"$answer")
        {
          echo "key=$key"
          echo "file=$(jq -r .file <<<"$answer")"
          echo "folder=$RUNNER_TEMP/bundle-$key"
        } >>"$GITHUB_OUTPUT"

    - id: restore
      uses: actions/cache@v5
      with:
        path: ${{ steps.key.outputs.folder }}
        # A run that signs must not settle for what an unsigned run left.
        key: bundle-${{ steps.key.outputs.key }}-${{ inputs.sign-key != '' }}

    # Ubuntu 24.04 and later refuse them to programs that have no AppArmor profile.
    - name: Allow user namespaces
      if: steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: |
        setting=kernel.apparmor_restrict_unprivileged_userns
        if [[ $(sysctl -n "$setting" 2>/dev/null) == 1 ]]; then
          sudo -n sysctl -w "$setting=0" ||
            echo "::warning::$setting is 1 and this runner has no sudo, so only a cache hit can succeed"
        fi

    - name: Build
      if: steps.restore.outputs.cache-hit != 'true'
      shell: bash
      env:
        RECIPE: ${{ inputs.recipe }}
        OPTIONS: ${{ inputs.options }}
        OUTPUT: ${{ inputs.output }}
        CACHE: ${{ inputs.cache }}
        TRUST: ${{ inputs.trust }}
        SIGN_KEY: ${{ inputs.sign-key }}
        REGISTRY_USER: ${{ inputs.registry-user }}
        REGISTRY_PASSWORD: ${{ inputs.registry-password }}
        CHECK: ${{ inputs.check }}
        FOLDER: ${{ steps.key.outputs.folder }}
      run: |
        read -ra options <<<"${OPTIONS//[$'\r\n']/ }"
        variant=("${options[@]/#/--with=}" ${OUTPUT:+"--output=$OUTPUT"})
        arguments=("--out=$FOLDER" ${CACHE:+"--cache=$CACHE"} ${TRUST:+"--trust=$TRUST"} ${SIGN_KEY:+--sign=/dev/stdin})
        if [[ $CACHE == oci://* && -n $REGISTRY_PASSWORD ]]; then
          REGISTRY_AUTH_FILE=$(mktemp)
          export REGISTRY_AUTH_FILE
          trap 'rm -f "$REGISTRY_AUTH_FILE"' EXIT
          jq -n '{auths: {(env.CACHE | split("/")[2]): {username: env.REGISTRY_USER, password: env.REGISTRY_PASSWORD}}}' >"$REGISTRY_AUTH_FILE"
        fi
        export -n SIGN_KEY REGISTRY_PASSWORD
        build() { bundle build "${variant[@]}" "${arguments[@]}" "$@" -- "$RECIPE" <<<"$SIGN_KEY"; }
        # Only what has passed its checks is pushed, so what a cache gives needs none.
        from=$(build --json | jq -r .from)
        if [[ $from != cache && $CHECK != false ]]; then
          bundle check "${variant[@]}" -- "$RECIPE"
        fi
        if [[ -n $SIGN_KEY && -n $CACHE ]]; then
          build --push
        fi

    - name: Compare the checksum
      shell: bash
      env:
        FOLDER: ${{ steps.key.outputs.folder }}
        FILE: ${{ steps.key.outputs.file }}
      run: cd "$FOLDER" && sha256sum --check -- "$FILE.sha256"
