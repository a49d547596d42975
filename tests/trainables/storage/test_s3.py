"""Which region and keys a request to S3 is signed with."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.ray_cluster import free_port
from trainables.storage import open_folder


class Bucket(BaseHTTPRequestHandler):
    """Lies in eu-north-1. S3 answers a request for another region with 301 and this header.

    See `S3RegionRedirectorv2` in botocore/utils.py. moto takes any region.
    """

    def do_HEAD(self):
        key, region = re.search(r"=(\w+)/\d+/([\w-]+)/", self.headers["Authorization"]).groups()
        self.server.keys.add(key)
        self.send_response(200 if region == "eu-north-1" else 301)
        self.send_header("x-amz-bucket-region", "eu-north-1")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def store(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.keys = set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "amazons")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        monkeypatch.setenv("AWS_REGION", "us-west-2")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield server
        server.shutdown()


def test_a_bucket_in_another_region_is_found(store):
    assert open_folder("s3://far/run").has("run.json")
    assert store.keys == {"amazons"}


def test_the_store_may_have_keys_of_its_own(store, monkeypatch):
    monkeypatch.setenv("QATUNE_S3_ACCESS_KEY_ID", "own")
    monkeypatch.setenv("QATUNE_S3_SECRET_ACCESS_KEY", "made-up")
    assert open_folder("s3://far/run").has("run.json")
    assert store.keys == {"own"}


def test_an_error_does_not_show_a_password_of_the_endpoint(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://me:hunter2@127.0.0.1:{free_port()}")
    with pytest.raises(OSError, match=r"127\.0\.0\.1") as raised:
        open_folder("s3://far/run").has("run.json")
    assert "hunter2" not in str(raised.value)
