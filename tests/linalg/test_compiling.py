"""Compiled loops work where nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import jsdm

PROGRAM = """
import numpy as np
from jsdm.linalg import panels

target = np.ones(2)
panels.load()._axpy(target, 0, np.ones(2), 0, 2, 0.0)
print(panels.__file__)
"""


def test_an_install_with_nowhere_to_write_compiles_afresh(tmp_path):
    # A file in the place of each cache folder stops even a user whom permissions would not.
    shutil.copytree(Path(jsdm.__file__).parent, tmp_path / "jsdm", ignore=shutil.ignore_patterns("__pycache__"))
    blocked = tmp_path / "jsdm" / "linalg" / "__pycache__"
    blocked.touch()
    homeless = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=homeless, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert str(tmp_path) in done.stdout
    assert "NUMBA_CACHE_DIR" in done.stderr
