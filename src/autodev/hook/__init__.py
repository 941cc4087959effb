"""The stop hook for Claude Code, Codex and Gemini CLI, which verifies what their agents changed."""
