"""Write api.md from the docstrings."""

import inspect
import re
import textwrap
from pathlib import Path

import jaxbandits as jb

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Simulating": ["engine"],
    "Results and verdicts": ["results", "theory", "io.writing"],
    "Environments": ["environments"],
    "Action sets": ["actions"],
    "Policies": ["policies"],
    "Data and fitting": ["studies", "fitting", "io"],
    "Writing your own": ["core"],
}


def section_of(thing):
    [title] = (
        title for title, parts in SECTIONS.items() if thing.__module__.split(".")[1] in parts
    )
    return title


def call(name, thing):
    """The signature without its annotations, which the prose explains better."""
    parameters = inspect.signature(thing).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return f"`{name}{inspect.Signature(bare)}`"


def prose(thing):
    """A docstring, with each indented section as a list."""

    def as_list(section):
        entries = re.split(r"\n(?=\S)", textwrap.dedent(section[2]).strip())
        items = (re.sub(r"^([\w, ]+):", r"`\1`:", " ".join(entry.split())) for entry in entries)
        joint = " " if section[1] in ("Returns", "Example") else "\n- "
        return f"{section[1]}:" + "\n" * (joint != " ") + "".join(joint + x for x in items) + "\n"

    text = re.sub(r"(?m)^(\w+):\n((?:    .*\n)+)", as_list, inspect.getdoc(thing) + "\n")
    return re.sub(r"(?<![`(])<(?=\w)", r"\\<", text).strip()  # or <a, c> would be read as a tag


def members(kind):
    """Those with a docstring of their own. The rest only fill in an interface."""
    for name in vars(kind):
        member = getattr(kind, name, None) if not name.startswith("_") else None
        if isinstance(member, property) and member.__doc__:
            yield f"`{kind.__name__}.{name}`: {prose(member)}"
        elif inspect.isroutine(member) and member.__doc__:
            yield f"{call(f'{kind.__name__}.{name}', member)}: {prose(member)}"


def entry(name):
    thing = getattr(jb, name)
    made_by_users = thing not in (jb.Result, jb.Verdict, jb.Verdicts, jb.Bound, jb.Fit, jb.Ridge)
    head = [call(name, thing)] if made_by_users and not inspect.isabstract(thing) else []
    return [f"### {name}", *head, prose(thing), *(members(thing) if inspect.isclass(thing) else ())]


def page():
    parts = [
        "# API reference",
        "These are all the public names, each imported from `jaxbandits`. `make api` writes this "
        "page from the docstrings. Every policy, environment and action set also has "
        "`replace(**fields)`, which gives an unchecked copy with some fields changed. A member "
        "that no page mentions is private.",
    ]
    for title in SECTIONS:
        names = sorted(
            (x for x in jb.__all__ if section_of(getattr(jb, x)) == title), key=str.lower
        )
        parts += [f"## {title}", ", ".join(f"[{x}](#{x.lower()})" for x in names)]
        parts += [part for name in names for part in entry(name)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
