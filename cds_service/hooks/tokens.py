"""Checks the JWT that an EHR sends with every call (CDS Hooks, "Trusting CDS Clients")."""

import hashlib
import logging
import threading
import time

import jwt
from cachetools import TLRUCache
from sqlalchemy.exc import SQLAlchemyError

from cds_service.hooks.messages import STORE_WAIT_SECONDS, HookError
from cds_service.settings import Issuer, Settings
from cds_service.store import Store
from models.errors import InputError

log = logging.getLogger(__name__)

ALGORITHMS = ["RS384", "ES384"]
CLOCKS_DIFFER_BY_SECONDS = 60
_MOST_REMEMBERED = 100_000
_REQUIRED = ["iss", "aud", "exp", "iat", "jti"]


class Gate:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._public_url, self._store = settings.public_url, store
        self._used_here: TLRUCache[str, float] = TLRUCache(_MOST_REMEMBERED, lambda _, expiry, now: expiry, time.time)
        self._lock = threading.Lock()
        self._issuers = {issuer.iss: (issuer, key_source(issuer)) for issuer in settings.issuers}

    def admit(self, authorization: str | None, path: str) -> Issuer:
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise HookError(401, "the Authorization header must hold a bearer JWT")
        try:
            return self._verify(token.strip(), path)
        except jwt.PyJWKClientConnectionError:
            log.warning("an issuer's keys could not be fetched")
            raise HookError(503, "the issuer's keys could not be fetched") from None
        except (jwt.PyJWTError, KeyError, ValueError, TypeError, OverflowError, RecursionError) as error:
            reason = (
                str(error) if isinstance(error, jwt.InvalidTokenError) else "it is malformed, or its kid is unknown"
            )
            raise HookError(401, f"the JWT was refused: {reason[:200]}") from None

    def _verify(self, token: str, path: str) -> Issuer:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        header, iss = unverified["header"], unverified["payload"].get("iss")
        if iss not in self._issuers:
            raise jwt.InvalidIssuerError("its iss is not a configured issuer")
        issuer, keys = self._issuers[iss]
        if header.get("alg") not in ALGORITHMS:
            raise jwt.InvalidAlgorithmError("it must be signed with RS384 or ES384")
        if issuer.jwks_url and header.get("jku", issuer.jwks_url) != issuer.jwks_url:
            raise jwt.InvalidTokenError("its jku is not the issuer's configured jwks_url")
        # From the settings, not from the Host header, which the caller chooses.
        audiences = [*issuer.audiences, *([self._public_url + path] if self._public_url else [])]
        key = (keys.get_signing_key(header["kid"]) if isinstance(keys, jwt.PyJWKClient) else keys[header["kid"]]).key
        options: jwt.types.Options = {"require": _REQUIRED}
        claims = jwt.decode(token, key, ALGORITHMS, options, audience=audiences, leeway=CLOCKS_DIFFER_BY_SECONDS)
        if float(claims["exp"]) <= time.time():
            raise jwt.ExpiredSignatureError("it has expired")
        if not self._first_use(issuer.iss, claims["jti"], float(claims["exp"])):
            raise jwt.InvalidTokenError("its jti has been used before")
        return issuer

    def _first_use(self, issuer: str, token_id: str, expires_at: float) -> bool:
        """Across all workers or, while the store is down, within this one."""
        digest = hashlib.sha256(repr((issuer, token_id)).encode()).hexdigest()
        with self._lock:
            if digest in self._used_here:
                return False
            self._used_here[digest] = expires_at
        try:
            return self._store.first_use(digest, expires_at, STORE_WAIT_SECONDS)
        except SQLAlchemyError:
            log.warning("the store is down, so a token was checked for replay only within this process")
            return True


def key_source(issuer: Issuer) -> jwt.PyJWKClient | jwt.PyJWKSet:
    if issuer.jwks_url:
        # It follows no redirect, and asks again for a kid that it has not seen: that is how keys rotate.
        return jwt.PyJWKClient(issuer.jwks_url, timeout=3, cooldown_duration=1)
    assert issuer.jwks_file
    try:
        return jwt.PyJWKSet.from_json(issuer.jwks_file.read_text("utf-8-sig"))
    except (jwt.PyJWTError, ValueError, AttributeError):
        raise InputError(f"{issuer.jwks_file}: not a JWK Set with a usable key") from None
