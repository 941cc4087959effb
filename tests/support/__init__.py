"""What the tests share: small real repositories, a strict mock server, and the real command line."""
