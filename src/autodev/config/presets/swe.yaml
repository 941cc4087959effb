# For models with native tool calls. A reply with no call asks to stop.
agents:
  - name: developer
    protocol: native
    commands: [bash, str_replace_editor]
