"""The web viewer, and the single page of `show --html`."""
