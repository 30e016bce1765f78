import os
from unittest import mock

import pytest

from cic.selftest.model import ScriptedModel
from tests.support.local import Local
from tests.support.workbench import Workbench
from tests.support.world import World

# Not in /tmp: a run has its own, where a test would not see what escaped the sandbox.
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def world(tmp_path, model):
    made = World(tmp_path, model)
    yield made
    made.close()


@pytest.fixture
def bench(world):
    return Workbench(world)


@pytest.fixture
def local(world):
    """`local(**settings)` starts an in-process supervisor in the world's environment."""
    started = []

    def start(*, cwd=None, env=None, **settings):
        os.environ.clear()
        os.environ.update(world.environment(env, **settings))
        started.append(Local([cwd or world.repo]))
        return started[-1]

    with mock.patch.dict(os.environ):
        yield start
        for supervisor in started:
            supervisor.close()
