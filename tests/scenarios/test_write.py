"""Unloading to files."""
import os
import stat
from concurrent.futures import ThreadPoolExecutor

from harness import SANITIZED, Insert, Scenario, eventually, new_transaction, sample_rows


class Sequence(Scenario):
    def test_repeats_are_acknowledged_and_not_written(self):
        insert = Insert(self.start(), "out")
        insert.start(1).head()
        insert.write(b"a\n")
        insert.reconnect()
        insert.start(2, b"a\n").head()
        insert.done()
        insert.reconnect()
        insert.done()
        self.assertEqual(self.saved("out"), b"a\n")

    def test_anything_else_out_of_order_is_400(self):
        insert = Insert(self.start(), "out")
        insert.write(b"a\n")
        insert.write(b"b\n")
        for seq, body, done in (2, b"a\n", False), (5, b"c\n", False), (4, b"", True), (None, b"c\n", False):
            self.fails("^400 invalid request due to (wrong|missing) sequence", insert.start(seq, body, done=done).head)
            insert.reconnect()
        insert.write(b"c\n")
        self.assertEqual(self.saved("out"), b"a\nb\nc\n")

    def test_one_body_sent_twice_at_once_is_written_once(self):
        server, body = self.start(), sample_rows(50_000)
        insert = Insert(server, "out.csv")
        first = insert.start(2, body[:-10], len(body))
        insert.connection = server.connect()
        insert.write(body)
        first.socket.sendall(body[-10:])
        first.head()
        self.assert_same(self.saved("out.csv"), body)

    def test_pause_in_a_body_is_408_but_an_idle_connection_stays(self):
        server = self.start("-t", 2)
        idle, stalled = Insert(server, "idle"), Insert(server, "out")
        self.fails("^408 time out", stalled.start(2, b"ha", 5).head)
        stalled.reconnect()
        for insert in stalled, idle:
            insert.write(b"half\n")
            self.assertEqual(self.saved(insert.path), b"half\n")

    def test_abandoned_write_is_logged_and_can_be_taken_up(self):
        server = self.start()
        before = server.descriptors()
        insert = Insert(server, "out?header=h")
        insert.write(b"a\n")
        insert.connection.close()
        eventually(lambda: 'outcome="abandoned"' in server.log())
        self.assertEqual(server.descriptors(), before)
        insert.reconnect()
        insert.write(b"b\n")
        insert.done()
        self.assertEqual(self.saved("out"), b"h\na\nb\n")

    def test_request_with_no_transaction_is_a_whole_write(self):
        server = self.start()
        for _ in range(2):
            server.connect().send("POST", "out", {"X-GP-PROTO": 0, "Content-Length": 2}, b"a\n").head()
        self.assertEqual((self.saved("out"), server.status()["running"]), (b"a\na\n", []))

    def test_expect_is_answered(self):
        insert = Insert(self.start(), "out", headers={})
        insert.headers["Expect"] = "100-continue"
        connection = insert.start(2, length=2)
        self.assertEqual(connection.take(25), b"HTTP/1.1 100 Continue\r\n\r\n")
        connection.socket.sendall(b"a\n")
        connection.head()
        self.assertEqual(self.saved("out"), b"a\n")


class Target(Scenario):
    def test_large_bodies_of_two_statements_never_mix(self):
        server, size = self.start(), 9_000_000
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda n: server.write("out", bytes([n]) * size, bytes([n]) * size), range(6)))
        data = self.saved("out")
        self.assertEqual(sorted(data[at] for at in range(0, len(data), size)), sorted([*range(6)] * 2))
        self.assertTrue(all(data.count(data[at], at, at + size) == size for at in range(0, len(data), size)))
        if not SANITIZED:
            self.assertLess(server.megabytes(), 40)

    def test_failed_body_is_cut_back_out(self):
        insert = Insert(self.start(wrapper=["prlimit", "--fsize=50000"]), "out.csv")
        insert.write(b"a\n")
        self.fails("^500 cannot write to file .*out.csv: File too large", insert.write, sample_rows(4000))
        self.assertEqual(self.saved("out.csv"), b"a\n")

    def test_file_removed_meanwhile_fails_the_insert(self):
        insert = Insert(self.start(), "out")
        insert.write(b"a\n")
        (self.folder / "out").unlink()
        self.fails("^500 .*out was removed", insert.done)

    def test_rows_never_run_on_from_an_unended_last_row(self):
        self.save("text", b"1\n2")
        self.save("binary", b"\0\1")
        server = self.start()
        for name in "text", "binary":
            server.write(name, b"3\n")
        self.assertEqual((self.saved("text"), self.saved("binary")), (b"1\n2\n3\n", b"\0\1" b"3\n"))

    def test_header_is_written_once_by_many_segments(self):
        self.save("out", b"")
        server, xid = self.start(), new_transaction()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda n: server.write("out?header=a,b%20c", b"1\n", xid=xid, segment=n, count=8), range(8)))
        self.assertEqual(self.saved("out"), b"a,b c\n" + b"1\n" * 8)
        self.assertEqual([(s["segments"], s["rows"], s["outcome"]) for s in server.status()["recent"]], [(8, 8, "ok")])

    def test_modes(self):
        self.addCleanup(os.umask, os.umask(0o027))
        for name, flags, mode in ("a", [], 0o600), ("b", ["--file-mode", "0664", "-S"], 0o664):
            self.start(*flags).write(name, b"1\n")
            self.assertEqual(stat.S_IMODE((self.folder / name).stat().st_mode), mode)

    def test_wildcard_needs_exactly_one_file(self):
        self.save("a1", b"")
        self.save("b1", b"")
        server = self.start()
        server.write("a*", b"1\n")
        self.assertEqual(self.saved("a1"), b"1\n")
        self.fails("More than 1 file", server.write, "?1")
        self.fails("^404", server.write, "c*")

    def test_refusals(self):
        server = self.start()
        for path, pattern in ("a.PARQUET", "^415"), ("absent/a", "^404"), (".", "^400"), ("a?skip=1", "^400 .*skip"):
            self.fails(pattern, server.write, path, b"1\n")
        self.fails("^403 .*--read-only", self.start("--read-only").write, "a", b"1\n")
        self.assertEqual(os.listdir(self.folder), [])
