"""An MkDocs hook that turns LaTeX into MathML, so that formulas render with no script.

The `arithmatex` extension has already found the formulas, in pages and in docstrings alike.
"""

import html
import logging
import re

from latex2mathml.converter import convert

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
CODE = re.compile(r"<code\b.*?</code>", re.DOTALL)
LATEX = re.compile(r".{0,40}(?:\$|\\[a-zA-Z]{2}).{0,40}")
# Browsers stretch every bracket, pad a slash, and leave no space around "log". TeX does not.
AS_IN_TEX = {
    r"<mo>(&#x027E[89];|&#x0230[89AB];)": r'<mo stretchy="false">\1',
    r"<mo>&#x0002F;": '<mo lspace="0" rspace="0">/',
    r"<mi>(log|ln|exp)</mi>": r'<mo lspace="0.17em" rspace="0.17em">\1</mo>',
}

log = logging.getLogger("mkdocs.hooks.formulas")


def as_mathml(formula):
    tag, latex = formula.groups()
    mathml = convert(html.unescape(latex), display="block" if tag == "div" else "inline")
    for pattern, replacement in AS_IN_TEX.items():
        mathml = re.sub(pattern, replacement, mathml)
    return f'<{tag} class="formula">{mathml}</{tag}>'


def on_page_content(content, page, **_):
    content = FORMULA.sub(as_mathml, content)
    for leftover in LATEX.findall(CODE.sub("", content)):  # a warning fails the strict build
        log.warning("%s has LaTeX that was not rendered: %s", page.file.src_uri, leftover)
    return content
