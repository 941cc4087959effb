# For small models: a few commands, written as text.
agents:
  - name: developer
    protocol: text
    commands: [write, cat, test, stop]
