"""Servers of the test's own, on the loopback interface."""

import functools
import http.server
import select
import socket
import socketserver
import threading
from base64 import b64encode
from contextlib import contextmanager
from urllib.parse import urlsplit


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


def web_server(directory, tls=None):
    """Serves a directory, and gives the port."""
    handler = functools.partial(_Files, directory=str(directory))
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    return serving(server)


def echo_server():
    """Sends back what it gets, and gives the port."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Echo)
    server.daemon_threads = True
    return serving(server)


@contextmanager
def unix_echo_server(path):
    """The same at a path, which any user may connect to, and which goes with the server."""
    server = socketserver.ThreadingUnixStreamServer(str(path), _Echo)
    server.daemon_threads = True
    path.chmod(0o777)
    with serving(server):
        yield
    path.unlink()


class _CompanyProxy(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.heads.append(head)
        if b"Proxy-Authorization: Basic " + self.server.login not in head:
            return self.wfile.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        method, target, _ = head.split(b" ", 2)
        url = urlsplit(target if b"//" in target else b"//" + target)
        with socket.create_connection(("127.0.0.1", url.port)) as server:
            if method == b"CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(b"%s %s HTTP/1.0\r\n\r\n" % (method, url.path))
            other = {server: self.request, self.request: server}
            while data := (ready := select.select(other, (), ())[0][0]).recv(1 << 16):
                other[ready].sendall(data)


@contextmanager
def company_proxy(login):
    """Wants `user:password`, and takes every name for the loopback. Gives its port and requests."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _CompanyProxy)
    server.daemon_threads, server.login, server.heads = True, b64encode(login.encode()), []
    with serving(server) as port:
        yield port, server.heads


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
