"""Transforms from a -c file."""
import pathlib

from harness import CSV_HEADER, Insert, Scenario, eventually, sample_rows


def is_gone(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


class Transforms(Scenario):
    USE = {"X-GP-TRANSFORM": "t"}

    def serve(self, kind, script, *flags, **keys):
        number = next(self.serial)
        (self.scratch / f"{number}.sh").write_text(script)
        keys = {"TYPE": kind, "COMMAND": f"sh {self.scratch}/{number}.sh %filename%", **keys}
        lines = ["VERSION: 1.0.0.1", "TRANSFORMATIONS:", " t:"] + [f"  {k}: {v}" for k, v in keys.items()]
        (self.scratch / f"{number}.yaml").write_text("\n".join(lines))
        return self.start("-c", self.scratch / f"{number}.yaml", *flags, env={"NOTIFY_SOCKET": "/nowhere"})

    def test_odd_names_stay_names_and_output_is_mended(self):
        self.save("-n", b"h\n1")
        self.save("a;touch b", b"h\r\n2\r\n")
        self.assertEqual(self.serve("input", 'cat "$1"').read("*", CSV_HEADER, headers=self.USE), b"1\n2\n")

    def test_paths_are_listed_in_one_file(self):
        for name in "ab":
            self.save(name, b"")
        listed = self.serve("input", 'cat "$1"', CONTENT="paths").read("*", headers=self.USE)
        self.assertEqual(listed.decode().split(), [str(self.folder / name) for name in "ab"])

    def test_defaults_and_unknown_names(self):
        self.save("a", b"a\n")
        server = self.serve("input", 'echo "b$NOTIFY_SOCKET"', "-I", "t")
        self.assertEqual(server.read("a"), b"b\n")
        self.fails(r"^400 invalid request \(unsupported input #transform\)", server.read, "a",
                   headers={"X-GP-TRANSFORM": "u"})
        self.fails(r"^400 invalid request \(unsupported output #transform\)", server.write, "a", headers=self.USE)
        self.serve("output", 'rev > "$1"', "-O", "t").write("out", b"abc\n")
        self.assertEqual(self.saved("out"), b"cba\n")

    def test_failures_say_why(self):
        self.save("a", b"")
        for script, cause in ("echo 1; exit 7", "status 7"), ("kill -9 $$", "signal 9"), ("echo bad >&2", "bad"):
            self.fails(f"transform t on .*/a .*{cause}", self.serve("input", script).read, "a", headers=self.USE)
        self.fails("cannot run absent", self.serve("input", "", COMMAND="absent").read, "a", headers=self.USE)
        self.fails("^500 .*status 4: no room", self.serve("output", "echo no room >&2; exit 4").write, "out",
                   sample_rows(50_000), headers=self.USE)
        self.fails("^500 .*before it had read all", self.serve("output", "true").write, "out",
                   sample_rows(50_000), headers=self.USE)

    def test_console_keeps_stderr_from_the_database(self):
        self.save("a", b"")
        server = self.serve("input", "echo aside >&2; echo 1", STDERR="console")
        self.assertEqual(server.read("a", headers=self.USE), b"1\n")
        self.assertIn("aside", server.log())

    def test_safe_holds_for_writes_and_for_what_a_glob_finds(self):
        self.save("a.txt", b"")
        self.fails("^400 .*safe", self.serve("input", "", SAFE=r"\.xml$").read, "*", headers=self.USE)
        self.fails("^400 .*safe", self.serve("output", "", SAFE=r"\.xml$").write, "b.txt", headers=self.USE)

    def test_cancel_leaves_no_process(self):
        self.save("a", b"")
        server = self.serve("input", "trap '' TERM; sleep 600 & echo $!; wait")
        with server.ask("a", count=3, headers=self.USE) as connection:
            grandchild = int(next(connection.blocks()).rows)
        eventually(lambda: is_gone(grandchild) and not server.children())

    def test_abandoned_output_is_ended_without_a_clean_end_of_input(self):
        server = self.serve("output", 'cat > /dev/null && touch "$1"')
        insert = Insert(server, "finished", headers=self.USE)
        insert.write(b"1\n")
        insert.connection.close()
        eventually(lambda: "abandoned" in server.log() and not server.children())
        self.assertFalse((self.folder / "finished").exists())

    def test_bad_file_is_named_at_start(self):
        for keys, cause in ({"TYPE": "sideways"}, "line 4"), ({"SAFE": "a("}, "line 6"), ({"COMMAND": "[a"}, "line"):
            self.fails(rf"\.yaml.*{cause}", self.serve, "input", "", **keys)
