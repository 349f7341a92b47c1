name: deltabox
description: Run a command confined in a copy-on-write view of the workspace, and get back a patch.

inputs:
  run:
    description: The command, as a script for /bin/sh.
    required: true
  working-directory:
    description: Where it starts.
    default: .
  policy:
    description: A policy file.
    default: ""
  network:
    description: open, none or allowlist. By default the policy decides.
    default: ""
  timeout:
    description: Such as 30s or 10m.
    default: ""
  env:
    description: Names of variables to pass on, separated by white space.
    default: ""

outputs:
  patch:
    description: The path of a patch that `git apply` takes.
    value: ${{ steps.run.outputs.patch }}
  changed:
    description: Whether the patch is not empty, true or false.
    value: ${{ steps.run.outputs.changed }}
  status:
    description: The command's exit status. The step fails unless it is 0.
    value: ${{ steps.run.outputs.status }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/setup.sh"'
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DELTABOX: ${{ github.action_path }}/.venv/bin/deltabox
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_NETWORK: ${{ inputs.network }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_ENV: ${{ inputs.env }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh"'
