"""Entry point of ``python -m smadbench``."""

from smadbench.cli import main

if __name__ == "__main__":
    main(prog_name="smadbench")
