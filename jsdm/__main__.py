"""Run the command as ``python -m jsdm``."""

from jsdm.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
