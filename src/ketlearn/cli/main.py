"""The entry point: the command tree, and how a run ends."""

import errno
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ketlearn.cli import loader, process, recommend, state, study
from ketlearn.cli.show import show
from ketlearn.core.errors import InputError


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        option: Any = super().get_help_option(ctx)
        option.default = False  # to validate None, Typer imports pydantic, which doubles the time of --help
        return option

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Typer would end with status 1
            sys.exit(141)


app = typer.Typer(
    cls=_Group,
    help="Learn quantum states from data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(state.app, name="state", cls=_Group)
app.add_typer(process.app, name="process", cls=_Group)
app.add_typer(loader.app, name="loader", cls=_Group)
app.add_typer(recommend.app, name="recommend", cls=_Group)
app.add_typer(study.app, name="study", cls=_Group)
app.command()(show)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ketlearn {version('ketlearn')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _run() -> None:
    try:
        app(prog_name="ketlearn")
    finally:
        if sys.stdout:
            sys.stdout.flush()  # while a failure can still be reported


def _is_closed_pipe_on_windows(error: OSError) -> bool:
    return sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None


def main() -> None:
    """Run the command. Bad input ends it with one message and status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if not stream.isatty():  # a file or a pipe gets the same bytes on every system
                stream.reconfigure(encoding="utf-8", newline="\n")
            stream.reconfigure(errors="replace")  # not every terminal has √
    try:
        _run()
    except (InputError, ModuleNotFoundError) as error:  # a missing extra says how to install it
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("Error: Out of memory. Give less data, or smaller sizes.", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:  # files name themselves in an InputError, so this is the screen or a pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again on its way out
        if isinstance(error, BrokenPipeError) or _is_closed_pipe_on_windows(error):
            sys.exit(141)
        print(
            f"Error: {error.filename or 'Cannot write the output'}: {error.strerror or error}.",
            file=sys.stderr,
        )
        sys.exit(2)
    finally:
        gc.freeze()  # or the interpreter's last collections take a tenth of a small command's time
