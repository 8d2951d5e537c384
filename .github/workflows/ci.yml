name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The lab takes its engine and tools from Debian 12, and makes network namespaces.
    container:
      image: node:20-bookworm
      options: --privileged --init
      # An engine cannot keep its layers on the container's own overlay.
      volumes: [/tmp, /var/tmp]
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
      - run: .ci/run
      - run: npm run test:long
