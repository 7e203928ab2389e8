"""Lines, JSON and sheets from files, plain or gzipped. Errors name the file and the line."""

import collections
import contextlib
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from keras_bert.errors import InputError, at
from keras_bert.io import files
from keras_bert.io.workbooks import WORKBOOK_EXTENSIONS, FailedFormula, Sheet, parse_sheet

# These limits are far above real use, and bound time and memory.
MAX_TEXT_BYTES = 10_000_000  # Of one text, and of one line of any text file.
MAX_JSON_DEPTH = 100  # SQuAD, the deepest format that is read, has 9 levels.

_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz", ".gz")


def is_gzipped(path: files.Path) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def extension(path: object) -> str:
    """Returns the extension that gives a file's format: `.csv` for `A.CSV` and for `a.csv.gz`."""
    return os.path.splitext(str(path).lower().removesuffix(".gz"))[1]


def is_workbook(path: object) -> bool:
    return extension(path) in WORKBOOK_EXTENSIONS


@contextlib.contextmanager
def unpacking(path: files.Path) -> Iterator[IO[bytes]]:
    """Opens a file's bytes, through gzip if its name ends in `.gz`."""
    if extension(path) in _OTHER_WORKBOOKS:
        raise InputError(f"{path} is a kind of workbook that isn't read. Save it as .xlsx or CSV.")
    if extension(path) in _ARCHIVES:
        raise InputError(f"{path} is an archive. Unpack it and name the file inside.")
    with files.reading(path) as file:
        try:
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_gzipped(path) else file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(
                f"{path} is damaged, or is not compressed with gzip ({error}). Fetch it again, or "
                "take .gz off its name if it is already unpacked."
            ) from None


@contextlib.contextmanager
def _open(path: files.Path, encoding: str, newline: str | None) -> Iterator[io.TextIOWrapper]:
    with unpacking(path) as file:
        try:
            # Bytes that don't decode become lone surrogates, so that the error can name their line.
            text = io.TextIOWrapper(file, encoding, "surrogateescape", newline)
        except LookupError:
            raise InputError(f"--encoding={encoding} is unknown. Try utf-8 or cp1252.") from None
        with text:
            yield text


def read_sheet(path: files.Path, name: str | None = None) -> Sheet:
    """Returns the rows of a workbook's sheet. `name` is needed only if there are several."""
    with unpacking(path) as file:
        return parse_sheet(file.read(), path, name)


def _sheet_lines(path: files.Path) -> Iterator[tuple[int, str]]:
    for number, (cell, *others) in read_sheet(path):
        if others:
            raise InputError(f"{path} has several columns, where a list belongs. Keep only one.")
        if isinstance(cell, FailedFormula):
            raise cell.error(at(path, number))
        yield number, cell + "\n"


def _wrong_encoding(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not {encoding} text. Save the file as UTF-8, or name its encoding "
        "with --encoding (Windows programs write cp1252 or utf-16) if the command's other files "
        "have it too."
    )


def _start_of_file(text: str, path: files.Path, encoding: str) -> str:
    """Drops a byte-order mark. UTF-16 without one passes for UTF-8, with NULs between letters."""
    if "\0" in text[:2]:
        raise _wrong_encoding(at(path, 1), encoding)
    return text.removeprefix("\ufeff")


def read_lines(path: files.Path, *, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yields each line's number, from 1, and its text with its line break.

    A line ends at LF, CRLF or CR. A workbook's lines are the cells of its one column.
    """
    if is_workbook(path):
        yield from _sheet_lines(path)
        return
    with _open(path, encoding, "") as file:
        number = 1
        try:
            while line := file.readline(MAX_TEXT_BYTES + 1):
                if len(line.encode()) > MAX_TEXT_BYTES:
                    raise InputError(
                        f"{at(path, number)}: the line is over the limit of {MAX_TEXT_BYTES:,} "
                        "bytes. Split it."
                    )
                yield number, _start_of_file(line, path, encoding) if number == 1 else line
                number += 1
        except UnicodeError:
            raise _wrong_encoding(at(path, number), encoding) from None


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return False
        level = [x for item in nested for x in (item.values() if isinstance(item, dict) else item)]
    return True


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise KeyError(collections.Counter(key for key, _ in pairs).most_common(1)[0][0])
    return value


def parse_json(text: str, path: files.Path, line: int = 1, *, unique_keys: bool = False) -> Any:
    """Parses JSON that starts at `line` of `path`."""
    try:
        value = json.loads(text, object_pairs_hook=_unique_keys if unique_keys else None)
        if not _is_too_deep(value):
            return value
    except json.JSONDecodeError as error:
        place = at(path, line + error.lineno - 1)
        raise InputError(f"{place}: not valid JSON ({error.msg}). Mend that line.") from None
    except KeyError as key:
        raise InputError(f"{at(path, line)}: an object has {key} twice. Rename one.") from None
    except ValueError:  # Python's own limit on the digits of an integer.
        raise InputError(f"{at(path, line)}: a number is too long. Put it in quotes.") from None
    except RecursionError:
        pass
    raise InputError(f"{at(path, line)}: JSON is nested over the limit of {MAX_JSON_DEPTH} levels.")


def _chunks(path: files.Path, encoding: str, size: int) -> Iterator[str]:
    """Yields a file's text, `size` characters at a time."""
    line = 1
    with _open(path, encoding, None) as file:
        try:
            for index, chunk in enumerate(iter(lambda: file.read(size), "")):
                chunk.encode()
                yield chunk if index else _start_of_file(chunk, path, encoding)
                line += chunk.count("\n")
        except UnicodeEncodeError as error:
            line += error.object.count("\n", 0, error.start)
            raise _wrong_encoding(at(path, line), encoding) from None
        except UnicodeError:
            raise _wrong_encoding(at(path), encoding) from None


def read_text(path: files.Path, *, encoding: str = "utf-8", size: int = -1) -> str:
    """Returns a whole file, or its first `size` characters."""
    return next(_chunks(path, encoding, size), "")


def read_json_text(path: files.Path, encoding: str) -> str:
    """Returns a whole file of users' JSON, but stops unpacking it at a text over the limit."""
    chunks: list[str] = []
    length = 0  # The length since the last quote that isn't escaped.
    for chunk in _chunks(path, encoding, 1 << 20):
        before = chunks[-1][-1:] if chunks else ""  # It may be the backslash of an escape.
        masked = (before + chunk).replace('\\"', "__")[len(before) :]
        if (length := length + len(masked.partition('"')[0])) > MAX_TEXT_BYTES:
            line = 1 + sum(earlier.count("\n") for earlier in chunks)
            raise InputError(
                f"{at(path, line)}: a text is over the limit of {MAX_TEXT_BYTES:,} bytes. Split it."
            )
        chunks.append(chunk)
        length = len(masked.rpartition('"')[2]) if '"' in masked else length
    return "".join(chunks)


def read_json(path: files.Path, *, encoding: str = "utf-8") -> Any:
    return parse_json(read_text(path, encoding=encoding), path)


def write_json(path: files.Path, value: Any) -> None:
    files.write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
