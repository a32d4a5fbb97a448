"""Many statements at once, of every kind, with faults. Each ends exactly right, or in an error that it had cause for.

Memory is tight throughout, and one run has allocations fail at random.

GPFDIST_SOAK=N makes it N times as long; from 10 up it holds about 1,000 connections.
GPFDIST_SEED picks other statements.
"""
import collections
import gzip
import hashlib
import os
import random
import re
import resource
import shutil
import subprocess
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harness import (CSV, CSV_HEADER, SANITIZED, SOURCE, Failed, Insert, Scenario, eventually, new_transaction,
                     sample_rows)
from test_codecs import PACK
from test_memory import padded_table

SCALE = int(os.environ.get("GPFDIST_SOAK", 1))
SEED = int(os.environ.get("GPFDIST_SEED", 1))
AT_ONCE = min(25 * SCALE, 250)  # statements, of four segments on average
STATEMENTS = 200 * SCALE
DISK_SIZE = 400_000  # no file can grow past this

TRANSFORMS = b"""VERSION: 1.0.0.1
TRANSFORMATIONS:
  in: {TYPE: input, COMMAND: cat %filename%}
  out: {TYPE: output, COMMAND: cp /dev/stdin %filename%}
"""


def digest(rows):
    return hashlib.sha256(b"".join(sorted(rows.splitlines(keepends=True)))).digest()


