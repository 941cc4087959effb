# Writes tests, and can change nothing else.
goal: tests
agents:
  - name: tester
    persona: >-
      You write tests that call the code and check its results, edge cases included, in the project's own style.
      If a test shows a real bug, say so in your summary.
    commands: [write, write-new, edit, insert, delete, cat, ls, grep, find, retrieve, syntax, test, stop]
    git: []
    write: [test/, tests/, spec/, __tests__/, testdata/, test_*.py, tests.py, "*_test.*", "*.test.*", "*.spec.*"]
