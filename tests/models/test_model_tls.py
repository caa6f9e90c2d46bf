"""A model behind TLS, as every hosted one is."""

import asyncio
import json
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from support.model_client import Heard, ask, chunk, eventually


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    """The TLS context of a server on localhost that the client trusts."""
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    certificate = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(key, None)
    file = tmp_path / "localhost.pem"
    file.write_bytes(
        certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("framing", ["Connection: close", "Transfer-Encoding: chunked"])
def test_a_busy_node_keeps_a_reply_whose_connection_closes_behind_it(trusted, monkeypatch, run, framing):
    monkeypatch.setattr("scrubjay.models.transport._READS_PER_SECOND", 1)
    first, rest = (f"data: {json.dumps(each)}\n\n" for each in (chunk(content="Hel"), chunk("stop", content="lo")))
    if "chunked" in framing:
        first, rest = (f"{len(each):x}\r\n{each}\r\n" for each in (first, rest))
    heard = Heard()

    async def answer(reader, writer):
        await reader.readuntil(b'"Hi"')
        writer.write(f"HTTP/1.1 200 OK\r\n{framing}\r\n\r\n{first}".encode())
        await eventually(lambda: heard.shown)
        writer.write(rest.encode())
        await asyncio.sleep(0)
        writer.transport.abort()

    async def converse():
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=trusted) as server:
            url = f"https://localhost:{server.sockets[0].getsockname()[1]}/v1"
            return await ask(SimpleNamespace(url=url), listener=heard, model_retries=0)

    assert run(converse()).content == "Hello"
