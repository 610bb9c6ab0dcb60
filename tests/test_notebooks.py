import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.wide
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)


def first_cell(source=""):
    [cell] = {nbformat.read(path, 4).cells[0].source for path in NOTEBOOKS}
    return cell.replace('SOURCE = ""', f"SOURCE = {source!r}", 1)


@pytest.fixture
def pip_calls(monkeypatch):
    calls = []

    def run(command, **_):
        calls.append([*map(str, command[5:])])
        return subprocess.CompletedProcess(command, "absent" in command, "", "no such file")

    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    return calls


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A working folder with a clone that was once built, on a host that has JAX alone."""
    clone = tmp_path / "content" / "jaxbandits"
    files = {
        clone / "jaxbandits" / "py.typed": "",
        clone / "jaxbandits.egg-info" / "PKG-INFO": "Name: jaxbandits\nVersion: 0.3",
        clone / "notebooks" / "tour.ipynb": "",
        tmp_path / "jax-0.9.dist-info" / "METADATA": "Name: jax\nVersion: 0.9",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True)
        path.write_text(text)
    standard = [x for x in sys.path if x.startswith(sysconfig.get_path("stdlib"))]
    monkeypatch.setattr(
        sys, "path", ["", str(tmp_path), *(x for x in standard if "site-" not in x)]
    )
    monkeypatch.setitem(sys.modules, "jaxbandits", None)  # so that it is put back
    return clone


def test_the_first_cell_installs_nothing_where_the_package_is_installed(pip_calls):
    exec(first_cell(), {})
    assert not pip_calls


@pytest.mark.parametrize(
    ("folder", "source"), [("..", ""), ("..", "jaxbandits"), (".", ""), ("notebooks", "")]
)
def test_the_first_cell_finds_a_clone_and_keeps_the_hosts_jax(
    colab, pip_calls, monkeypatch, folder, source
):
    monkeypatch.chdir(colab / folder)
    exec(first_cell(source), {})
    assert pip_calls == [[str(colab.resolve()), "jax==0.9"]]


def test_the_first_cell_says_why_it_cannot_install(colab, pip_calls, monkeypatch):
    monkeypatch.chdir(colab.parent.parent / "jax-0.9.dist-info")
    with pytest.raises(FileNotFoundError, match="set SOURCE"):
        exec(first_cell(), {})
    with pytest.raises(RuntimeError, match="could not install absent:\nno such file"):
        exec(first_cell("absent"), {})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["clone", "wheel", "git URL"])
def test_the_first_cell_installs_into_an_empty_environment(kind, tmp_path, monkeypatch):
    def run(*command):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PIP_COMPILE", "0")
    (tmp_path / "content").mkdir()
    monkeypatch.chdir(tmp_path / "content")
    venv.create(tmp_path / "env", with_pip=True)
    python = shutil.which("python", path=sysconfig.get_path("scripts", "venv", {"base": "../env"}))
    if kind != "git URL":
        run("git", "clone", "--quiet", ROOT, "jaxbandits" if kind == "clone" else "../built")
    if kind == "wheel":
        run(python, "-m", "pip", "wheel", "--quiet", "--no-deps", "../built")
    cell = first_cell(f"git+{ROOT.as_uri()}" if kind == "git URL" else "")
    found = run(python, "-c", f"{cell}\nfrom jaxbandits import __file__, simulate; print(__file__)")
    assert (tmp_path / "env").resolve() in Path(found.strip()).resolve().parents


def test_on_a_machine_with_a_gpu_the_first_cell_adds_nvidias_library(colab, pip_calls, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name == "nvidia-smi")
    monkeypatch.chdir(colab)
    exec(first_cell(), {})
    assert pip_calls[0][-1].startswith("cuda-bindings")
