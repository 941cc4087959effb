"""Fuzz targets. Each has `SEEDS`, `WORDS` for the fuzzer to splice in, and `check`, which raises on a finding."""

TARGETS = ("text_commands", "frames", "output", "reports", "manifests", "findings", "logs")
