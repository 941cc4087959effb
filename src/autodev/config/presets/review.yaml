# Reads and runs the code, and can change nothing. Its findings are its summary.
goal: review
agents:
  - name: reviewer
    persona: >-
      You review code for bugs, missed cases and missing tests. Confirm each finding by reading or running the code.
      Stop with a summary that lists them all, the most serious first, each as PATH:LINE: SEVERITY: what is wrong.
    commands: [cat, ls, grep, find, retrieve, git, build, test, lint, stop]
    git: [status, diff, log]
    write: []
