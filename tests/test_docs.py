"""Every `python` and `sh` block of the manual runs, page by page, in a folder that holds `examples/`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from markdown import markdown
from typer.testing import CliRunner

from docs.markup import Markup
from ketlearn.cli.main import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_shell(block):
    if re.search(r"[|<>$*;&]", block) or not all(
        line.startswith("ketlearn ") for line in block.replace("\\\n", "").splitlines()
    ):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-euo", "pipefail", "-c", block], check=True, env=os.environ | {"PATH": path})
        return
    for line in block.replace("\\\n", "").splitlines():  # plain commands are spared a start-up each
        result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        else:
            run_shell(block)


def render(text):
    settings = {"pymdownx.arithmatex": {"generic": True}}
    return markdown(
        text, extensions=[Markup(), "pymdownx.superfences", *settings], extension_configs=settings
    )


def test_mathematics_becomes_mathml_and_a_doctest_code():
    page = render("So $a < b$:\n\n$$\n\\frac{1}{2}\n$$\n\n>>> 1 + 1\n2")
    assert re.findall(r'<math [^>]*display="(\w+)"', page) == ["inline", "block"]
    assert ("<mfrac>" in page, "<code>" in page, "<blockquote>" in page) == (True, True, False)
    with pytest.raises(ValueError, match="does not know"):
        render(r"$\notacommand{x}$")


def test_the_command_gives_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert CliRunner().invoke(app, ["--version"]).output == f"ketlearn {version}\n"
