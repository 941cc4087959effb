"""The rules schema, the presets and the prompts."""
