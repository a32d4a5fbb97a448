"""Each limit of docs/limits.md at its edge and just past it, under a cap on memory and processor time."""
import gzip
import socket
import unittest

from harness import (CSV, CSV_HEADER, SANITIZED, TEXT, Failed, Insert, Scenario, eventually, new_transaction,
                     sample_rows)

MIB = 1 << 20


class Limits(Scenario):
    def capped(self, *flags, megabytes=256):
        return self.start(*flags, wrapper=[] if SANITIZED else ["prlimit", f"--data={megabytes * MIB}", "--cpu=30"])

    def test_request_head(self):
        self.save("a", b"1\n")
        server, start = self.capped(), b"GET /a HTTP/1.1\r\nX-GP-PROTO: 0\r\nPad: "
        connections = [server.connect(), server.connect()]
        for connection, size in zip(connections, (65536, 65537)):
            connection.socket.sendall(start.ljust(size - 4, b"x") + b"\r\n\r\n")
        self.assertEqual(connections[0].rest(), b"1\n")
        self.fails("^431", connections[1].head)

    def test_request_body(self):
        insert = Insert(self.capped(), "out", headers={})
        insert.headers["Expect"] = "100-continue"
        self.assertEqual(insert.start(2, length=256 * MIB).take(12), b"HTTP/1.1 100")
        insert.reconnect()
        self.fails("^413", insert.start(2, length=256 * MIB + 1).head)

    def test_numbers_and_names_in_a_request(self):
        self.save("a", b"1\n")
        server = self.capped()
        for past, verdict in (0, None), (1, "^400"):
            end = {"X-GP-LINE-DELIM-STR": "7c" * (256 + past), "X-GP-LINE-DELIM-LENGTH": 256 + past}
            for request in ({"xid": "x" * (1019 + past)}, {"segment": 32766, "count": 32767 + past},
                            {"form": TEXT, "headers": end}):
                if verdict:
                    self.fails(verdict, server.read, "a", **request)
                else:
                    self.assertEqual(server.read("a", **request), b"1\n")
        self.assertEqual(server.read("a?shard=1/32767"), b"1\n")
        self.fails("^400", server.read, "a?shard=1/32768")
        self.fails("^40[04]", server.read, "d/" * 3000)

    def test_row_length(self):
        server = self.capped("-m", 32768)
        for suffix, pack in ("", bytes), (".gz", gzip.compress):
            for padding in b"", sample_rows(20_000):
                fits = padding + b"x" * 32767 + b"\n"
                self.save("fits" + suffix, pack(fits))
                self.save("over" + suffix, pack(padding + b"x" * 32768 + b"\n"))
                self.assert_same(server.read("fits" + suffix), fits)
                self.fails(rf"^line too long in file {self.folder}/over{suffix} near \({len(padding)} bytes\)",
                           server.read, "over" + suffix)

    @unittest.skipIf(SANITIZED, "it measures memory")
    def test_default_row_length(self):
        self.save("a.gz", gzip.compress(b"x" * MIB) * 2000)
        server = self.capped(megabytes=700)
        self.fails("^line too long", server.read, "a.gz")
        self.assertLess(server.megabytes(), 320)

    def test_header_for_columns(self):
        server = self.capped()
        self.save("fits", b"a,".ljust(MIB, b"b") + b"\n1,2\n")
        self.save("over", b"a,".ljust(MIB + 1, b"b") + b"\n1,2\n")
        self.assertEqual(server.read("fits?columns=a", CSV_HEADER), b"1\n")
        self.fails("1 MiB", server.read, "over?columns=a", CSV_HEADER)

    @unittest.skipIf(SANITIZED, "it measures memory")
    def test_stalled_readers_hold_one_block_each(self):
        self.save("a.gz", gzip.compress(sample_rows(40_000), 1) * 1000)
        for xids, megabytes in ([new_transaction()] * 256, 100), ([new_transaction() for _ in range(256)], 220):
            server, sent = self.start(), []
            for segment, xid in enumerate(xids):
                server.ask("a.gz", CSV, xid, segment, 256, small_window=True).head()
            eventually(lambda: sent.append(server.page("status").splitlines()[1]) or sent[-50:] == sent[-1:] * 50)
            self.assertLess(server.megabytes(), megabytes)

    def test_out_of_descriptors_it_recovers(self):
        self.save("a", b"1\n")
        server = self.start("-t", 0, wrapper=["prlimit", "--nofile=50"])
        crowd = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(80)]
        eventually(lambda: "new clients have to wait" in server.log())
        for idler in crowd:
            idler.close()

        def is_served():
            try:
                return server.read("a") == b"1\n"
            except Failed as refusal:
                self.assertIn("Too many open files", str(refusal))
        eventually(is_served)

    def test_many_files_need_few_descriptors(self):
        for n in range(300):
            self.save(f"d/{n:03}", b"%d\n" % n * (40_000 if n % 10 == 0 else 1))
        rows = self.start(wrapper=["prlimit", "--nofile=100"]).read("d")
        self.assert_same(rows, b"".join(self.saved(f"d/{n:03}") for n in range(300)))
