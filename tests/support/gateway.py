"""A relay on loopback in front of the S3 mock. It lists the requests, and can stall or refuse."""

import socket
import threading
from contextlib import contextmanager, suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Relay(BaseRequestHandler):
    def handle(self):
        """The mock closes a connection after one request, so the first line names all there is."""
        gateway, client = self.server, self.request
        head = client.recv(4096, socket.MSG_PEEK).decode("latin-1").partition("\r\n\r\n")[0]
        method, path, headers = head.split(" ", 2)
        gateway.requests.append((method, path))
        if gateway.refuses(method, path, headers.lower()):
            client.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            return
        if gateway.stalls(method, path):
            gateway.closing.wait()
            return
        with socket.create_connection(gateway.store) as store, suppress(ConnectionError):
            other = {client: store, store: client}
            while data := (ready := select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


class Gateway(ThreadingTCPServer):
    request_queue_size, daemon_threads = 64, True

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), Relay)
        self.store = "127.0.0.1", urlsplit(store).port
        self.address = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []  # method and path
        self.stalls = lambda method, path: False
        self.refuses = lambda method, path, headers: False
        self.closing = threading.Event()


@contextmanager
def gateway_to(store):
    with Gateway(store) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.closing.set()
            gateway.shutdown()
