"""A `vllm serve` without a model. The model's name says how it should misbehave.

In the folder that FAKE_VLLM_FOLDER names, it writes `pids` as it starts, and `answered` at the first request.
"""

import json
import os
import signal
import subprocess
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FOLDER = Path(os.environ["FAKE_VLLM_FOLDER"])
MODEL = sys.argv[2]
FLAGS = sys.argv[3:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if MODEL == "dies-later" and self.path == "/v1/models":
            print("engine dead", flush=True)
            os._exit(5)
        (FOLDER / "answered").touch()
        if MODEL == "never-ready":
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        model = {"id": MODEL, "flags": FLAGS, "note": os.environ.get("NOTE")}
        self.wfile.write(json.dumps({"object": "list", "data": [model]}).encode())


def ignore_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def main():
    # Two engines that are hard to end. One has lost its environment, and the other has left the server's session.
    stubborn_engine = subprocess.Popen(["sleep", "600"], preexec_fn=ignore_sigterm, env={})
    daemon_engine = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (FOLDER / "pids").write_text(f"{os.getpid()} {stubborn_engine.pid} {daemon_engine.pid}")

    # This output is not valid UTF-8.
    os.write(sys.stdout.fileno(), b"loading \xff\n")
    if MODEL == "dies":
        sys.exit("no such model")

    options = dict(flag.split("=", 1) for flag in FLAGS if "=" in flag)
    address = (options["--host"], int(options["--port"]))
    HTTPServer(address, Handler).serve_forever()


if __name__ == "__main__":
    main()
