"""What the benchmarks share. The first argument of the one that imports this names the server."""
import os
import pathlib
import subprocess
import sys

os.environ["GPFDIST"] = sys.argv[1]
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "tests" / "scenarios"))
from harness import CSV, Server, new_transaction, segment_headers  # noqa: E402

RUNS = 5
STREAMS = 8  # segments, or the ranges that curl fetches at once


def curl(transfers: list[list[str]]) -> int:
    """Runs them all at once, and returns how many bytes came."""
    command = ["curl", "--no-progress-meter", "--parallel", "--parallel-immediate"]
    for words in transfers:
        command += ["--fail", "--globoff", "--noproxy", "*", "-w", "%{size_download}\n", *words, "--next"]
    return sum(map(int, subprocess.check_output(command[:-1]).split()))


def scan(server: Server, path: str) -> int:
    """By protocol 0, in which a failed scan is a reset that curl reports."""
    def segment(number: int) -> list[str]:
        headers = {**segment_headers(xid, number, STREAMS), "X-GP-PROTO": 0, "X-GP-CSVOPT": CSV}
        return [f"-H{name}: {value}" for name, value in headers.items()] + [
            "-o", os.devnull, f"http://127.0.0.1:{server.port}/{path}"]
    xid = new_transaction()
    return curl([segment(number) for number in range(STREAMS)])
