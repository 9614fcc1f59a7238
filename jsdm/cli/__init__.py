"""The ``jsdm`` command."""
