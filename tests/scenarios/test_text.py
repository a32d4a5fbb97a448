"""Files as people save them. tests/unit/text_feed.c tries their combinations."""
import gzip
import os
import shutil
import subprocess
import unittest

from harness import BINARY, CSV, CSV_HEADER, SANITIZED, TEXT, Scenario, sample_rows, sorted_lines, table_format

TEXT_HEADER = table_format(csv=False, header=True)
MIB = 1 << 20


class Files(Scenario):
    def scan_of(self, *files, options="", form=CSV):
        folder = f"d{next(self.serial)}"
        for name, data in zip("abcd", files):
            self.save(f"{folder}/{name}", data)
        self.server = getattr(self, "server", None) or self.start()
        return self.server.read(folder + options, form)

    def by_name(self, columns, *files, form=CSV_HEADER):
        return self.scan_of(*files, options="?columns=" + columns, form=form)


class Untidy(Files):
    def test_mended_without_a_word(self):
        self.assertEqual(self.scan_of(b"1\n2", b"3\n4"), b"1\n2\n3\n4")
        self.assertEqual(self.scan_of(b"1\r\n", b"2\n", b'"3\r"\r'), b'1\r\n2\r\n"3\r"\r\n')
        self.assertEqual(self.scan_of(b"\xef\xbb\xbf1\n", b"\xef\xbb\xbf2\n"), b"1\n2\n")
        self.assertEqual(self.scan_of(b"1\n\\.\n", b"2\n\\."), b"1\n2\n")
        self.assertEqual(self.scan_of(b"h\r\n1\n2\n", form=CSV_HEADER), b"1\n2\n")

    def test_left_alone(self):
        for data in b"1\n\n2\n", b'"\\."\n2\n', b'1,"a\n\\.\nb"\n', b"\xe9\n", b'1,a"b"c\n', b'1\n2,"open\n':
            self.assertEqual(self.scan_of(data), data)
        self.assertEqual(self.scan_of(b"1\\.\n2\n", form=TEXT), b"1\\.\n2\n")

    def test_errors_name_the_file_the_line_and_the_remedy(self):
        many = sample_rows(30_000)
        self.fails(r"/a, line 30001: \\\. .*remove", self.scan_of, many + b"\\.\n1\n")
        self.fails("/a, line 30001: a stray quote.*QUOTE", self.scan_of, many + b'1,5" disk\n2,3" disk\n')
        self.fails("/a, line 2: a quote is never closed", self.scan_of, b'1\n"2\n', b"3\n")
        self.fails("/a, line 1: a quote is never closed", self.scan_of, b'"' + many)
        self.fails("/a and .*/b .*columns=", self.scan_of, b"x,y\n1,2\n", b"Y,X\n2,1\n", form=CSV_HEADER)
        self.fails("/a and .*/b .*columns=", self.scan_of, b"x|y\n1|2\n", b"y|x\n2|1\n", form=CSV_HEADER)
        self.fails("/b, line 2: .*bare LF", self.scan_of, b"1\n", b"2\r\n3\n4\r\n")
        self.fails("/a .*UTF-16.*encoding=", self.scan_of, "1\n".encode("utf-16"))
        self.fails(r"/a .*gzip.*\.gz", self.scan_of, gzip.compress(b"1\n"))
        self.fails("/a, line 1: .*NEWLINE", self.scan_of, b"h\n1\n", form=table_format(header=True, newline="\r\n"))

    def test_columns(self):
        self.assertEqual(self.scan_of(b'b;x;A\n"1;";2;3\n', options="?columns=a,b&delimiter=;", form=CSV_HEADER),
                         b'3;"1;"\n')
        self.assertEqual(self.scan_of(b"a\tb\n1\\\t2\t3\n", options="?columns=b,a",
                                      form=table_format(csv=False, header=True)), b"3\t1\\\t2\n")
        self.assertEqual(self.scan_of(b"a,b\n1,\\.\n", options="?columns=b", form=CSV_HEADER), b'"\\."\n')
        self.fails("/a .*nope", self.scan_of, b"a,b\n1,2\n", options="?columns=a,nope", form=CSV_HEADER)
        self.fails("^400 .*HEADER", self.scan_of, b"a\n", options="?columns=a")

    def test_encodings(self):
        text = "1,é€\n" * 50_000
        for encoding in "UTF-16", "UTF-16LE", "UTF-32", "CP1252", "GB18030":
            self.assert_same(self.scan_of(text.encode(encoding), options="?encoding=" + encoding), text.encode())
        self.fails("/a .*byte 2", self.scan_of, b"1\n\x81\n", options="?encoding=CP1252")
        self.fails("^400 .*KLINGON", self.scan_of, b"1\n", options="?encoding=KLINGON")

    def test_a_large_file_of_single_bytes(self):
        text = "".join(f"{n},{'Привет € ' * (n // 9000 % 3)}\n" for n in range(200_000))
        data = self.save("big.csv", text.encode("cp1251")).read_bytes()
        blocks = self.start().blocks("big.csv?encoding=WIN1251")
        self.assert_same(b"".join(block[3] for block in blocks), text.encode())
        self.assertEqual([b.line for b in blocks], [data.count(b"\n", 0, b.offset) + 1 for b in blocks])
        self.assert_same(self.scan_of("a,[\n".encode("cp037") * 99_999, options="?encoding=IBM037"),
                         b"a,[\n" * 99_999)
        self.fails(f"/a .*byte {len(data)};", self.scan_of, data + b"\x98\n", options="?encoding=WIN1251")
        self.fails("/a holds gzip", self.scan_of, b"\x1f\x8b\x08" + b"\x98\n" * 999_999, options="?encoding=WIN1251")

    def test_places_survive_dropped_lines(self):
        self.save("a.csv", b"title\nh\n1\n\n\n2\n")
        blocks = self.start().blocks("a.csv?skip=1&empty_rows=skip", CSV_HEADER)
        self.assertEqual([block[1:] for block in blocks], [(8, 3, b"1\n"), (12, 6, b"2\n")])

    def test_places_point_into_a_converted_file(self):
        data = self.save("a.csv", ("é" * 30 + "\n").encode("utf-16-le") * 20_000).read_bytes()
        blocks = self.start().blocks("a.csv?encoding=UTF-16LE")
        self.assertGreater(len(blocks), 2)
        self.assertEqual([b.line for b in blocks], [data.count(b"\n", 0, b.offset) + 1 for b in blocks])

    def test_raw_changes_nothing(self):
        files = b'\x1f\x8b\x08"\n\\.\n1', b"\xff\xfe2\r\n"
        self.assertEqual(self.scan_of(*files, options="?raw=true", form=TEXT), b"".join(files))

    def test_text_is_not_cut_after_a_backslash(self):
        rows = self.save("a", b"one\\\ntwo\\\nthree\n" * 100_000).read_bytes()
        blocks = self.start().blocks("a", TEXT)
        self.assertEqual({block.rows[-6:] for block in blocks}, {b"three\n"})
        self.assert_same(b"".join(block.rows for block in blocks), rows)

    def test_no_segment_starts_on_a_row_that_would_mislead_it(self):
        rows = self.save("a", b"first\n" + b"stray\rreturn\n" * 300_000).read_bytes()
        shares = self.start().scan("a", TEXT)
        self.assertEqual([share[0].rows[:6] for share in shares if share], [b"first\n"])
        self.assertEqual(len(sorted_lines(shares)), len(rows.splitlines()))

    def test_a_line_that_states_the_separator(self):
        for line in b"sep=;\r\n", b'\xef\xbb\xbf"SEP=;"\r\n', b"sep=;;;\n":
            self.assertEqual(self.scan_of(line + b"a;b\r\n1;2\r\n", form=CSV_HEADER), b"1;2\r\n")
        self.assertEqual(self.scan_of(b"sep=;\n1;2\n", options="?skip=1"), b"1;2\n")
        self.assertEqual(self.scan_of(b"sep=september\n"), b"sep=september\n")

    def test_a_final_control_z(self):
        self.assertEqual(self.scan_of(b"1\r\n\x1a", b"2\x1a\x1a", b"\x1a", b"3\r\n\x1a\r\n"), b"1\r\n2\r\n3\r\n")
        self.assertEqual(self.scan_of(b"\x1a\n1\x1a\n"), b"\x1a\n1\x1a\n")

    def test_rows_added_with_the_other_line_end(self):
        old, new = sample_rows(20_000), sample_rows(40_000, 20_000)
        windows = (old + new).replace(b"\n", b"\r\n")
        self.server = self.start("-m", 32768)
        self.assert_same(self.scan_of(old + new.replace(b"\n", b"\r\n")), old + new)
        self.assert_same(self.scan_of(old.replace(b"\n", b"\r\n") + new), windows)
        self.assertEqual(self.scan_of(b"1\r\n2\n3\n"), b"1\r\n2\r\n3\r\n")
        self.assertEqual(self.scan_of(b"1,a\r\r\n2,b\r\r\n"), b"1,a\r\n2,b\r\n")

    def test_line_breaks_that_are_data_stay(self):
        data = b"1|a|b\r\n" + b"2|one\ntwo|three\nfour\r\n" * 20_000
        self.assert_same(self.scan_of(data, form=TEXT), data)
        self.assertEqual(self.scan_of(b"1\n2\r\n", form=table_format(newline="\n")), b"1\n2\r\n")
        self.fails("/a, line 2: .*NEWLINE 'CRLF'", self.scan_of, b"1\r\n2\n3\r\n")
        self.fails("/a, line 3: .*NEWLINE 'CRLF'", self.scan_of, b"1,a\r\n2,b\n3,c,d\r\n")
        self.fails("/a, .*raw=true", self.scan_of, b"\0\n\1\r\n", form=TEXT)

    def test_rows_of_separators_are_empty(self):
        self.assertEqual(self.scan_of(b";;\n1;a;\n;;\n \n2;b;\n", options="?empty_rows=skip"), b"1;a;\n2;b;\n")
        self.assertEqual(self.scan_of(b"1\n \n\n-\n", options="?empty_rows=skip"), b"1\n \n-\n")

    def test_half_of_a_letter_is_no_escape(self):
        rows, form = '1,"表"\n2,"示"\n', table_format(escape="\\")
        self.fails("/a, line 1: .*encoding=", self.scan_of, rows.encode("cp932"), form=form)
        self.assertEqual(self.scan_of(rows.encode("cp932"), options="?encoding=CP932", form=form), rows.encode())
        self.fails("/a, line 2: .*encoding=", self.by_name, "b", "a\tb\n表\t1\n".encode("cp932"), form=TEXT_HEADER)
        for data in '1,"é\\"\n"\n'.encode(), '1,"é\\""\n'.encode("latin-1"):
            self.assertEqual(self.scan_of(data, form=form), data)

    def test_a_trailer(self):
        rows = sample_rows(30_000) + b'1,"two\nlines"\n'
        for trailer in b"END\nTOTAL,3", b'END\r\n"TOTAL\n",3\n\n\n', b'5" disks\n3" disks\n', b'END\nof 5" disks\n':
            self.assert_same(self.scan_of(rows + trailer, b"END\n", options="?skip_last=2"), rows)
        self.fails("^400 .*10000", self.scan_of, b"1\n", options="?skip_last=10001")

    def test_many_small_files_keep_their_order_and_names(self):
        for n in range(300):
            self.save(f"{n:03}", b"h\n%d" % n if n % 7 else b"")
        blocks = self.start().blocks("*", CSV_HEADER)
        self.assertEqual([(b.name, b.line, b.rows.strip()) for b in blocks],
                         [(f"{n:03}", 2, b"%d" % n) for n in range(300) if n % 7])

    @unittest.skipIf(SANITIZED or not shutil.which("cc"), "it preloads a library that it compiles")
    def test_a_file_that_cannot_be_mapped(self):
        library, rows = self.scratch / "no_mmap.so", self.save("a", sample_rows(50_000)).read_bytes()
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", str(library)], check=True, input=b"""
            #include <errno.h>
            #include <sys/syscall.h>
            #include <unistd.h>
            long mmap(long at, long size, int access, int flags, int fd, long offset) {
                return fd < 0 ? syscall(SYS_mmap, at, size, access, flags, fd, offset) : (errno = ENODEV, -1);
            }
            __typeof__(mmap) mmap64 __attribute__((alias("mmap")));""")
        self.assert_same(self.start(env={"LD_PRELOAD": str(library)}).read("a"), rows)

    def test_a_row_that_memory_cannot_hold_fails_alone(self):
        self.save("long.gz", gzip.compress(b"x" * MIB, 1) * 100)
        self.save("short", b"1\n")
        server = self.start("--memory", "48MB")
        self.fails("long.gz.*--memory", server.read, "long.gz")
        self.assertEqual(server.read("short"), b"1\n")


class Headers(Files):
    def test_those_that_differ_name_both_files(self):
        for other in b"x,z\n3,4\n", b"3,4\n", b"x,y,z\n3,4,5\n", b"x;y\n3;4\n":
            self.fails("/a and .*/b .*match_headers=false", self.scan_of, b"x,y\n1,2\n", other, form=CSV_HEADER)
        self.assertEqual(self.scan_of(b"x,y\n1,2\n", b'"X", y \r\n3,4\r\n', form=CSV_HEADER), b"1,2\n3,4\n")
        self.assertEqual(self.scan_of(b"x,y\n1,2\n", b"x,z\n3,4\n", options="?match_headers=false", form=CSV_HEADER),
                         b"1,2\n3,4\n")

    def test_the_first_of_the_whole_listing_is_the_model(self):
        self.save("day=0/a.gz", gzip.compress(b""))
        self.save("day=1/a", b"x,y\n1,2\n")
        self.save("day=2/a", b"y,x\n2,1\n")
        server = self.start()
        self.fails("day=1/a and .*day=2/a", server.read, "*?where=day=2", CSV_HEADER)
        with self.fails("day=1/a and .*day=2/a"):
            for shard in range(1, 8):
                server.read(f"*?shard={shard}/7", CSV_HEADER)


class Shards(Scenario):
    @unittest.skipIf(SANITIZED, "it is large")
    def test_a_large_file_is_dealt_in_stripes_of_whole_rows(self):
        size, rows = 100_003, 2700
        with open(self.folder / "a.csv", "wb") as sparse:
            sparse.write(b"h\n")
            for n in range(rows):
                sparse.write(b'%04d,"' % n)
                sparse.seek(size - 10, os.SEEK_CUR)
                sparse.write(b'\nx"\n')
        server, seen = self.start(), []
        for shard in 1, 2, 3:
            with server.ask(f"a.csv?shard={shard}/3", CSV_HEADER) as connection:
                places = [(b.offset, b.line, len(b.rows), int(b.rows[:4])) for b in connection.blocks()]
            for offset, line, length, first in places:
                self.assertEqual((offset, line, length % size), (2 + first * size, 2 + 2 * first, 0))
                seen += range(first, first + length // size)
            self.assertGreater(sum(place[2] for place in places), 60 * MIB)
        self.assertEqual(sorted(seen), list(range(rows)))


class ByName(Files):
    def test_the_header_is_found_however_the_file_was_saved(self):
        for data in (b'Sales of 5" disks\r\nid;7\r\n\r\n;;\r\n Text ;x;ID\r\n"a;";;1\r\n;;\r\n \r\n',
                     b'"id"\t"two\nlines"\t"text"\n1\t\t"a;"', b'text|id\r"a;"|1\r\r', b'id, text\n1, "a;"\n',
                     b'sep=^\nid^text^\n1^"a;"^\n'):
            self.assertEqual(self.by_name("id,text", data, form=table_format(header=True, newline="\n")), b'1,"a;"\n')
        self.assertEqual(self.by_name("id", b"", b"\n\n", b"id"), b"")
        self.assertEqual(self.by_name("c,b", b'a, b, c\n1,  x,"y"\n', b"a, b, c\n1, x,y\n"), b'"y", x\ny, x\n')

    def test_values_are_protected_from_the_tables_delimiter(self):
        self.assertEqual(self.by_name("a,b,c,d", b'a;b;c;d\n1,5;"x""",y;;""\n'), b'"1,5","x"",y",,""\n')
        self.assert_same(self.by_name("c,a", b"a;b;c\r\n" + b'1,5;,;"x""",y\r\n2;;"z,"\r\n' * 5000),
                         b'"x"",y","1,5"\r\n"z,",2\r\n' * 5000)
        self.assertEqual(self.by_name("b,a&delimiter=|", b"a,b\nx|y\\,z,C:\\\n", form=TEXT_HEADER),
                         b"C:\\\\|x\\|y\\,z\n")
        self.assertEqual(self.by_name("b,a", b"a,b\r\n1,2\r\nx\ny,3\r\n"), b'2,1\r\n3,"x\ny"\r\n')
        self.fails("/a, line 2: .*ESCAPE 'off'", self.by_name, "a,b", b"a,b\n1\t2,3\n",
                   form=table_format(csv=False, header=True, escape="o"))

    def test_two_readings_are_named(self):
        self.fails("/a, line 1: .*',' and .*';'", self.by_name, "id", b"id,x;id\n1,2;3\n")
        self.fails("/a: .*line 1 or line 2", self.by_name, "id,n&missing=null", b"id,7\nid,x,y\n1,2,3\n")

    def test_names_that_a_file_lacks(self):
        data = b"Report\nID,quantity\n1,2\n"
        self.fails("/a .*note.*missing=null", self.by_name, "id,note", data)
        self.assertEqual(self.by_name("note,id,n&rename=quantity:n&missing=null&null=NA", data), b"NA,1,2\n")
        self.assertEqual(self.by_name("id,note&missing=null", data, form=TEXT_HEADER), b"1\t\\N\n")
        self.fails("/a has no header with any name", self.by_name, "x&missing=null", data)
        self.fails("/a has no column id", self.by_name, "id", b"title\n" * 1000 + data)

    def test_where_each_row_came_from(self):
        self.save("day=1/a,b.csv", b'\nn,text\n0,"x\ny"\n' + b"".join(b"%d,z\n" % n for n in range(5, 50_000)))
        self.save("day=2/a.csv", b"other\n1\n")
        rows = self.start().read("*?columns=_line,n,day,_file&where=day=1", CSV_HEADER)
        self.assert_same(rows, b"".join(b'%d,%d,1,"day=1/a,b.csv"\n' % pair
                                        for pair in [(3, 0)] + [(n, n) for n in range(5, 50_000)]))

    def test_a_row_of_the_wrong_width_goes_whole_and_too_wide_at_its_line(self):
        self.save("a", b'a;b;c\n1;"x\ny";2\n3;4\n\n5;z;6\n')
        blocks = self.start().blocks("a?columns=c,a", CSV_HEADER)
        self.assertEqual([(block.line, block.rows) for block in blocks],
                         [(2, b"2,1\n"), (4, b"3;4,gpfdist: 2 fields where the header has 3,,\n"
                                             b",gpfdist: an empty row; empty_rows=skip drops those,,\n6,5\n")])

    def test_empty_rows_go_only_at_the_end_and_only_if_they_are_no_data(self):
        self.assertEqual(self.by_name("b", b"a,b\n,\n1,2\n" + b",\n" * 200_000), b"\n2\n")
        self.assertEqual(self.by_name("b&empty_rows=skip", b"a,b\n,\n1,2\n\n3,\n"), b"2\n\n")
        self.assertEqual(self.by_name("a&skip_last=1", b"a,b\n1,2\n\nTotal,2\n,\n"), b"1\n")
        self.assertEqual(self.by_name("a", b"\na\n1\n\n\n"), b"1\n\n\n")
        self.assertEqual(self.by_name("a,b&empty_rows=keep", b"a,b\n1,2\n,\n\n"), b"1,2\n,\n")
        self.assertEqual(self.by_name("a,b", b'"a","b"\n,\n,\n'), b",\n,\n")

    def test_options_that_cannot_work(self):
        for options in "null=x", "columns=a&match_headers=false", "columns=a,b&delimiter=off":
            self.fails("^400 ", self.scan_of, b"a,b\n", options="?" + options, form=CSV_HEADER)


class Describe(Scenario):
    def described(self, path):
        return " ".join(subprocess.check_output([BINARY, "-d", str(self.folder), "--describe", path]).decode().split())

    def test_names_and_types_come_from_a_sample_of_each_file(self):
        self.save("d/k=1/a.csv", b"Report;;;\r\n\r\nid;zip;day;price\r\n1;01234;2026-01-02;1\r\n2;;;\r\n")
        self.save("d/k=2/a.csv.gz", gzip.compress(b',ID,price,note\n0,3,2.5,"a,b"\n'))
        self.assertRegex(self.described("d"), r"id bigint, zip text, day date, price numeric, note text, k bigint \)"
                                              r".*columns=id,zip,day,price,note,k&missing=null'.*HEADER")

    def test_a_file_with_no_header_goes_by_position(self):
        self.save("a.txt", b"1|x\n2|y\n")
        self.assertRegex(self.described("a.txt"), r"column1 bigint, column2 text \).*a\.txt'\).*DELIMITER '\|'")
        self.assertNotIn("HEADER", self.described("a.txt"))
