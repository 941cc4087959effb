# Each pull request gets its tests run before and after, and a reviewer's findings as annotations.
# Copy this to .github/workflows, and put your copy of AutoDev and one of its commits in place of OWNER and COMMIT.
name: AutoDev's review

on:
  pull_request:
    types: [opened, synchronize, reopened]

permissions: {}

jobs:
  review:
    # Neither a fork nor Dependabot gets the model's key.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    concurrency:
      group: autodev-review-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          # The branch itself and not its merge, so that findings have its line numbers.
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      # Install the project's toolchain and dependencies here, as for its tests.

      - uses: OWNER/autodev@COMMIT
        with:
          arguments: --max-cost 2 --max-minutes 20
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
