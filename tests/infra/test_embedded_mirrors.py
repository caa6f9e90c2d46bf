"""The first downloads, made by the real clients from a mirror on loopback."""

import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from scrubjay.infra.embedded import embedded_services
from scrubjay.infra.embedded.model_file import model_file
from scrubjay.infra.embedded.programs import installed
from scrubjay.infra.errors import SetupError
from scrubjay.infra.settings.load import load_settings
from scrubjay.models.embedder.weights import load_encoder

COMMIT = "c" * 40


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves `files` by their path, to a user whose caches are empty."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("HF_ENDPOINT", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            body = server.files.get(self.path.partition("?")[0].replace(COMMIT, "main"))
            self.send_response(404 if body is None else 200)
            body = body or b""
            digest = hashlib.sha256(body).hexdigest()
            headers = {"Content-Length": len(body), "ETag": f'"{digest}"', "X-Repo-Commit": COMMIT}
            # As real mirrors do, it points to a storage service that it does not stand in for.
            headers |= {"X-Xet-Hash": digest, "X-Xet-Refresh-Route": f"{server.url}/no-storage"}
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def conda_channel(path):
    """A channel with one package, `greeter`, which holds `bin/greeting`."""
    record = {"name": "greeter", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    contents = {"info/index.json": json.dumps(record), "info/files": "bin/greeting", "bin/greeting": "hello"}
    package = io.BytesIO()
    with tarfile.open(fileobj=package, mode="w:bz2") as archive:
        for name, text in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return {
        f"{path}/noarch/repodata.json": json.dumps({"packages": {"greeter-1-0.tar.bz2": record}}).encode(),
        f"{path}/noarch/greeter-1-0.tar.bz2": package.getvalue(),
    }


def test_a_program_comes_from_the_mirror_in_the_settings_file(mirror):
    mirror.files = conda_channel("/cloud/conda-forge")
    Path("scrubjay.toml").write_text(f'conda_mirror = "{mirror.url}/cloud/conda-forge/"')
    assert (installed("greeter", "greeter", load_settings().conda_mirror) / "greeting").read_text() == "hello"


def test_a_mirror_without_the_channel_is_named_without_its_password(mirror, tmp_path, capfd):
    Path(".env").write_text(f"SCRUBJAY_CONDA_MIRROR={mirror.url.replace('//', '//me:hunter2@')}/typo")
    settings = load_settings(data_dir=tmp_path / "data", postgres_url="postgresql://", chroma_url="http://127.0.0.1")
    with pytest.raises(SetupError, match="SCRUBJAY_CONDA_MIRROR") as caught, embedded_services(settings):
        pass
    assert f"redis-8 from {mirror.url}" in str(caught.value)
    assert any(path.startswith("/typo/") for path in mirror.asked)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("file", "line"), [(".env", "HF_ENDPOINT={}"), ("scrubjay.toml", 'huggingface_mirror = "{}"')])
def test_a_model_comes_from_the_mirror_once(mirror, file, line):
    Path(file).write_text(line.format(mirror.url))
    address = load_settings().huggingface_mirror
    assert address == mirror.url
    listing = [{"type": "file", "path": name, "size": 4, "oid": "0"} for name in ("m-F16.gguf", "m-Q8_0.gguf")]
    mirror.files = {"/api/models/a/b/tree/main": json.dumps(listing).encode(), "/a/b/resolve/main/m-F16.gguf": b"GGUF"}
    path = model_file("a/b:F16", address)
    assert (path.name, path.read_bytes()) == ("m-F16.gguf", b"GGUF")

    mirror.files, mirror.asked = {}, []
    assert model_file("a/b:F16", address) == path
    assert not mirror.asked
    path.unlink()
    with pytest.raises(SetupError, match=r"(?s)Could not download a/b.*HF_ENDPOINT"):
        model_file("a/b:F16", address)


def test_the_embedder_comes_from_the_mirror(mirror):
    with pytest.raises(SetupError, match="HF_ENDPOINT"):
        load_encoder("a/b", mirror.url)
    names = ("config.json", "1_Pooling/config.json", "tokenizer.json", "model.safetensors")
    mirror.files = {f"/a/b/resolve/main/{name}": b'{"model_type": "mirrored"}' for name in names}
    with pytest.raises(SetupError, match="this one is mirrored"):
        load_encoder("a/b", mirror.url)
