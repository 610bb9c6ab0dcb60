import functools
import re

import pytest

from jaxbandits.claims.claim import Evidence, Search
from jaxbandits.claims.verify import CLAIMS
from jaxbandits.cli import main


@pytest.mark.wide
def test_every_claim_stands_and_every_control_is_caught(tmp_path, capsys):
    assert main(["verify", "--out", str(tmp_path)]) == 0
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines()[:-1]}
    assert list(lines) == list(CLAIMS)
    assert all(words[4] == words[6] != "0" for words in lines.values())
    assert float(lines["theorem-1"][3]) >= 0.95
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == len(lines)
    assert not re.search(r'(src|href)="(?!data:|#)|\bproved\b', page)
    assert page.count("It would say something from a horizon of") >= 2


def test_a_claim_from_each_source_stands(tmp_path, capsys):
    names = ["lemma-6", "determinant-identity", "dynamical-radius", "commit-bound"]
    assert main(["verify", *names, "--out", str(tmp_path)]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[:-1]]
    assert [words[:2] for words in lines] == [[name, "consistent"] for name in names]


def test_a_violated_claim_or_a_missed_control_fails_the_command(tmp_path, monkeypatch, capsys):
    true = CLAIMS["corollary-7"]
    for part in "tests", "controls":

        def one_sided(trial, part=part):
            verdicts = getattr(true.experiment(trial), part)
            return Evidence(verdicts, verdicts)

        monkeypatch.setitem(CLAIMS, true.name, true._replace(experiment=one_sided))
        assert main(["verify", true.name, "--out", str(tmp_path)]) == 1
        assert "FAILED" in capsys.readouterr().out
    assert main(["verify", "theorem1"]) == 1
    assert "the nearest is 'theorem-1'" in capsys.readouterr().err


def test_a_search_is_reported_and_a_violation_fails_the_command(tmp_path, monkeypatch, capsys):
    claim = CLAIMS["theorem-3"]
    family, search = claim.search
    for bound, code, status in ("theorem", 0, "consistent"), (lambda t: -1, 1, "violated"):
        quick = functools.partial(search, bound=bound, budget=10**5)
        monkeypatch.setitem(CLAIMS, claim.name, claim._replace(search=Search(family, quick)))
        assert main(["verify", "theorem-3", "--search", "--out", str(tmp_path)]) == code
        assert f"searched: {status}" in capsys.readouterr().out
    assert family in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_no_search_breaks_a_claim(tmp_path):
    searched = [name for name, claim in CLAIMS.items() if claim.search]
    assert len(searched) == 19
    assert main(["verify", *searched, "--search", "--out", str(tmp_path)]) == 0
