# Each pull request, a fork's too, gets a verdict from its tests. It needs no model and no secret.
# Copy this to .github/workflows, and put your copy of AutoDev and one of its commits in place of OWNER and COMMIT.
name: AutoDev's verdict

on: pull_request

permissions: {}

jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          # The branch itself and not its merge, so that annotations have its line numbers.
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      # Install the project's toolchain and dependencies here, as for its tests.

      - uses: OWNER/autodev@COMMIT
        with:
          mode: verify
