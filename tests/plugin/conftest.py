import shlex

import pytest

from tests.support.claude import Claude, copy_project
from tests.support.claude_model import ClaudeModel
from tests.support.world import CIC


@pytest.fixture
def claude(world):
    with ClaudeModel() as model:
        host = Claude(world, model)
        yield host
        host.close()


@pytest.fixture
def plugin_dir(world):
    """Options that load the plugin with the test environment's `cic`, to save an install."""
    folder = copy_project(world.top / "plugin")
    (folder / "plugin/cic.sh").write_text(f'exec {shlex.quote(CIC)} "$@"\n')
    return "--plugin-dir", str(folder)
