# An issue that gets the label "autodev" becomes a draft pull request.
# Copy this to .github/workflows, and put your copy of AutoDev and one of its commits in place of OWNER and COMMIT.
name: AutoDev on an issue

on:
  issues:
    types: [labeled]

permissions: {}

jobs:
  resolve:
    # Keep this label out of issue templates, or anyone who opens an issue starts a run.
    if: github.event.label.name == 'autodev'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    concurrency: autodev-issue-${{ github.event.issue.number }}
    permissions:
      contents: write
      issues: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Install the project's toolchain and dependencies here, as for its tests.

      - uses: OWNER/autodev@COMMIT
        with:
          arguments: --max-cost 5 --max-minutes 45
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
