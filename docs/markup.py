"""An extension of Markdown for the manual: doctests as code, and LaTeX as MathML, which needs no script."""

import html
import re

from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor
from markdown.preprocessors import Preprocessor


class Doctests(Preprocessor):
    """Fences a docstring's `>>>` lines, which Markdown would take for a quotation."""

    def run(self, lines):
        return re.sub(r"(?m)^>>> .*(?:\n.+)*", r"```pycon\n\g<0>\n```", "\n".join(lines)).split("\n")


class Mathematics(Postprocessor):
    """Converts what arithmatex has marked."""

    def run(self, text):
        return re.sub(r'(?s)<(div|span) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', self._mathml, text)

    def _mathml(self, found):
        latex = re.sub(r"\\arg\b", r"\\operatorname{arg}", html.unescape(found[2]))
        mathml = convert(latex, display="block" if found[1] == "div" else "inline")
        if unknown := re.search(r">(\\[A-Za-z]+)", mathml):
            raise ValueError(f"latex2mathml does not know {unknown[1]}, in {latex}")
        return mathml


class Markup(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(Doctests(), "doctests", priority=29)  # before fences are looked for
        md.postprocessors.register(Mathematics(), "mathematics", priority=0)


makeExtension = Markup
