import pytest

from tests.support.workbench import Workbench


@pytest.fixture
def bench(world):
    return Workbench(world)
