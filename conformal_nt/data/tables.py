"""The side tables of a run."""

from conformal_nt.data.source import Source, load
from conformal_nt.settings.reading import ReadOptions


def read_contracts(source: Source, options: ReadOptions = ReadOptions()) -> dict[str, float]:
    return {str(symbol): float(size) for symbol, size in load(source).frame.select("symbol", "multiplier").rows()}
