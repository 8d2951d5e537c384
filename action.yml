name: harness
description: Run a step in a sandbox whose only way out is an allowlist, and summarise its traffic
inputs:
  run:
    description: The script to run, with bash -eo pipefail. The job's working folder is /workspace.
    required: true
  egress:
    description: Allowlist entries, @files and preset:NAME, with commas or line ends between them. Empty allows nothing.
    default: ""
  env:
    description: The names of the step's variables that the sandbox gets, with spaces, commas or line ends between them.
    default: ""
  image:
    description: The image to run in. It needs bash. The default is harness's stock image.
    default: ""
  flags:
    description: More flags of `harness run`, one to a line, as in `--cooldown 7d`. A value needs no quotes.
    default: ""
  working-directory:
    description: The folder that becomes /workspace.
    default: .
outputs:
  exit-code:
    description: The script's exit code, or 124 at a limit, or 125 if harness refused or failed.
    value: ${{ steps.run.outputs.exit-code }}
  refused:
    description: How many connections and requests were refused.
    value: ${{ steps.run.outputs.refused }}
  audit-log:
    description: The path of the audit log.
    value: ${{ steps.run.outputs.audit-log }}
  audit-hash:
    description: The log's last hash, for `harness audit verify --head`.
    value: ${{ steps.run.outputs.audit-hash }}
runs:
  using: composite
  steps:
    - name: Build harness
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        if [ ! -f dist/cli.cjs ]; then
          npm ci --include=dev --ignore-scripts --no-audit --no-fund
          node scripts/build.mjs --no-types
        fi
    - name: Run the locked step
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs pass as variables, so that no shell reads them.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_EGRESS: ${{ inputs.egress }}
        INPUT_ENV: ${{ inputs.env }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_FLAGS: ${{ inputs.flags }}
      run: exec node "$GITHUB_ACTION_PATH/scripts/action.mjs"
