"""Reading issues from GitHub and opening pull requests there."""
