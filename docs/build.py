"""Build the manual in site/: `python -m docs.build`.

The pages of this folder are gathered in build/manual with those that are generated, and Zensical builds them.
"""

import inspect
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import typer
from typer.cli import get_docs_for_click

from ketlearn.cli.main import app

ROOT = Path(__file__).resolve().parents[1]
COPIED = {"README.md": "index.md", "CHANGELOG.md": "changelog.md", "CONTRIBUTING.md": "contributing.md"}
LISTED = re.findall(r"([-\w./]+\.md)\b", (ROOT / "mkdocs.yml").read_text("utf-8"))
MODULES = [Path(page).stem for page in LISTED if page.startswith("api/")]


def exports():
    """Return each public module's classes and functions by name. One that two export goes with the first."""
    found, seen = {}, set()
    for name in MODULES:
        module, found[name] = import_module(f"ketlearn.{name}"), {}
        own = [key for key, value in vars(module).items() if inspect.getmodule(value) is module]
        for key in sorted(getattr(module, "__all__", own), key=str.lower):
            value = getattr(module, key)
            if (inspect.isclass(value) or inspect.isroutine(value)) and key[0] != "_" and value not in seen:
                seen.add(value)
                found[name][key] = value
    return found


def moved(text):
    """Return a page of the repository's root with its links as they are from within docs/."""
    for source, page in COPIED.items():
        text = text.replace(f"]({source}", f"]({page}")
    return text.replace("](docs/", "](")


def reference(name, members):
    """Return a module's page, as directives for mkdocstrings."""
    bare = "{members: [], show_root_heading: false, show_root_toc_entry: false}"
    parts = [f"# ketlearn.{name}", f"::: ketlearn.{name}\n    options: {bare}"]
    for key, value in members.items():
        options = f"{{heading: {name}.{key}, toc_label: {key}}}"
        parts.append(f"::: {value.__module__}.{value.__qualname__}\n    options: {options}")
    return "\n\n".join(parts)


def commands():
    """Return the page of every command and option."""
    root = typer.main.get_command(app)
    return get_docs_for_click(obj=root, ctx=root.context_class(root), name="ketlearn", title="Commands")


def main():
    folder = ROOT / "build/manual"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "docs", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    (folder / "api").mkdir()
    pages = {page: moved((ROOT / source).read_text("utf-8")) for source, page in COPIED.items()}
    pages |= {f"api/{name}.md": reference(name, members) for name, members in exports().items()}
    for page, text in (pages | {"commands.md": commands()}).items():
        (folder / page).write_text(text, "utf-8")
    if odd := {page.relative_to(folder).as_posix() for page in folder.rglob("*.md")} ^ set(LISTED):
        sys.exit(f"These pages are not both in docs/ and under nav in mkdocs.yml: {', '.join(sorted(odd))}")
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(command, cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
