"""Runs pip and uv for the private engine, and names the cause when they fail."""

import re
from collections.abc import Callable, Sequence

from ..common import folders
from ..errors import UserError
from . import certificates, worker
from .client import private_folder, private_python
from .jobs import Job
from .protocol import run_program
from .status import status

_AGAIN = "press the button again. What has been downloaded is kept."
_UNTRUSTED = "CERTIFICATE_VERIFY_FAILED|invalid peer certificate|UnknownIssuer"
# What pip and uv print, and what it means. The first match counts, since a bad certificate also fails to connect.
_CAUSES = {
    "No space left|not enough space|Disk quota exceeded": "The disk that holds {folder} is full. Make room, and ",
    _UNTRUSTED: (
        "The server's certificate is not trusted, which mostly means that a proxy inspects the connection. "
        "Have its certificate added to the system's, or name it in SSL_CERT_FILE. Then "
    ),
    "ProxyError|Proxy Authentication|tunnel error": "The proxy refused the connection. Check HTTPS_PROXY, and ",
    "dns error|name resolution|not known|getaddrinfo|Network is unreachable|refused|timed out|NewConnectionError": (
        "The package server cannot be reached. Check the network and any firewall, and "
    ),
    "Permission denied|Access is denied|being used by another process": (
        "Files in {folder} cannot be replaced. Close other Blenders, and "
    ),
}


def fetch_installer() -> Job[None]:
    """Has the environment's own pip fetch uv."""
    status.progress("Fetching the installer")
    pip = [private_python(), "-I", "-m", "pip", "install", "--no-input", "--disable-pip-version-check", "uv>=0.14"]
    pip += ["--retries", 2]
    lines: list[str] = []
    try:
        yield from _download(pip, lines.append)
    except UserError:
        if not re.search(_UNTRUSTED, " ".join(lines)):
            raise
        # Only now, because this replaces the certificates that the user's own pip settings may name.
        with folders.scratch() as scratch:
            certificates.write_system_bundle(scratch / "system.pem")
            yield from _download([*pip, "--cert", scratch / "system.pem"], lines.append)


def install_packages(*arguments: object) -> Job[None]:
    downloads = {"Downloading": 0, "Downloaded": 0}

    def count(line: str) -> None:
        if (word := line.split()[0]) in downloads:
            downloads[word] += 1
            status.progress("Downloading", downloads["Downloaded"], downloads["Downloading"])
        elif word == "Prepared":
            status.progress("Installing")

    worker.dismiss()  # on Windows its libraries could not be replaced
    status.progress("Finding libraries")
    uv = [private_python(), "-I", "-m", "uv", "pip", "install", "--system-certs", "--python", private_python()]
    yield from _download([*uv, *arguments], count)


def explain(output: str) -> str | None:
    """The cause and the remedy, if an installer's `output` tells them."""
    for signs, message in _CAUSES.items():
        if re.search(signs, output, re.IGNORECASE):
            return message.format(folder=private_folder().parent) + _AGAIN
    return None


def _download(command: Sequence[object], on_text: Callable[[str], None]) -> Job[None]:
    lines: list[str] = []

    def keep(line: str) -> None:
        print(line)
        lines.append(line)
        on_text(line)

    try:
        yield from run_program("The download", command, f"Check the connection and {_AGAIN}", keep)
    except UserError as error:
        raise UserError(explain(" ".join(lines)) or str(error)) from error
