# One job for each issue that gets the label ready-for-agent.
name: thirdshift

on:
  issues:
    types: [labeled]

permissions:
  contents: read

jobs:
  issue:
    if: github.event.label.name == 'ready-for-agent'
    runs-on: ubuntu-latest
    concurrency: thirdshift-${{ github.event.issue.number }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          # Otherwise git would push with GITHUB_TOKEN, which starts no CI.
          persist-credentials: false
      # Install the project's toolchain here.
      - uses: OWNER/thirdshift@REF
        with:
          command: pickup
          issue: ${{ github.event.issue.number }}
          token: ${{ secrets.THIRDSHIFT_TOKEN }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
