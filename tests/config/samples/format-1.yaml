model: anthropic:claude-sonnet-5-6
effort: high
scheduler: {kind: round-robin, operations: 2}
agents:
  - name: developer
    persona: You fix the cause, and add a test that shows it.
    commands: [bash, str_replace_editor, git, talk, handoff]
    git: [status, diff, commit]
    priority: 2
  - name: reviewer
    persona: You look for what the change gets wrong.
    model: openai:gpt-6.2-sol
    protocol: text
    commands: [cat, grep, test, talk, ask, handoff, stop]
    write: []
checks: [pytest -q]
commands:
  test: pytest -q {target}
summarizer:
  model: chat:small
  base_url: http://localhost:8000/v1
  context_window: 8192
  vision: false
  price: {input: 1, output: 2}
remote: upstream
limits: {steps: 200, tokens: 2000000, cost_usd: 5, minutes: 60, check_seconds: 300}
sandbox: {kind: auto, image: null, setup: [], network: [], hide: [], env: []}
