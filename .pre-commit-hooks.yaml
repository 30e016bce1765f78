- id: cic-review
  name: Codex review
  description: Has Codex review the staged changes. Each run spends quota.
  language: system
  entry: cic review --staged
  args: [--fail-on, high]
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
