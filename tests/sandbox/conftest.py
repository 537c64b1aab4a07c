import pytest

from nbgate.sandbox import Sandboxes, backends
from nbgate.sandbox.launch import Launcher
from tests.sandbox.harness import Box


@pytest.fixture(scope="session")
def sandboxes():
    sandboxes = Sandboxes()
    yield sandboxes
    sandboxes.close()


@pytest.fixture(scope="session")
def backend_named(sandboxes):
    """`landlock-2` is Landlock as on a kernel whose ABI is 2."""
    launcher = Launcher()

    def get(name):
        name, _, abi = name.partition("-")
        return backends.landlock(launcher, int(abi)) if abi else sandboxes.get(name)

    yield get
    launcher.close()


@pytest.fixture
def box_named(backend_named, tmp_path):
    return lambda name: Box(backend_named(name), tmp_path.resolve())


@pytest.fixture(params=["bubblewrap", "landlock"])
def box(request, box_named):
    return box_named(request.param)


@pytest.fixture(params=["bubblewrap", "landlock", "none"])
def any_box(request, box_named):
    return box_named(request.param)
