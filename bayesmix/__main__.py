"""`python -m bayesmix` is the `bayesmix` command."""

from bayesmix.cli import main

if __name__ == "__main__":
    main()
