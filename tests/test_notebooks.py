import importlib.metadata
import importlib.util
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.wide
def test_a_notebook_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)


def test_the_first_cell_installs_only_if_it_must_and_keeps_the_hosts_jax(monkeypatch):
    [cell] = {nbformat.read(path, 4).cells[0].source for path in NOTEBOOKS}
    calls, find = [], importlib.util.find_spec
    monkeypatch.setattr(subprocess, "run", lambda command, **_: calls.append(command))
    exec(cell, {})
    assert not calls
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda x: None if x == "jaxbandits" else find(x)
    )
    exec(cell, {})
    assert calls[0][-2:] == [f"{x}=={importlib.metadata.version(x)}" for x in ("jax", "jaxlib")]
