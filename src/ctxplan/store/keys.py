"""Access keys. Each belongs to a tenant, and only its hash is stored."""

import hashlib
import hmac
import re
import secrets
import time

from msgspec import Struct
from sqlalchemy import bindparam

from ctxplan.core.errors import NotFoundError
from ctxplan.store.database import Database
from ctxplan.store.queries import columns
from ctxplan.store.schema import keys
from ctxplan.store.tenant import Store

KEY = re.compile(r"ctxplan_([0-9a-f]{12})_[0-9a-f]{48}")
_add = keys.insert()
_all = columns(keys, "id tenant name created revoked").order_by(keys.c.tenant, keys.c.created)
_valid = columns(keys, "tenant hash").where(keys.c.id == bindparam("key"), keys.c.revoked.is_(None))
_revoke = keys.update().where(keys.c.id == bindparam("key"), keys.c.revoked.is_(None)).returning(keys.c.tenant)


class Key(Struct, frozen=True):
    id: str
    tenant: str
    name: str
    created: float
    revoked: float | None


def create_key(store: Store, name: str, by: str) -> str:
    id = secrets.token_hex(6)
    key = f"ctxplan_{id}_{secrets.token_hex(24)}"
    with store.database.writing() as session:
        session.run(_add, id=id, tenant=store.tenant, hash=_hash(key), name=name, created=time.time())
    store.audit("create key", id, by, name)
    return key


def list_keys(database: Database) -> list[Key]:
    with database.reading() as session:
        return [Key(*row) for row in session.rows(_all)]


def revoke_key(database: Database, key: str, by: str) -> str:
    """Takes a key or its id, and returns the id."""
    id = whole[1] if (whole := KEY.fullmatch(key)) else key
    with database.writing() as session:
        tenant = session.value(_revoke, key=id, revoked=time.time())
    if tenant is None:
        raise NotFoundError(f"the store {database.location} has no key in use with the id {id[:20]}")
    Store(database, tenant).audit("revoke key", id, by)
    return id


def tenant_of(database: Database, key: str) -> str | None:
    if not (whole := KEY.fullmatch(key)):
        return None
    with database.reading() as session:
        found = session.rows(_valid, key=whole[1])
    return next((tenant for tenant, hash in found if hmac.compare_digest(hash, _hash(key))), None)


def _hash(key: str) -> bytes:
    """With 192 random bits there is nothing to guess, so a slow hash would add only delay."""
    return hashlib.sha256(key.encode()).digest()
