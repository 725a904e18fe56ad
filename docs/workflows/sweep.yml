# Flags pull requests whose Run has died while it watched CI.
name: thirdshift sweep

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions:
  actions: read
  checks: read
  contents: read
  pull-requests: write
  statuses: read

concurrency: thirdshift-sweep

jobs:
  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/thirdshift@REF
        with:
          command: sweep
          token: ${{ github.token }}
