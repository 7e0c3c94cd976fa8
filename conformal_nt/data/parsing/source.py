"""What a reader takes and gives back, and the files that a source stands for."""

import glob
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self, SupportsInt

import polars as pl

from conformal_nt.data.parsing.runlog import best_predictions, registry_of
from conformal_nt.errors import InputError
from conformal_nt.settings.reading import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

type Source = str | Path | pl.DataFrame | pd.DataFrame | pd.Series
type Value = pl.Expr | str | None

PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT = (".csv", ".tsv", ".txt", ".gz")


type UnpricedAction = tuple[int, str, dict[str, float]]
"""The day and symbol of a row with no close, and the split, dividend or return that it states."""


@dataclass(frozen=True)
class Loaded:
    """A table in canonical form, with what messages call it, each repair's count, and sentences for the report.

    `rows` lists the repaired rows, as `timestamp, symbol, repair, before, after`.
    """

    frame: pl.DataFrame
    name: str
    repairs: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    rows: list[pl.DataFrame] = field(default_factory=list)
    unpriced: list[UnpricedAction] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source) -> Self:
        """Without rows yet, to take the repairs and notes that reading `source` makes."""
        return cls(pl.DataFrame(), name_of(source))

    def count(self, repair: str, times: SupportsInt) -> None:
        if times:
            self.repairs[repair] = self.repairs.get(repair, 0) + int(times)

    def record(self, repair: str, rows: pl.DataFrame, before: Value = None, after: Value = None) -> None:
        """Count and list the repair of `rows`, in which a value was `before` and is `after`."""
        self.count(repair, len(rows))
        if len(rows) and "symbol" in rows.columns:
            listed = rows.select("timestamp", "symbol", repair=pl.lit(repair), before=before, after=after)
            self.rows.append(listed.cast({"before": pl.Float64, "after": pl.Float64}))

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else "the data frame"


def files_of(source: str | Path) -> list[Path]:
    """The file itself, the tables anywhere under a folder, or the matches of a glob, in order of name."""
    with readable(source):
        path = Path(source).expanduser()
        if path.is_file():
            return [path]
        if path.is_dir() and str(source):
            found = [
                file
                for file in path.rglob("*")
                if file.suffix.lower() in PARQUET + WORKBOOK + TEXT
                and file.stem.lower() not in ("readme", "license")
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            ]
            problem = "the folder has no CSV, Parquet or Excel file"
        else:
            found = [Path(match) for match in glob.glob(str(path), recursive=True) if str(source)]  # noqa: PTH207
            problem = "no such file or folder"
        if files := sorted(file for file in found if file.is_file()):
            return files
    raise InputError(f"{source}: {problem}")


@contextmanager
def readable(source: str | Path, *errors: type[BaseException]) -> Iterator[None]:
    """Turn the system's refusal of a file, or a library's `errors`, into a message."""
    caught: tuple[type[BaseException], ...] = (OSError, *errors)
    try:
        yield
    except caught as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"{source}: cannot be read: {reason}") from None


def fingerprint(source: Source, options: ReadOptions | None = None) -> str:
    """The SHA-256 of a source's content. With `options`, only the chosen predictions of a run log are hashed."""
    digest = hashlib.sha256()
    if isinstance(source, pl.DataFrame):
        digest.update(str(source.schema).encode())
        if source.width:
            digest.update(source.cast({pl.Categorical: pl.String}).hash_rows().to_numpy().tobytes())
    elif isinstance(source, str | Path):
        if registry := registry_of(source):
            sets = registry.parent.glob("predictions/*/predictions.parquet")
            files = [registry, *([best_predictions(registry, options)[0]] if options else sorted(sets))]
        else:
            files = files_of(source)
        for file in files:
            with readable(file), file.open("rb") as stream:
                content = hashlib.file_digest(stream, "sha256")
            if file == Path(source).expanduser() and not registry:
                return content.hexdigest()
            # A file's name can be its symbol, and so can the folder of a partition.
            partition = file.parent.name if "=" in file.parent.name else ""
            digest.update(ascii((partition, file.name)).encode() + content.digest())
    else:
        import pandas as pd

        frame = pd.DataFrame(source)
        digest.update(str(list(frame.columns)).encode() + pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    return digest.hexdigest()
