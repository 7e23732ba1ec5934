"""Install Engine, with the real venv, pip and uv against a package index on this computer."""

import io
import os
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import studio
from studio import bpy

from processes import ends

# Small enough to install in a moment. It answers `doctor`, and tells whether it can see a stray torch.
TINY_ENGINE = """
import importlib.util, json, sys, steady, flaky
print("pantheon360 {version}")
if "compile" in sys.argv:
    open(sys.prefix + "/compiled", "w").close()
has_torch = bool(importlib.util.find_spec("torch"))
print(json.dumps(dict(event="done", stages=dict(reproject=True), device="cpu", torch=has_torch)))
"""


def wheel(name, files, version="99", requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: cuda12\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in (files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}).items():
            archive.writestr(path, text)
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.strip("/").split("-")[0]
        is_file = self.path.endswith(".whl")
        body = self.server.wheels[name] if is_file else f'<a href="/{name}-99-py3-none-any.whl"></a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/zip" if is_file else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        if self.command == "GET":
            self.server.fetched += [name] * is_file
            self.wfile.write(body[: len(body) // 2] if is_file and name in self.server.cut else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def new_user(scene, addon, tmp_path, monkeypatch):
    """Online, with no engine, room on the disk, and a home folder in another script."""
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1e11))
    home = tmp_path / "Mes vidéos" / "全景 1"
    for name in ("XDG_DATA_HOME", "LOCALAPPDATA", "HOME", "UV_CACHE_DIR"):
        monkeypatch.setenv(name, str(home / name))
    monkeypatch.setattr(
        shutil, "which", lambda name, found=shutil.which: None if name == "pantheon360" else found(name)
    )
    bpy.context.preferences.system.use_online_access = True
    yield home
    bpy.context.preferences.system.use_online_access = False


@pytest.fixture
def index(new_user, addon, tmp_path, monkeypatch):
    if not (uv := shutil.which("uv")):
        pytest.skip("uv is not on PATH")
    source = tmp_path / f"pantheon360-{addon.engine.client.VERSION}-py3-none-any.whl"
    files = {"pantheon360/__main__.py": TINY_ENGINE.format(version=addon.engine.client.VERSION)}
    source.write_bytes(
        wheel("pantheon360", files, addon.engine.client.VERSION, ["steady", "flaky", "kernels; extra == 'cuda12'"])
    )
    monkeypatch.setattr(addon.engine.install, "engine_source", lambda: source)
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.fetched, server.cut = [], set()
        server.wheels = {name: wheel(name, {f"{name}.py": "#" * 100_000}) for name in ("steady", "flaky", "kernels")}
        server.wheels["uv"] = wheel(
            "uv", {"uv.py": f"import subprocess, sys; sys.exit(subprocess.call([{uv!r}] + sys.argv[1:]))"}
        )
        for name in list(os.environ):
            if name.startswith(("PIP_", "UV_")) and name != "UV_CACHE_DIR":
                monkeypatch.delenv(name)
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {"PIP_INDEX_URL": address, "PIP_CONFIG_FILE": os.devnull, "UV_DEFAULT_INDEX": address}
        for name, value in (settings | {"UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0", "NO_PROXY": "127.0.0.1"}).items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_install_survives_cancel_and_a_cut_download_and_ignores_stray_packages(
    index, new_user, addon, advance_until, tmp_path, monkeypatch
):
    bpy.ops.pantheon360.install_engine(in_background=True)
    advance_until(addon.engine.client.private_python().exists)
    bpy.ops.pantheon360.cancel()
    index.cut = {"flaky"}
    with pytest.raises(RuntimeError, match="press the button again"):
        bpy.ops.pantheon360.install_engine()
    with pytest.raises(addon.errors.UserError, match="not installed yet"):
        addon.engine.client.find_engine()

    index.cut = set()
    user_site = studio.run_python("-c", "import site; print(site.getusersitepackages())").stdout.strip()
    for folder in (tmp_path / "path", Path(user_site)):
        folder.mkdir(parents=True)
        (folder / "torch.py").write_text("raise ImportError('a DLL is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    bpy.ops.pantheon360.install_engine()
    assert addon.engine.client.find_engine().program.is_relative_to(new_user)
    assert (addon.engine.client.private_folder() / "compiled").exists()
    assert studio.result(addon.engine.client.run_engine("doctor"))["torch"] is False

    addon.engine.client.finished_marker().write_text("0.0.1")
    with pytest.raises(addon.errors.UserError, match=r"version 0\.0\.1.*Press Install Engine"):
        addon.engine.client.find_engine()
    # As if the neural libraries were there, one of the engine's own were damaged, and Blender had been replaced.
    (steady,) = addon.engine.client.private_folder().glob("[Ll]ib/**/steady.py")
    steady.with_name("torch.py").touch()
    steady.unlink()
    config = addon.engine.client.private_folder() / "pyvenv.cfg"
    config.write_text(config.read_text("utf-8").replace("home = ", "home = /gone"), "utf-8")
    addon.engine.client.private_python().unlink()
    addon.engine.client.private_python().symlink_to(tmp_path / "gone")
    with pytest.raises(addon.errors.UserError, match="Install Engine to repair it"):
        addon.engine.client.find_engine()
    bpy.ops.pantheon360.install_engine()
    assert studio.result(addon.engine.client.run_engine("doctor"))["torch"] is True

    studio.launcher(tmp_path / "nvidia-smi", sys.executable, "-c", "print('NVIDIA RTX 3070, 8192, 8.6, 550.54')")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(addon.engine.hardware, "sys", SimpleNamespace(platform="linux"))
    bpy.ops.pantheon360.install_cuda()
    assert steady.with_name("kernels.py").is_file() and addon.engine.install.has_cuda()


def test_a_missing_runtime_is_named_before_any_download(index, addon, monkeypatch):
    monkeypatch.setattr(addon.engine.install, "RUNTIME", ["no-such-runtime.dll"])
    with pytest.raises(RuntimeError, match=r"lacks no-such-runtime\.dll.*vc_redist"):
        bpy.ops.pantheon360.install_engine()
    assert not index.fetched


def test_a_proxys_certificate_is_explained_and_then_taken_from_the_system(index, addon, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the test's certificate")
    key, certificate = tmp_path / "key.pem", tmp_path / "proxy.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=proxy -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    index.socket = context.wrap_socket(index.socket, server_side=True)
    # By name, since the pip of Python 3.13.0 cannot check a certificate against a bare address.
    monkeypatch.setenv("NO_PROXY", "localhost")
    monkeypatch.setenv("PIP_INDEX_URL", f"https://localhost:{index.server_port}")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(RuntimeError, match="a proxy inspects the connection"):
        bpy.ops.pantheon360.install_engine()
    monkeypatch.setattr(addon.engine.certificates, "BUNDLES", [certificate])
    studio.result(addon.engine.downloads.fetch_installer())
    assert index.fetched == ["uv"]


@pytest.mark.parametrize(("folder", "reaches_the_child"), [(sys.prefix, False), ("/studio", True)])
def test_only_blenders_own_certificate_file_is_hidden(addon, monkeypatch, folder, reaches_the_child):
    monkeypatch.setenv("SSL_CERT_FILE", f"{folder}/certifi/cacert.pem")
    lines, command = [], [sys.executable, "-c", "import os; print('SSL_CERT_FILE' in os.environ)"]
    studio.result(addon.engine.protocol.run_program("Python", command, "", lines.append))
    assert lines == [str(reaches_the_child)]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Caused by: failed to write: No space left on device (os error 28)", "is full"),
        ("OSError: [WinError 112] There is not enough space on the disk", "is full"),
        ("client error (Connect) invalid peer certificate: UnknownIssuer", "proxy inspects"),
        ("Caused by: dns error: failed to lookup address information", "cannot be reached"),
        ("ProxyError('Cannot connect to proxy.', NewConnectionError(", "proxy refused"),
        ("failed to remove file: Access is denied. (os error 5)", "Close other Blenders"),
    ],
)
def test_a_failed_download_names_its_cause(new_user, addon, output, cause):
    assert cause in addon.engine.downloads.explain(output)


