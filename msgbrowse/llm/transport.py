"""One persistent HTTP connection to the server, which another thread can abort."""

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from msgbrowse.config import LLMSettings
from msgbrowse.llm.errors import CallError, EndpointError, MalformedReplyError, TransientError

CONNECT_TIMEOUT_SECONDS = 10
_MAX_RESPONSE_BYTES = 16_000_000


@dataclass(frozen=True, slots=True, kw_only=True)
class HTTPResponse:
    status: int
    headers: Mapping[str, str]
    body: bytes


class _Connection(HTTPConnection):
    """Passes its socket to `on_connect`, because requests offers no way to abort a pending request."""

    def __init__(self, *args: Any, on_connect: Callable[[socket.socket], None], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._on_connect = on_connect

    def connect(self) -> None:
        super().connect()
        self._on_connect(self.sock)


class _SecureConnection(_Connection, HTTPSConnection):
    """A _Connection over TLS."""


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


class Transport(HTTPAdapter):
    """Used by one thread at a time, except for `abort_request`."""

    def __init__(self, settings: LLMSettings) -> None:
        bundle = settings.ca_bundle or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE")
        if bundle and settings.base_url.lower().startswith("https") and not Path(bundle).exists():
            raise EndpointError(f"The CA bundle {bundle} does not exist. Correct llm.ca_bundle.")
        super().__init__()
        self._base_url = settings.base_url
        self._pool: HTTPConnectionPool | None = None
        self._socket: socket.socket | None = None
        self._is_aborted = False
        self._verify = str(bundle) if bundle else True
        self._headers = {"Content-Type": "application/json", "User-Agent": "msgbrowse"}
        if settings.api_key and (key := settings.api_key.get_secret_value()):
            self._headers["Authorization"] = f"Bearer {key}"

    def send_request(self, path: str, body: bytes | None) -> HTTPResponse:
        """Return the response. It uses no requests.Session, which would follow redirects, proxies and .netrc."""
        request = requests.PreparedRequest()
        request.prepare_method("POST" if body else "GET")
        request.prepare_url(f"{self._base_url}/{path}", None)
        request.prepare_headers(self._headers)
        request.prepare_body(body, None)
        with self.send(
            request, stream=True, timeout=(CONNECT_TIMEOUT_SECONDS, None), verify=self._verify
        ) as response:
            content = bytearray()
            for chunk in response.iter_content(65_536):
                content += chunk
                if len(content) > _MAX_RESPONSE_BYTES or self._is_aborted:
                    raise MalformedReplyError(f"the response body exceeds {_MAX_RESPONSE_BYTES:,} bytes")
            return HTTPResponse(status=response.status_code, headers=response.headers, body=bytes(content))

    def translate_error(self, error: Exception, has_responded: bool) -> Exception:
        """Return the error to raise in place of `error`, whose message can contain the API key.

        `has_responded` is whether any earlier request reached the server, which makes the failure transient.
        """
        if isinstance(error, CallError):
            return error
        if isinstance(error, requests.exceptions.SSLError) and not has_responded:
            return EndpointError(
                f"No trusted TLS connection to {self._base_url} could be made. "
                "Check http or https in llm.base_url; for a private CA, set llm.ca_bundle."
            )
        if not (has_responded or self._socket):
            return EndpointError(
                f"No server answers at {self._base_url}. Start yours (`ollama serve`, or "
                "`msgbrowse model`), or correct llm.base_url."
            )
        return TransientError("the connection to the server broke")

    def get_connection_with_tls_context(
        self, request: requests.PreparedRequest, verify: Any, proxies: Any = None, cert: Any = None
    ) -> HTTPConnectionPool:
        """Return the connection pool. This overrides the hook with which requests selects one."""
        if self._pool is None:
            address, tls = self.build_connection_pool_key_attributes(request, verify, cert)
            if address["scheme"] == "https":
                self._pool = _SecurePool(
                    address["host"], address["port"], on_connect=self._register_socket, **tls
                )
            else:
                self._pool = _Pool(address["host"], address["port"], on_connect=self._register_socket)
        return self._pool

    def _register_socket(self, connected_socket: socket.socket) -> None:
        self._socket = connected_socket
        if self._is_aborted:  # aborted while connecting, so nothing has been sent yet
            self.abort_request()

    def abort_request(self) -> None:
        """Close the socket, which also makes the server cancel the request and free its slot."""
        self._is_aborted = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket.close()
        if self._pool:
            self._pool.close()
