# For small models: file, retrieval and test commands, written as text.
agents:
  - name: developer
    protocol: text
    commands: [write, write-new, edit, insert, delete, cat, ls, grep, find, retrieve, syntax, test, stop]
