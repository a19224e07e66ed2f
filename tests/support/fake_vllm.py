"""A `vllm serve` without a model. The model's name says how it should misbehave."""

import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

_, _, model, *flags = sys.argv
options = dict(flag.split("=", 1) for flag in flags if "=" in flag)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/v1/models" and model == "dies-later":
            print("engine dead", flush=True)
            os._exit(5)
        body = json.dumps({"object": "list", "data": [{"id": model, "flags": flags, "note": os.environ.get("NOTE")}]})
        self.send_response(503 if model == "never-ready" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


engines = [
    subprocess.Popen(["sleep", "600"], preexec_fn=stubborn, env={}),
    subprocess.Popen(["sleep", "600"], start_new_session=True),
]
Path(os.environ["PIDS"]).write_text(" ".join(map(str, [os.getpid(), *(engine.pid for engine in engines)])))
os.write(1, b"loading \xff\n")
if model == "dies":
    sys.exit("no such model")
time.sleep(0.3)
HTTPServer((options["--host"], int(options["--port"])), Handler).serve_forever()
