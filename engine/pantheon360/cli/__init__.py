"""The command line. It parses arguments and calls the jobs."""

from pantheon360.cli.commands import app


def main() -> None:
    app(prog_name="pantheon360")
