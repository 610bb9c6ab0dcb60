import subprocess
import sys

import matplotlib.image
import pytest
from helpers import alternating

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.studies import demo


@pytest.mark.wide
def test_demo_prints_a_table_and_writes_a_figure(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "new" / "folder")]) == 0
    means = {}
    for line in capsys.readouterr().out.splitlines():
        if line.startswith("  ") and "s.e." not in line and "verdict" not in line:
            means.setdefault(line[:27].strip(), []).append(float(line[27:37].replace(",", "")))
    assert means["DynLin-UCB"] == pytest.approx([75602, 9799], rel=0.03)
    assert means["LinUCB"][0] > 2 * means["DynLin-UCB"][0]
    assert means["FTL"] == pytest.approx([5000], abs=1)
    assert means["FPL"][0] < 2 * (2 * 10_000) ** 0.5
    assert matplotlib.image.imread(tmp_path / "new" / "folder" / "demo.png").std() > 0.05


def test_the_demos_table_has_each_mean_and_bound(tmp_path, capsys, monkeypatch):
    result = jb.simulate(alternating(), {"FPL": jb.FPL(0.1)}, horizon=100, runs=8)
    monkeypatch.setattr(demo, "panels", lambda: [demo.Panel("Small", result)] * 4)
    assert main(["demo", "--out", str(tmp_path)]) == 0
    title, _, row = capsys.readouterr().out.splitlines()[:3]
    assert title == "Small: regret after 100 rounds, 8 runs"
    name, mean, _, bound = row.split()[:4]
    assert (name, mean, bound) == ("FPL", f"{result.regret[..., -1].mean().item():.1f}", "30")
    assert matplotlib.image.imread(tmp_path / "demo.png").std() > 0.05


def test_a_file_is_refused_as_the_folder(tmp_path, capsys):
    (tmp_path / "taken").write_text("mine")
    assert main(["demo", "--out", str(tmp_path / "taken")]) == 1
    assert "--out must be a folder" in capsys.readouterr().err
    assert (tmp_path / "taken").read_text() == "mine"


def test_import_starts_no_device_and_loads_no_heavy_library():
    script = """
import sys, jax, jaxbandits
jax.config.update("jax_num_cpu_devices", 3)  # refused once a back end has started
print(sorted({"matplotlib", "networkx", "pandas", "tqdm", "xarray"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.wide
def test_the_benchmark_prints_a_row_for_each_contender(capsys):
    assert main(["benchmark", "--shape", "2", "3", "--runs", "64", "--horizon", "50"]) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines() if "| 2, 3" in line]
    assert [row[1] for row in rows][-3:] == ["llvm", "xla", "textbook JAX"]
    assert rows[-1][3::2] == ["64 × 50", "1"]
    assert main(["benchmark", "--runs", "0"]) == 1
    assert "--runs" in capsys.readouterr().err