class Soak(Scenario):
    def setUp(self):
        super().setUp()
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.save("t.yaml", TRANSFORMS)
        self.env = {}
        self.restart()

    def restart(self):
        self.server = self.start("-c", "t.yaml", "-l", "/dev/null", "-t", 60, "-w", 60, "-z", 512, "--memory", "48MB",
                                 env=self.env, wrapper=["prlimit", f"--fsize={DISK_SIZE}"])

    def make_sources(self):
        self.rows = rows = sample_rows(15_000)
        self.save("a.csv", rows)
        for suffix, pack in PACK.items():
            self.save("a." + suffix, pack(rows))
        for n in range(30):
            part = b"h\n" + sample_rows(500, 500 * n)
            self.save(f"untidy/{n}", part.replace(b"\n", b"\r\n") if n % 3 == 1 else part[:-1] if n == 2 else part)
        sources = [("a.csv", CSV, {}), ("untidy", CSV_HEADER, {}), ("a.csv", CSV, {"X-GP-TRANSFORM": "in"}),
                   *[("a." + suffix, CSV, {}) for suffix in PACK]]
        self.sources = [(*source, digest(rows)) for source in sources]
        for name, path in ("sales", "sales"), ("events", "events?sorted=at"):
            shutil.copytree(SOURCE / "examples" / name, self.folder / name)
            self.sources.append((path, CSV, {}, digest(self.server.read(path))))
        self.add_large_pages()

    def add_large_pages(self):
        parts = [padded_table(range(n, 900, 3), 3000) for n in range(3)]
        for n, (data, _) in enumerate(parts):
            self.save(f"large/{n}.parquet", data)
        wanted = digest(b"".join(row for _, rows in parts for row in rows))
        self.sources += [(path, CSV, {}, wanted) for path in ("large", "large?sorted=k")]

    def fill_pipe(self, name):
        try:
            with open(os.open(self.folder / name, os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
                os.set_blocking(pipe.fileno(), True)
                pipe.write(self.rows)
        except OSError:  # the server was killed, or every segment hung up
            pass

    def load(self, server, dice, number):
        path, form, headers, wanted = dice.choice(self.sources)
        if dice.random() < 0.1:
            path, form, headers, wanted = f"pipe{number}", CSV, {}, digest(self.rows)
            os.mkfifo(self.folder / path)
        xid, came, got = new_transaction(), dice.randint(1, 7), []
        count = came + dice.choice([0, 0, 5])
        connections = [server.ask(path, form, xid, n, count, headers, small_window=n % 2) for n in range(came)]
        try:
            if path.startswith("pipe"):
                connections[0].head()
                threading.Thread(target=self.fill_pipe, args=[path], daemon=True).start()
            if dice.random() < 0.15:
                next(connections[0].blocks(), None)
                return "load hung up"
            time.sleep(dice.choice([0, 0, 0.3]))
            got = [connection.rows() for connection in connections]
            if count > came:
                got.append(server.read(path, form, xid, came, count, headers))
        finally:
            for connection in connections:
                connection.close()
        self.assertEqual(digest(b"".join(got)), wanted, path)
        return "load right"

    def send_with_faults(self, insert, body, dice):
        fault = dice.choice([None, None, "cut", "unanswered", "repeat", "stall"])
        if fault == "stall":
            connection = insert.start(insert.seq + 1, body[:9], len(body))
            time.sleep(0.2)
            connection.socket.sendall(body[9:])
            connection.head()
        elif fault:
            insert.start(insert.seq + 1, body[:len(body) // 2] if fault == "cut" else body, len(body))
            if fault == "repeat":
                insert.connection.head()
            insert.reconnect()
        insert.write(body)

    def unload(self, server, dice, number):
        kind = dice.choice(["csv", "csv", "full", "gz", "transform", "pipe"])
        path, xid, count = self.folder / f"out{number}.{kind}", new_transaction(), dice.randint(1, 7)
        headers = {"X-GP-TRANSFORM": "out"} if kind == "transform" else {}
        bodies = [sample_rows(dice.randint(1, 6000 if kind == "full" else 400), 10_000 * n) for n in range(2 * count)]
        inserts, drained = [], []
        if kind == "pipe":
            os.mkfifo(path)
            reader = threading.Thread(target=lambda: drained.append(path.read_bytes()), daemon=True)
            reader.start()
        try:
            inserts.extend(Insert(server, path.name, xid, n, count, headers) for n in range(count))
            for n, body in enumerate(bodies):
                self.send_with_faults(inserts[n % count], body, dice)
            for insert in inserts:
                insert.done()
        except (Failed, OSError) as error:
            if kind in ("csv", "full") and path.exists():  # the server died between publishing and replying
                self.assert_same(path.read_bytes(), b"".join(bodies))
            if "File too large" not in str(error):
                raise
            self.assertEqual((kind, path.exists()), ("full", False))
            return "disk full"
        finally:
            for insert in inserts:
                insert.connection.close()
        if kind == "pipe":
            reader.join()
        written = drained[0] if drained else path.read_bytes()
        self.assert_same(gzip.decompress(written) if kind == "gz" else written, b"".join(bodies))
        path.unlink()
        return "unload right"

    def kill_and_restart(self):
        with self.kill_lock:
            victim = self.server
            self.restart()
            victim.kill()

    def statement(self, number):
        if number in (STATEMENTS // 4, STATEMENTS // 2):
            self.kill_and_restart()
        dice, server = random.Random(SEED << 32 | number), self.server
        try:
            if number % 20 == 0:
                self.connections.append(server.status()["connections"])
            return dice.choice([self.load, self.unload])(server, dice, number)
        except (Failed, OSError) as error:
            if self.env and re.search("(out of|Cannot allocate) memory|not enough memory to unpack", str(error)):
                return "out of memory"
            if re.search("the merge cannot keep .*File too large", str(error)):
                return "disk full"
            if server is self.server:
                raise
            return "killed"

    def test_statements_under_faults(self):
        self.make_sources()
        self.run_statements()

    @unittest.skipIf(SANITIZED or not shutil.which("cc"), "it replaces malloc")
    def test_statements_while_allocations_fail(self):
        library = self.scratch / "failing_malloc.so"
        source = SOURCE / "tests/scenarios/failing_malloc.c"
        subprocess.check_call(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", str(library), str(source), "-ldl"])
        self.make_sources()
        self.env = {"LD_PRELOAD": str(library)}
        self.restart()
        self.run_statements()

    def run_statements(self):
        self.connections, self.kill_lock = [], threading.Lock()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            outcomes = collections.Counter(pool.map(self.statement, range(STATEMENTS)))
        if SCALE > 1:
            print(dict(outcomes), max(self.connections), "connections at once", file=sys.stderr)
            self.assertTrue(outcomes["killed"])
        self.assertGreater(outcomes["load right"] + outcomes["unload right"], STATEMENTS / 3)
        self.assertTrue(outcomes["disk full"] and outcomes["load hung up"])
        eventually(lambda: not self.server.children())

    def test_memory_and_descriptors_stay_flat(self):
        """Remembered keys take memory up to their limit, so only a long run includes sessions that leave one."""
        self.save("a.csv", b"1\n")
        self.save("a.gz", gzip.compress(b"1\n"))
        server, sessions, sizes = self.server, 1000 * SCALE, []
        idle = server.descriptors()

        def session(number):
            if number % 50 == 0:
                server.write("out", b"1\n")
            else:
                path = "a.gz" if number % 2 else "a.csv"
                self.assertEqual(server.read(path, count=2 if SCALE >= 100 else 1), b"1\n")
        with ThreadPoolExecutor(4) as pool:
            for part in range(4):
                list(pool.map(session, range(sessions // 4)))
                eventually(lambda: server.descriptors() == idle)
                sizes.append(server.megabytes("RssAnon"))
        if SCALE > 1:
            print(f"MB after each {sessions // 4} sessions:", sizes, file=sys.stderr)
        if not SANITIZED:
            self.assertLess(sizes[3] - sizes[2], 2)
