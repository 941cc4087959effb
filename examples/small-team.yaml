# A developer and a reviewer with commands that the embedded model can manage. Pass it with --config.
agents:
  - name: developer
    commands: [write, cat, test, handoff]
  - name: reviewer
    persona: Read the code and test it. If the tests pass, stop. If they fail, hand off and say what is wrong.
    commands: [cat, test, handoff, stop]
    write: []
limits: {steps: 16}
