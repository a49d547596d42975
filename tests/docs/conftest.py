import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest

from qatune.cli.main import main


@pytest.fixture
def run_command(capsys):
    """Runs a command in this process, checks its exit status, and gives its standard output."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([*map(str, arguments)])
        printed = capsys.readouterr()
        assert exit.value.code == status, printed.err
        return printed.out

    return run


@pytest.fixture
def jobs_api(monkeypatch):
    """The address of a stand-in for Ray's Jobs API. It takes any job, and runs none."""
    job = {"type": "SUBMISSION", "entrypoint": "", "status": "PENDING"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answers = {
                "version": {"ray_version": metadata.version("ray")},
                "jobs": [],
                "logs": {"logs": "The job's output."},
            }
            self.answer(answers.get(self.path.rstrip("/").rpartition("/")[2], job))

        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            stopping = self.path.endswith("/stop")
            job["status"] = "STOPPED" if stopping else "PENDING"
            self.answer({"stopped": True} if stopping else {"job_id": "1", "submission_id": "1"})

        def answer(self, content):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token-for-the-tests")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
