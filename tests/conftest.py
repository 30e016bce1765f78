import os
from unittest import mock

import pytest

from cic.codex.scripted_model import ScriptedModel
from tests.support.in_process import InProcessServer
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
def in_process_server(world):
    """`in_process_server(**settings)` starts a supervisor in the world's environment."""
    started = []

    def start(*, cwd=None, env=None, **settings):
        os.environ.clear()
        os.environ.update(world.environment(env, **settings))
        started.append(InProcessServer([cwd or world.repo]))
        return started[-1]

    with mock.patch.dict(os.environ):
        yield start
        for supervisor in started:
            supervisor.close()
