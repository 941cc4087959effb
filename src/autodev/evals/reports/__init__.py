"""From results to figures, and from figures to a page."""
