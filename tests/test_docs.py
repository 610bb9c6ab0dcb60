import re
import shlex
from pathlib import Path

import pytest

import jaxbandits as jb
from jaxbandits.cli import main

ROOT = Path(__file__).parent.parent
REFERENCE = sorted(ROOT.glob("docs/reference/*.md"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/*.md")), *REFERENCE]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]


def blocks(page):
    """Each fenced block's language, the file that its title names (if any), and its text."""
    fence = r'```(\w+)(?: title="(.*)")?\n((?s:.*?))```'
    return re.findall(fence, page.read_text(encoding="utf-8"))


def documented(page):
    """The names that mkdocstrings fills in on this page."""
    return re.findall(r"(?m)^::: (.*)", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "page",
    list(filter(blocks, PAGES)),
    ids=lambda page: page.stem,
)
@pytest.mark.wide
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, file, code in blocks(page):
        if file:
            Path(file).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for program, *arguments in (shlex.split(x, comments=True) for x in code.splitlines()):
                if program == "make":  # which is how these tests are started
                    assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
                elif program == "pip":
                    extra = arguments[-1].strip(".[]")
                    assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
                elif arguments == ["benchmark"]:  # which the command's own tests run, scaled down
                    assert program == "jaxbandits"
                else:
                    assert (program, main(arguments)) == ("jaxbandits", 0)


def test_links_lead_somewhere():
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor and anchor not in documented(target):
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
                assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]


def test_the_reference_has_every_public_name_once():
    names = [name for page in REFERENCE for name in documented(page)]
    assert sorted(names) == sorted(f"jaxbandits.{name}" for name in jb.__all__)
