# A GitHub Actions workflow that keeps one pull request open with snug's advice.
# Copy it to .github/workflows/snug.yaml in the repository that deploys the cluster, and there:
#   - set the variable SNUG_URL to where you keep snug-VERSION-linux-amd64.tar.gz
#   - set the secret SNUG_KUBECONFIG to a kubeconfig that may only read (see docs/git.md)
#   - for charts that need a login, add a step with `helm registry login` or `helm repo add` before snug runs
#   - allow Actions to create pull requests
# A pull request that the job's own token opens starts no workflows. If yours need checks, use an app's token.
name: Right-size workloads

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: snug

jobs:
  advise:
    runs-on: ubuntu-latest # it has helm and gh, and must reach the cluster's API server
    env:
      BRANCH: snug/right-size
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install snug
        env:
          SNUG_URL: ${{ vars.SNUG_URL }}
        run: curl --fail --silent --show-error --location "$SNUG_URL" | tar -xz -C "$RUNNER_TEMP" snug

      - name: Write the advice into the checkout
        id: snug
        continue-on-error: true # the status is 1 if any workload was left, and the others are still worth a pull request
        env:
          CONFIG: ${{ secrets.SNUG_KUBECONFIG }}
        run: |
          (umask 077 && printenv CONFIG >"$RUNNER_TEMP/kubeconfig")
          "$RUNNER_TEMP/snug" apply --kubeconfig "$RUNNER_TEMP/kubeconfig" -A --all --to . --fetch --yes -o markdown >"$RUNNER_TEMP/description.md"

      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add --all
          git diff --cached --quiet && exit 0
          git -c user.name=snug -c user.email=snug@users.noreply.github.com commit --message "Right-size workloads"
          gh auth setup-git
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -n "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr edit "$BRANCH" --body-file "$RUNNER_TEMP/description.md"
          else
            gh pr create --head "$BRANCH" --title "Right-size workloads" --body-file "$RUNNER_TEMP/description.md"
          fi

      - name: Fail if any workload was left
        if: steps.snug.outcome == 'failure'
        run: exit 1
