"""The kinds of sandbox: bubblewrap, Docker and Podman, or none."""
