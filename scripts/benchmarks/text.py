"""Loads of text beside stock gpfdist, which sends a file as it is where it lacks the option."""
import csv
import dataclasses
import gzip
import itertools
import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase

from benchmarks import orders
from benchmarks.frame import SEGMENTS, Bench, need
from harness import CSV, CSV_HEADER, TEXT, make_certificates

HALF = "note,id,customer,quantity,price,ordered,changed,carrier"


def plain(bench: Bench) -> Path:
    return orders.saved(bench, "orders.csv").parent


def quoted(bench: Bench) -> Path:
    return orders.saved(bench, "quoted.csv", lambda row: orders.as_csv(row, csv.QUOTE_ALL)).parent


def piped(bench: Bench) -> Path:
    return orders.saved(bench, "orders.txt", lambda row: "|".join(map(str, row)) + "\n").parent


def ten_times(bench: Bench) -> Path:
    return orders.saved(bench, "ten-times.csv", rows=10 * orders.ROWS).parent


def headed(bench: Bench) -> Path:
    return orders.headed(bench).parent


def from_a_spreadsheet(bench: Bench) -> Path:
    return orders.saved(bench, "semicolons.csv", lambda row: ";".join(map(str, row)) + "\r\n",
                        "Orders\r\n\r\n" + ";".join(orders.TYPES) + "\r\n").parent


def crlf_after_lf(bench: Bench) -> Path:
    return orders.saved(bench, "mixed.csv", lambda row: orders.as_csv(row)[:-1] + "\r\n", "0" + "," * 15 + "\n").parent


def small_files(bench: Bench) -> Path:
    def make(folder: Path) -> None:
        count = bench.scaled(50_000)
        lines = orders.lines(15 * count)
        for number in range(count):
            (folder / f"{number:05}.csv").write_bytes(b"".join(itertools.islice(lines, 15)))
    return bench.data("small", make)


def gzipped(bench: Bench) -> Path:
    def make(folder: Path) -> None:
        count = bench.scaled(orders.ROWS // 8)
        lines = orders.lines(8 * count)
        for number in range(8):
            (folder / f"{number}.csv.gz").write_bytes(gzip.compress(b"".join(itertools.islice(lines, count)), 6))
    return bench.data("gzip", make)


def bzipped(bench: Bench) -> Path:
    def make(folder: Path) -> None:
        need("bzip2")
        (folder / "a.csv").write_bytes(b"".join(orders.lines(bench.scaled(orders.ROWS // 8))))
        subprocess.run(["bzip2", folder / "a.csv"], check=True)
    return bench.data("bzip2", make)


def one_gzip(bench: Bench) -> Path:
    def make(folder: Path) -> None:
        (folder / "a.csv.gz").write_bytes(gzip.compress(b"".join(orders.lines(bench.scaled(orders.ROWS // 2))), 6))
    return bench.data("one-gzip", make)


def one_row(bench: Bench) -> Path:
    return orders.saved(bench, "one-row.csv", rows=1).parent


def evict(folder: Path) -> None:
    for path in folder.iterdir():
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@dataclasses.dataclass
class Load:
    data: Callable[[Bench], Path] = plain
    options: str = ""
    form: str = CSV
    segments: int = SEGMENTS
    is_cold: bool = False
    is_encrypted: bool = False
    changes_size: bool = False

    def __call__(self, bench: Bench) -> None:
        folder = self.data(bench)
        keys = make_certificates(bench.empty_folder()) if self.is_encrypted else None
        flags = ["--ssl", keys] if keys else []
        ours, stock = bench.serve(folder, flags), bench.serve_stock(folder, flags)
        bench.compare(ours, lambda: bench.read(ours, "*" + self.options, self.form, self.segments, keys),
                      {"stock": lambda: bench.read(stock, "*", self.form, self.segments, keys)} if stock else {},
                      lambda: self.is_cold and evict(folder),
                      None if self.changes_size else sum(path.stat().st_size for path in folder.iterdir()))


def json_lines(bench: Bench) -> None:
    def spell(row: list[object]) -> str:
        return json.dumps(dict(zip(orders.TYPES, row)), default=str, separators=",:").replace('"%d"', "%d") + "\n"
    file = orders.saved(bench, "orders.jsonl", spell, rows=orders.ROWS // 4)
    bench.beside_duckdb(file.parent, f"{file.name}?columns={','.join(orders.TYPES)}", f"FROM '{file.name}'")


def encoded(encoding: str, letters: str, others: str) -> Load:
    """The usual rows, with some letters replaced."""
    def make(bench: Bench, folder: Path) -> None:
        table = str.maketrans(letters, others)
        with open(folder / "a.csv", "w", encoding=encoding, newline="") as file:
            file.writelines(line.decode().translate(table) for line in orders.lines(bench.scaled(orders.ROWS)))
    return Load(lambda bench: bench.data(encoding, lambda folder: make(bench, folder)), f"?encoding={encoding}",
                changes_size=True)


def run_of_letters(first: str) -> str:
    return "".join(chr(ord(first) + n) for n in range(len(ascii_lowercase)))


WORKLOADS = {
    "csv": Load(),
    "quoted": Load(quoted),
    "text": Load(piped, form=TEXT),
    "tls": Load(is_encrypted=True),
    **{f"segments-{count}": Load(segments=count) for count in (1, 64, 256)},
    "ten-times": Load(ten_times),
    "cold": Load(is_cold=True),
    "small": Load(small_files),
    "small-cold": Load(small_files, is_cold=True),
    "gzip": Load(gzipped, changes_size=True),
    "gzip-one-file": Load(one_gzip, changes_size=True),
    "one-row": Load(one_row),
    "bzip2": Load(bzipped, changes_size=True),
    "encoding": Load(options="?encoding=CP1252"),
    "encoding-accents": encoded("CP1252", "o", "ö"),
    "encoding-cyrillic": encoded("CP1251", ascii_lowercase, run_of_letters("а")),
    "encoding-chinese": encoded("GBK", ascii_lowercase, run_of_letters("一")),
    "encoding-utf16": encoded("UTF-16", "o", "ö"),
    "line-ends": Load(crlf_after_lf, changes_size=True),
    "empty-rows": Load(options="?empty_rows=skip"),
    "skip-last": Load(options="?skip_last=1", changes_size=True),
    "columns": Load(headed, f"?columns={HALF}", CSV_HEADER, changes_size=True),
    "columns-semicolons": Load(from_a_spreadsheet, f"?columns={HALF},_line", CSV_HEADER, changes_size=True),
    "jsonl": json_lines,
}
