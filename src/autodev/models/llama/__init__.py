"""What runs in the child process of `local:`. Only this package imports the `local` extra."""
