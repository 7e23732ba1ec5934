"""The `models` command."""

import sys
from dataclasses import asdict
from typing import Annotated, Literal

import typer

from pantheon360.cli.reporters import Display
from pantheon360.errors import UserError
from pantheon360.neural.catalogue import MODELS, find_model, models_folder


def models(
    report: Display,
    action: Annotated[Literal["list", "download", "remove"], typer.Argument()] = "list",
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=", ".join(MODELS))] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the size and the licence without being asked.")] = False,
) -> None:
    """List, download or remove the neural stages' weights."""
    from rich.prompt import Confirm

    from pantheon360.jobs import models as jobs

    if action == "list":
        listings = [jobs.describe(find_model(name))] if name else jobs.list_models()
        for each in listings:
            state = "installed" if each.installed else "not installed"
            report.note(f"{each.name} ({state})\n  {MODELS[each.name].terms}\n  {each.verdict}")
        report.note(f"The models folder is {models_folder()}.")
        report.done([], folder=str(models_folder()), models=list(map(asdict, listings)))
        return
    if name is None:
        raise UserError(f"Say which model to {action}: {', '.join(MODELS)}.")
    model = find_model(name)
    if action == "remove":
        jobs.remove_model(name)
        report.done([])
        return
    report.note(model.terms)
    report.note(jobs.describe(model).verdict)
    if not (yes or model.installed or (sys.stdin.isatty() and Confirm.ask("Download it?"))):
        raise UserError(f"{model.title} was not downloaded. Pass --yes to accept its size and licence.")
    jobs.download_model(name, report=report)
    report.done([model.folder])
