import uuid
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo


@contextmanager
def new_database(stores, template=None):
    """Its name and URL. A copy of a migrated template becomes an installation of its own."""
    server = stores.postgres_url.get_secret_value()
    name = f"test_{uuid.uuid4().hex}"
    url = make_conninfo(server, dbname=name)
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"create database {name} template {template or 'template0'} strategy file_copy")
        try:
            if template:
                with psycopg.connect(url) as connection:
                    connection.execute("update installation set id = %s", [name[-12:]])
            yield name, url
        finally:
            admin.execute(f"drop database {name} with (force)")
