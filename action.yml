name: thirdshift
description: Takes a GitHub issue or pull request to green, or merged, while nobody watches

inputs:
  command:
    description: run, merge-run, repair, pickup, architect or sweep
    required: true
  issue:
    description: The issue or, for repair, the pull request
    default: ""
  flags:
    description: Further flags, split at white space, such as --merge --base-fix
    default: ""
  token:
    description: A personal or app token. Pushes made with GITHUB_TOKEN start no CI, so it suits only sweep
    required: true
  agent:
    description: claude, codex, opencode or gemini; or none, to install nothing and leave it to the settings
    default: claude
  agent-version:
    description: The version of the agent's npm package
    default: latest

# Inputs reach a script only through its environment, so that they stay data.
runs:
  using: composite
  steps:
    # hashFiles() cannot see outside the workspace.
    - name: Name this build
      id: build
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        sources=$(find Cargo.toml Cargo.lock src -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
        echo "key=thirdshift-${ImageOS:-$RUNNER_OS}-$RUNNER_ARCH-${sources%% *}" >> "$GITHUB_OUTPUT"

    - name: Restore thirdshift
      id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/thirdshift/bin
        key: ${{ steps.build.outputs.key }}

    - name: Build thirdshift
      if: steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        cargo install --locked --force --path . --root "$RUNNER_TEMP/thirdshift" --target-dir "$RUNNER_TEMP/thirdshift/target"

    # Now, so that it is saved whatever the Run's ending, and before any agent has run.
    - name: Save thirdshift
      if: steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/thirdshift/bin
        key: ${{ steps.build.outputs.key }}

    - name: Install bubblewrap
      if: inputs.command != 'sweep'
      shell: bash
      run: |
        if ! command -v bwrap > /dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
        fi
        # Ubuntu 24.04 denies it user namespaces. A machine that outlives the job is left as it is.
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ] && [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        fi

    - name: Install the agent
      if: inputs.command != 'sweep' && inputs.agent != 'none'
      shell: bash
      env:
        AGENT: ${{ inputs.agent }}
        VERSION: ${{ inputs.agent-version }}
      run: |
        case "$AGENT" in
          claude) package=@anthropic-ai/claude-code ;;
          codex) package=@openai/codex ;;
          opencode) package=opencode-ai ;;
          gemini) package=@google/gemini-cli ;;
          *) echo "::error::agent must be claude, codex, opencode, gemini or none"; exit 2 ;;
        esac
        npm install --global --no-audit --no-fund "$package@$VERSION"

    - name: Run thirdshift
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        GH_ENTERPRISE_TOKEN: ${{ inputs.token }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ISSUE: ${{ inputs.issue }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_AGENT: ${{ inputs.agent }}
      run: |
        if [ -z "$GH_TOKEN" ]; then
          echo "::error::token is empty. Add the secret that the workflow names."
          exit 2
        fi
        git config user.name > /dev/null || git config user.name 'github-actions[bot]'
        git config user.email > /dev/null || git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
        read -ra words <<< "${INPUT_FLAGS//[$'\r\n']/ }"
        if [ "$INPUT_COMMAND" != sweep ] && [ "$INPUT_AGENT" != none ]; then
          words+=("--agent=$INPUT_AGENT")
        fi
        if [ -n "$INPUT_ISSUE" ] && [ "$INPUT_COMMAND" = pickup ]; then
          words+=("--issue=$INPUT_ISSUE")
        elif [ -n "$INPUT_ISSUE" ]; then
          words+=(-- "$INPUT_ISSUE")
        fi
        # A cancelled job signals only the step's own process, which must save the work.
        exec "$RUNNER_TEMP/thirdshift/bin/thirdshift" "$INPUT_COMMAND" "${words[@]}"
