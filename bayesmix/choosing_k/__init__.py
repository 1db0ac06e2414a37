"""Methods that choose K beyond the criteria, each in a file of its name."""
