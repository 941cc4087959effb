"""How each kind of project is built, run, tested and linted."""
