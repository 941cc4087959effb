"""The only way out of a sandbox: a relay inside, and a proxy outside that knows the allowed hosts."""
