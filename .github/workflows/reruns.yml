# Only maintainers may note that an entry was rerun. With pull_request_target, GitHub runs this
# file as it is on main, so a fork cannot edit the check out. It must never check out or run the
# pull request's code.
name: reruns

on: pull_request_target

permissions:
  pull-requests: read

jobs:
  only-maintainers-note-reruns:
    if: github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          CHANGED: ${{ github.event.pull_request.changed_files }}
        run: |
          if [ "$CHANGED" -gt 3000 ]; then
            echo "GitHub lists only 3,000 of the changed files. Divide the pull request."
            exit 1
          fi
          gh api --paginate "repos/$GITHUB_REPOSITORY/pulls/$NUMBER/files" \
            --jq '.[] | .filename, .previous_filename // empty' >changed.txt
          if grep --fixed-strings --line-regexp leaderboards/reruns.json changed.txt; then
            echo "Leave this file to the maintainers."
            exit 1
          fi
