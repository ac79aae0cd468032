# Builds every variant of a recipe, one job each. Save it as .gitlab-ci.yml, and bundle-job.yml as
# .gitlab/bundle-job.yml. docs/sharing.md lists the variables.
variables:
  BUNDLE_RECIPE: ollama-sycl

# A job of its own, since GitLab reads a child pipeline only from artifacts of at most 5 MB.
tool:
  image: rust:1.95-bookworm
  cache:
    key: bundle-tool-$BUNDLE_COMMIT
    paths: [.bundle-tool]
  script:
    - |
      test -x .bundle-tool/bin/bundle || cargo install --locked --root .bundle-tool \
        --git "${BUNDLE_REPOSITORY:?set this variable}" --rev "${BUNDLE_COMMIT:?set this variable}" bundle
  artifacts:
    paths: [.bundle-tool/bin/bundle]
    expire_in: 1 day

# A job's cache key is fixed before the job starts, so this one writes the others.
plan:
  image: buildpack-deps:bookworm
  needs: [tool]
  script:
    - command -v jq || (apt-get update -qq && apt-get install -qq --yes jq)
    - .bundle-tool/bin/bundle plan --json -- "$BUNDLE_RECIPE" >plan.json
    - |
      jq '{include: [{local: "/.gitlab/bundle-job.yml"}]} + ([.variants[] | {(.file): {
        extends: ".bundle",
        cache: {key: ("bundle-" + (.key | ltrimstr("sha256:"))), paths: ["bundle-out"]},
        variables: {
          BUNDLE_FILE: .file,
          BUNDLE_OUTPUT: .output,
          BUNDLE_OPTIONS: (.options | to_entries | map("\(.key)=\(.value)") | join(" "))
        }
      }}] | add)' plan.json >variants.yml
  artifacts:
    paths: [variants.yml]
    expire_in: 1 day

build:
  needs: [plan]
  variables:
    PARENT_PIPELINE_ID: $CI_PIPELINE_ID
  trigger:
    include:
      - artifact: variants.yml
        job: plan
    strategy: depend
