"""Exports a kernel as WGSL, and serves the page that runs it in a browser.

python examples/browser/serve.py     then open the address that it prints
"""

import argparse
import functools
import json
import re
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, i32, u64


@lw.kernel(workgroup=64)
def collatz(first: int, steps: Array[i32], company: Array[i32]) -> None:
    """Counts the steps from each number down to 1, and the lanes that took each of those steps with it."""
    i = lw.global_id()
    n, taken, beside = u64(first + i), 0, 0
    while n > 1:
        if n & 1:
            beside += lw.subgroup.ballot(True).count()
            n = 3 * n + 1
        else:
            beside += lw.subgroup.sum(1)
            n >>= 1
        taken += 1
    steps[i], company[i] = taken, beside


@functools.cache
def export(arch: str, subgroup_size: int) -> bytes:
    array = np.zeros(1, np.int32)
    compiled = collatz.compile("wgsl", 1, array, array, arch=arch, subgroup_size=subgroup_size)
    return json.dumps({"source": compiled.source, "layout": compiled.layout}).encode()


class Handler(SimpleHTTPRequestHandler):
    """Serves this folder, and the kernel for whatever subgroups the browser has."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments, directory=Path(__file__).parent)

    def do_GET(self) -> None:
        if wanted := re.fullmatch(r"/collatz-(core|subgroups)-(4|8|16|32|64)\.json", self.path):
            self.reply(export(wanted[1], int(wanted[2])), "application/json")
        else:
            super().do_GET()

    def reply(self, body: bytes, kind: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    with ThreadingHTTPServer(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"Open http://localhost:{server.server_port}/", flush=True)
        server.serve_forever()
