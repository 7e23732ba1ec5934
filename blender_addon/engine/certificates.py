"""The certificates that the operating system trusts. A studio's proxy is usually trusted by these alone."""

import ssl
import subprocess
import sys
from pathlib import Path

# Debian and Arch; Fedora and its kin; openSUSE; macOS' public roots.
BUNDLES = [
    Path("/etc/ssl/certs/ca-certificates.crt"),
    Path("/etc/pki/tls/certs/ca-bundle.crt"),
    Path("/etc/ssl/ca-bundle.pem"),
    Path("/etc/ssl/cert.pem"),
]


def write_system_bundle(file: Path) -> None:
    """As PEM, for the pip of Python 3.11, which does not ask the system itself."""
    parts = [bundle.read_bytes() for bundle in BUNDLES if bundle.is_file()]
    if sys.platform == "win32":
        stored = ssl.create_default_context().get_ca_certs(binary_form=True)
        parts += [ssl.DER_cert_to_PEM_cert(certificate).encode() for certificate in stored]
    elif sys.platform == "darwin":
        command = ["/usr/bin/security", "find-certificate", "-a", "-p", "/Library/Keychains/System.keychain"]
        parts.append(subprocess.run(command, capture_output=True).stdout)
    file.write_bytes(b"\n".join(parts))
