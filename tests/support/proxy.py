"""A loopback TCP proxy whose connections can be cut or go silent."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class _Link:
    client: socket.socket
    server: socket.socket
    silent: bool


class Proxy:
    """A context manager that forwards its own port to another on loopback."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._links = []
        self._silent = self._refusing = False

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    @property
    def connections(self):
        """How many have been made so far."""
        return len(self._links)

    def cut(self):
        """Closes the open connections. New ones work."""
        for link in self._links[:]:
            _close(link.client)
            _close(link.server)

    def refuse(self):
        """Closes the open connections, and new ones too."""
        self._refusing = True
        self.cut()

    def silence(self, *, new_connections=True):
        """The open connections stay open and never carry another byte, as after a lost route."""
        self._silent = new_connections
        for link in self._links:
            link.silent = True

    def restore(self):
        """New connections work again."""
        self._silent = self._refusing = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self._refusing:
                    client.close()
                else:
                    self._connect(client)

    def _connect(self, client):
        try:
            link = _Link(client, socket.create_connection(self._target), self._silent)
        except OSError:
            client.close()
            return
        self._links.append(link)
        for ends in ((link.client, link.server), (link.server, link.client)):
            threading.Thread(target=_forward, args=(link, *ends), daemon=True).start()


def _forward(link, source, sink):
    with suppress(OSError):
        source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            if not link.silent:
                sink.sendall(data)
    if not link.silent:
        _close(sink)


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)  # Closing alone does not wake a thread that waits on it.
    end.close()
