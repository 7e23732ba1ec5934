"""`models` through the real hub client, against a hub of our own."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import constants

from pantheon360 import Reporter, download_model
from pantheon360.neural import download

FILES = {"config.json": b"{}", "model.safetensors": np.random.default_rng(0).bytes(3_000_000)}
DOWNLOAD = "models", "download", "monocular", "--yes"


@pytest.fixture
def hub(monkeypatch, models_folder):
    state = SimpleNamespace(requests=[], status=200, damaged=False, folder=models_folder / "monocular")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            content = FILES[self.path.removeprefix("/depth-anything/Depth-Anything-V2-Small-hf/resolve/main/")]
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.send_response(206 if start else state.status)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            state.requests.append((self.command, start))
            return content[start:]

        def do_GET(self):
            content = self.do_HEAD()
            self.wfile.write(content[::-1] if state.damaged else content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 500_000)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield state
        server.shutdown()


def installed(command):
    return [each["name"] for each in command("models")["models"] if each["installed"]]


def test_size_and_licence_come_first_and_nothing_is_fetched_unasked(command, hub):
    refused = command("models", "download", "pi3", code=1)
    assert "3.8 GB" in refused["events"][0]["message"] and "non-commercial" in refused["events"][0]["message"]
    assert "--yes" in refused["message"] and not hub.requests
    assert "no model 'pi4'" in command("models", "download", "pi4", code=1)["message"]


def test_a_download_that_was_cut_short_resumes_and_removing_spares_other_files(command, hub):
    class Cutting(Reporter):
        def progress(self, stage, done, total):
            if done == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        download_model("monocular", report=Cutting())
    assert installed(command) == []
    steps = [(event["done"], event["total"]) for event in command(*DOWNLOAD)["events"] if "done" in event]
    assert hub.requests[-1] == ("GET", 1_000_000) and steps == sorted(steps) and steps[-1] == (3, 3)
    assert {file.name: file.read_bytes() for file in hub.folder.iterdir()} == FILES
    assert installed(command) == ["monocular"]
    (hub.folder / "notes.txt").write_text("mine")
    command("models", "remove", "monocular")
    assert [file.name for file in hub.folder.iterdir()] == ["notes.txt"]


def test_a_damaged_download_is_dropped_and_the_next_try_works(command, hub):
    hub.damaged = True
    assert "arrived damaged" in command(*DOWNLOAD, code=1)["message"]
    hub.damaged = False
    command(*DOWNLOAD)
    assert installed(command) == ["monocular"]


def test_a_full_disk_is_refused_before_any_bytes_come(command, hub, monkeypatch):
    monkeypatch.setattr(download.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "but its disk has" in command(*DOWNLOAD, code=1)["message"]
    assert {method for method, _ in hub.requests} == {"HEAD"}


def test_a_refusal_says_how_else_to_get_the_files(command, hub):
    hub.status = 403
    message = command(*DOWNLOAD, code=1)["message"]
    assert "answered 403" in message and "HF_TOKEN" in message and str(hub.folder) in message
