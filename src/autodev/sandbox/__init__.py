"""Where everything that an agent asks for runs."""