def test_install_refuses_first_when_offline_or_short_of_space(new_user, addon, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3e8))
    with pytest.raises(RuntimeError, match=r"only 0\.3 GB are free"):
        bpy.ops.pantheon360.install_engine()
    bpy.context.preferences.system.use_online_access = False
    with pytest.raises(RuntimeError, match="Allow Online Access"):
        bpy.ops.pantheon360.install_engine()
    assert not addon.engine.client.private_folder().exists()


def test_zip_of_the_source_names_the_right_file(tmp_path):
    """In a Blender of its own, whose clean exit is worth checking too."""
    shutil.copytree(Path(__file__).parents[2] / "blender_addon", tmp_path / "project-main" / "blender_addon")
    source = shutil.make_archive(tmp_path / "source", "zip", tmp_path, "project-main")
    script = studio.script_with_addon(source, tmp_path) + (
        "try: bpy.ops.pantheon360.install_engine()\nexcept RuntimeError as error: print(error)"
    )
    finished = studio.run_python("-c", script)
    assert "Install pantheon360-" in finished.stdout
    assert finished.returncode == 0


def test_engine_dies_when_blender_is_killed(room, addon_zip, tmp_path):
    psutil = pytest.importorskip("psutil")
    arguments = ["generate", str(room.cache), "--frames", "9000", "--width", "2048", "-o", str(tmp_path / "out.mp4")]
    script = studio.script_with_addon(addon_zip, tmp_path) + (
        f"from bl_ext.user_default.pantheon360.engine import client, jobs\n"
        f"jobs.run('', client.run_engine(*{arguments!r}))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as blender:
        next(line for line in blender.stdout if "Rendering" in line)
        engines = psutil.Process(blender.pid).children(recursive=True)
        blender.kill()
    assert engines and all(map(ends, engines))


@pytest.mark.parametrize(
    ("system", "machine", "version", "supported"),
    [
        ("Darwin", "arm64", "14.0", True),
        ("Darwin", "arm64", "13.6", False),
        ("Darwin", "x86_64", "15.1", False),
        ("Windows", "AMD64", "", True),
        ("Linux", "aarch64", "", False),
    ],
)
def test_a_system_without_wheels_is_told_so_first(addon, new_user, monkeypatch, system, machine, version, supported):
    facts = SimpleNamespace(system=lambda: system, machine=lambda: machine, mac_ver=lambda: [version])
    monkeypatch.setattr(addon.engine.install, "platform", facts)
    bpy.context.preferences.system.use_online_access = False
    with pytest.raises(addon.errors.UserError, match="Online Access" if supported else "Apple silicon"):
        next(addon.engine.install.install_engine())
