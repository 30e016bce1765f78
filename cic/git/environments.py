"""Telling what an installer put in a Python environment from other files in the same folder."""

import csv
import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from cic.base.files import read_or_empty

_STANDARD = re.compile(
    rb"pyvenv\.cfg|CACHEDIR\.TAG|\.gitignore|\.lock|lib64|(lib|lib64|include)/(python|pypy)[\d.t]+/.+"
    rb"|bin/(__pycache__/.+\.pyc|((python|pypy)[\d.t]*|\xf0\x9d\x9c\x8bthon)|pydoc\.bat"
    rb"|(de)?[aA]ctivate(_this\.py|\.(bat|csh|fish|nu|ps1|xsh))?)",
    re.DOTALL,
)


def is_installed_in(environment: Path) -> Callable[[bytes], bool]:
    """Make a test for whether a name in this folder is the environment's own, or a package's."""
    recorded = set()
    for record in glob.glob("lib/*/site-packages/*.dist-info/RECORD", root_dir=environment):
        lines = os.fsdecode(read_or_empty(environment / record)).splitlines()
        packages = os.path.dirname(os.path.dirname(record))
        for row in csv.reader(line for line in lines if line.lstrip('"').startswith("../")):
            recorded.add(os.fsencode(os.path.normpath(os.path.join(packages, row[0]))))
    return lambda name: name in recorded or bool(_STANDARD.fullmatch(name))
