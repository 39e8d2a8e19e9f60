# Copy this to .github/workflows/fuzz.yml, in a repository that has compose.yaml and its Dockerfiles at the root.
name: fuzz
on: pull_request
permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Get the fuzzer's image, from where you pushed it
        env:
          IMAGE: ${{ vars.SPANFUZZ_IMAGE }}
        run: docker pull "$IMAGE" && docker tag "$IMAGE" spanfuzz
      - name: Make this job's secrets
        run: |
          ./certificates tls agents
          token=$(openssl rand -hex 16)
          echo "::add-mask::$token"
          echo "SPANFUZZ_TOKEN=$token" >> "$GITHUB_ENV"
      - name: Start the services
        run: docker compose up --build --wait
      - name: Fuzz, and fail on what the baseline does not know
        run: >-
          docker compose run --rm --user "$(id -u)" fuzzer
          --time=5m
          --baseline=spanfuzz-baseline.toml
          --fail-on=medium
          --require-success=50%
      - name: Keep the report and the findings
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: spanfuzz
          path: fuzz/spanfuzz-out
