name: qlint
description: Check a model's files against each other, without loading the model.
branding:
  icon: check-square
  color: blue

inputs:
  paths:
    description: Files and folders to check, one on each line.
    default: .
  args:
    description: More options for qlint, separated by white space. No shell reads them.
    default: ""
  against:
    description: >-
      The version to compare with: a Git revision that the checkout has fetched, a path, or
      hf://OWNER/NAME.
    default: ""
  fail-on:
    description: error, warning, note or never. By default the configuration decides.
    default: ""
  upload-sarif:
    description: >-
      Whether to upload to code scanning. The job needs `security-events: write`, and in a private
      repository `actions: read`.
    default: "false"
  category:
    description: The code scanning category of the upload.
    default: qlint
  python-version:
    description: The Python to run qlint with. The job's own Python is left as it is.
    default: "3.12"

outputs:
  exit-status:
    description: 0 for clean, 1 for findings, and 2 if something could not be checked.
    value: ${{ steps.check.outputs.status }}
  sarif-file:
    description: The SARIF report, if upload-sarif is true.
    value: ${{ steps.check.outputs.sarif }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install qlint
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        venv="$RUNNER_TEMP/qlint-venv"
        "$PYTHON" -I -m venv "$venv"
        bin="$venv/bin"
        [ -d "$bin" ] || bin="$venv/Scripts"
        "$bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[hub]"
        echo "qlint=$bin/qlint" >> "$GITHUB_OUTPUT"

    # This step never fails, so that the upload still runs. The last one does.
    - id: check
      name: Run qlint
      shell: bash
      env:
        QLINT: ${{ steps.install.outputs.qlint }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_UPLOAD_SARIF: ${{ inputs.upload-sarif }}
      run: |
        words=()
        read -r -d '' -a words <<< "$INPUT_ARGS" || true
        [ -z "$INPUT_FAIL_ON" ] || words+=("--fail-on=$INPUT_FAIL_ON")
        [ -z "$INPUT_AGAINST" ] || words+=("--against=$INPUT_AGAINST")
        paths=(--)
        while IFS= read -r path; do
          [ -z "$path" ] || paths+=("$path")
        done <<< "$INPUT_PATHS"

        status=0
        "$QLINT" --format github "${words[@]}" "${paths[@]}" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"

        # GitHub drops a summary of over 1 MiB. Indented lines are shown as they are.
        report() { "$QLINT" "${words[@]}" --color never --output - "$@" "${paths[@]}" || true; }
        {
          printf '## qlint\n\n'
          report --format concise 2>&1 | awk '(size += length + 5) < 300000 { print "    " $0 }'
          if [ -n "$INPUT_AGAINST" ]; then
            echo
            report --show --format markdown | awk '(size += length + 1) < 300000'
          fi
        } >> "$GITHUB_STEP_SUMMARY"

        if [ "$INPUT_UPLOAD_SARIF" = true ]; then
          sarif="$RUNNER_TEMP/qlint.sarif"
          rm -f "$sarif"
          "$QLINT" --quiet --format sarif --output "$sarif" "${words[@]}" "${paths[@]}" \
            > /dev/null || true
          [ ! -f "$sarif" ] || echo "sarif=$sarif" >> "$GITHUB_OUTPUT"
        fi

    - name: Upload to code scanning
      if: steps.check.outputs.sarif != ''
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.sarif }}
        category: ${{ inputs.category }}

    - id: result
      name: Fail on findings
      shell: bash
      env:
        STATUS: ${{ steps.check.outputs.status }}
      run: exit "$STATUS"
