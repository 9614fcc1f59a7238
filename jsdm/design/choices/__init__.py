"""The choices that ``"auto"`` makes after a first fit."""
