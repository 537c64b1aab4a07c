import json
import shutil
import sys
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import pytest

import nbgate
from tests.support.server import Server
from tests.support.site import REPOSITORY

LIBRARY = f"lib/python3.{sys.version_info.minor}"


def make_venv(prefix):
    venv.create(prefix, symlinks=True)


def make_conda_style(prefix):
    """A Python of its own, with its own standard library and no pyvenv.cfg."""
    unneeded = shutil.ignore_patterns("site-packages", "test", "idlelib", "config-*", "*.opt-?.pyc")
    shutil.copytree(sysconfig.get_path("stdlib"), prefix / LIBRARY, ignore=unneeded)
    for folder in ("bin", "conda-meta", f"{LIBRARY}/site-packages"):
        (prefix / folder).mkdir()
    (prefix / LIBRARY / "dist-packages").symlink_to("site-packages")  # Where Debian's looks.
    for library in Path(sysconfig.get_config_var("LIBDIR")).glob("libpython3*.so*"):
        shutil.copy(library, prefix / "lib", follow_symlinks=False)
    shutil.copy(Path(sys.executable).resolve(), prefix / "bin/python3")
    (prefix / "bin/python").symlink_to("python3")


def install(prefix, editable):
    """An nbgate with a format of values of its own, an editable package, and our other packages."""
    packages = prefix / LIBRARY / "site-packages"
    shutil.copytree(Path(nbgate.__file__).parent, packages / "nbgate")
    container = packages / "nbgate/values/container.py"
    container.write_text(container.read_text() + '\n_MARK = b"a later format"\n')
    editable.mkdir()
    (editable / "analysis.py").write_text("WHERE = 'editable'")
    shared = [editable, sysconfig.get_path("purelib"), REPOSITORY / "widgets"]
    (packages / "others.pth").write_text("\n".join(map(str, [*shared, REPOSITORY / "policies"])))


@pytest.mark.slow
def test_the_magic_moves_frames_shows_plots_and_survives_an_interrupt(site):
    site.policy('mode = "unrestricted"')
    with closing(Server(site)) as server, closing(server.kernel()) as kernel:
        kernel.run("%load_ext nbgate\nimport pandas as pd")
        kernel.run("df = pd.DataFrame({'kind': ['a', 'a', 'b'], 'mass': [1, 3, 5]})")
        cell = kernel.run("""
            %%tool invoke python --in df --out summary
            summary = df.groupby("kind").mean()
            summary.plot.bar(title="Mass")
            summary
        """)
        assert cell.status == "ok", cell.error
        assert sum("image/png" in output for output in cell.outputs) == 1
        assert "<table" in cell.html
        assert kernel.run("summary.mass.to_dict()").text == "{'a': 2.0, 'b': 5.0}"

        cell = kernel.send("%%tool invoke python\nimport time; print(6 * 7000); time.sleep(600)")
        cell.until(lambda: "42000" in cell.text)
        server.request("POST", f"api/kernels/{kernel.id}/interrupt")
        assert cell.finish().error["ename"] == "KeyboardInterrupt"
        assert kernel.run("%%tool invoke python --out n\nn = len(df)").status == "ok"
        assert kernel.run("n").text == "3"

        assert "NameError" in server.invoke("python", {"code": "df"}).text
        assert server.invoke("python", {"code": "1", "outputs": ["x"]}).status == 422


@pytest.mark.parametrize("make", [make_venv, make_conda_style])
@pytest.mark.slow
def test_the_worker_is_the_kernels_python_and_imports_what_the_kernel_does(site, make):
    prefix = site.folder / "env"
    make(prefix)
    install(prefix, site.folder / "source")
    spec = site.folder / "data/kernels/other/kernel.json"
    spec.parent.mkdir(parents=True)
    argv = [f"{prefix}/bin/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "Other", "language": "python"}))
    site.write("local.py", "WHERE = 'workspace'")
    code = "import analysis, local, sys; out = n + 1, sys.prefix, analysis.WHERE, local.WHERE"

    with closing(Server(site)) as server, closing(server.kernel("other")) as kernel:
        for backend in ("bubblewrap", "landlock"):
            site.policy(f'mode = "unrestricted"\nsandbox.backend = "{backend}"')
            cell = kernel.run(f"""
                import nbgate
                given = dict(inputs={{"n": 1}}, outputs=["out"], display=False)
                r = nbgate.invoke("python", {{"code": {code!r}}}, **given)
                print(r.value or r.text)
            """)
            expected = {"out": (2, str(prefix), "editable", "workspace")}
            assert cell.printed.strip() == str(expected), cell.error
