"""A real PgBouncer in transaction mode, without its support for prepared statements."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from .servers import free_port, wait_for

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pgbouncer(url):
    target, port = conninfo_to_dict(url), free_port()
    # It refuses to be root. As the owner of Postgres's socket folder, and from inside it, it can still reach that.
    account = {}
    if os.geteuid() == 0:
        account = {"user": 65534}
        if target["host"].startswith("/"):
            account = {"user": Path(target["host"]).stat().st_uid, "cwd": target["host"]}
            target["host"] = "/proc/self/cwd"
    server = " ".join(f"{key}='{value}'" for key, value in target.items() if value)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        config = Path(folder, "pgbouncer.ini")
        config.write_text(
            f"[databases]\npooled = {server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
        )
        process = subprocess.Popen([PGBOUNCER, "--quiet", config], **account)

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_for(listens)
            yield f"postgresql://anyone@127.0.0.1:{port}/pooled"
        finally:
            process.kill()
            process.wait()
