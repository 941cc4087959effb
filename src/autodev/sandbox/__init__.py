"""The sandbox, where every command and file operation of an agent runs.

`protocol` is the interface, and `registry` chooses one of the `backends`. A back end starts a `supervisor` inside the
sandbox, which starts each `shell`. `shell_sandbox` builds the interface on those shells.
"""
