"""What every command shares: its reporter, its end, and how it fails."""

import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from pantheon360.cli.reporters import Display, JsonLines, Terminal
from pantheon360.errors import UserError, is_out_of_memory, naming_flags
from pantheon360.parent import watch_parent

Json = Annotated[bool, typer.Option("--json", help="Report as JSON lines on standard output.")]
ExitWithParent = Annotated[bool, typer.Option("--exit-with-parent", help="Stop at once when standard input closes.")]


class _Notes(logging.Handler):
    """Shows what is logged by code too deep to be handed a reporter."""

    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        show = self._display.warning if record.levelno >= logging.WARNING else self._display.note
        show(record.getMessage())


def job(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the flags --json and --exit-with-parent, and a `Display` as its first argument.

    An argument whose type is a dataclass stands for that class's fields, each an option of its own.
    """
    declared = [*inspect.signature(command).parameters.values()][1:]
    groups: dict[str, Any] = {each.name: each.annotation for each in declared if is_dataclass(each.annotation)}

    @wraps(command)
    @naming_flags()
    def run(json: bool, exit_with_parent: bool, **arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        if exit_with_parent:
            watch_parent()
        display: Display = JsonLines() if json else Terminal()
        log, notes = logging.getLogger("pantheon360"), _Notes(display)
        log.addHandler(notes)
        log.setLevel(logging.INFO)
        try:
            with redirect_stdout(sys.stderr):  # libraries print too, and standard output is for events
                command(display, **arguments)
        except UserError as error:
            display.error(str(error))
        except KeyboardInterrupt:
            display.error("Interrupted.")
            raise typer.Exit(130) from None
        except Exception as error:
            if is_out_of_memory(error):
                display.error("The computer ran out of memory. Try a smaller --width, or fewer or smaller photos.")
            elif isinstance(error, OSError):
                display.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
            else:
                display.error(f"This is a fault in Pantheon360: {type(error).__name__}: {error}")
                raise
        else:
            return
        finally:
            log.removeHandler(notes)
        raise typer.Exit(1)

    shared = {"json": Json, "exit_with_parent": ExitWithParent}
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        parameter.replace(kind=keyword)
        for each in declared
        for parameter in (inspect.signature(groups[each.name]).parameters.values() if each.name in groups else [each])
    ]
    parameters += [inspect.Parameter(name, keyword, default=False, annotation=kind) for name, kind in shared.items()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
