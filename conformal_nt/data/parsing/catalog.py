"""Daily bars in a NautilusTrader ParquetDataCatalog."""

import tempfile
from datetime import date
from pathlib import Path

import polars as pl

from conformal_nt.data.parsing.source import Loaded, readable
from conformal_nt.errors import InputError

_PRICES = ("open", "high", "low", "close")
_MAX_DECIMALS = 9
_UNKNOWN_VOLUME = 10**12  # the engine fills nothing against a volume of zero
_CLOSE_NS = 21 * 3600 * 10**9  # 21:00 UTC, inside the session's date


def is_catalog(source: str | Path) -> bool:
    data = Path(source).expanduser() / "data"
    return any(any((data / kind).glob("*-*-*-*-*TERNAL/*.parquet")) for kind in ("bars", "bar"))


def read_catalog(root: Path, log: Loaded) -> pl.DataFrame:
    """The catalog's bars: for each instrument the daily ones if there are any, and last prices before quotes."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    files: dict[str, dict[str, list[Path]]] = {}
    for file in sorted(root.glob("data/bar*/*/*.parquet")):
        with readable(file, pa.ArrowInvalid):
            schema = pq.read_schema(file)
        bar_type = (schema.metadata or {}).get(b"bar_type", b"").decode()
        if not bar_type or "close" not in schema.names or not pa.types.is_decimal(schema.field("close").type):
            raise InputError(
                f"{file}: not a file of bars in NautilusTrader 2's format. An older catalog can be converted with "
                "ParquetDataCatalog.migrate_from_legacy_parquet_path."
            )
        files.setdefault(bar_type.rsplit("-", 4)[0], {}).setdefault(bar_type, []).append(file)

    symbols = {instrument: instrument.rpartition(".")[0] for instrument in files}
    if len(set(symbols.values())) < len(symbols):
        log.note("A symbol trades on several venues, so symbols keep their venue.")
        symbols = {instrument: instrument for instrument in files}
    frames = []
    for instrument, kinds in files.items():
        kind = min(kinds, key=lambda kind: [part not in kind for part in ("-1-DAY-", "-LAST-", "-MID-")])
        log.count("other_bar_types_skipped", len(kinds) - 1)
        with readable(root, pl.exceptions.PolarsError):
            bars = pl.read_parquet(kinds[kind], glob=False)
        stamps, delay = bars["ts_event"], (bars["ts_init"] - bars["ts_event"]).dt.total_hours()
        # A bar that is known at its own midnight has ended then. Only Monday to Friday shows mere dates instead.
        if ((stamps == stamps.dt.truncate("1d")) & (delay < 12)).all() and (stamps.dt.weekday() == 6).any():
            log.note("Bars are stamped at the midnight that ends them, so each is the day before's.")
            stamps = stamps.dt.offset_by("-1d")
        frames.append(bars.select(*_PRICES, "volume", timestamp=stamps, symbol=pl.lit(symbols[instrument])))
    return pl.concat(frames).with_columns(pl.when(pl.col("volume") != _UNKNOWN_VOLUME).then("volume"))


def write_catalog(bars: Loaded, root: Path) -> None:
    """Write adjusted bars and their Equity instruments on the venue SIM, into a new or empty folder."""
    from nautilus_trader.model import Bar, BarType, Currency, Equity, InstrumentId, Price, Quantity, Symbol, Venue
    from nautilus_trader.persistence import ParquetDataCatalog

    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"{root}: a catalog is written to a new or empty folder, and this one is in use")
    frame = _adjusted(bars)
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root.parent, prefix=".") as scratch:
        (folder := Path(scratch).resolve() / "catalog").mkdir()
        catalog = ParquetDataCatalog(str(folder))
        owners: dict[str, str] = {}
        for (symbol,), rows in frame.partition_by("symbol", as_dict=True, include_key=False).items():
            digits = _decimals(rows)
            try:
                instrument = InstrumentId(Symbol(symbol), Venue("SIM"))
                kind = BarType.from_str(f"{instrument}-1-DAY-LAST-EXTERNAL")
                data = [
                    Bar(kind, Price(o, digits), Price(h, digits), Price(lo, digits), Price(c, digits), size, at, at)
                    for o, h, lo, c, volume, at in rows.iter_rows()
                    for size in [Quantity(volume, 0)]
                ]
                written = catalog.write_bars(data, skip_disjoint_check=True)
            except ValueError as error:
                raise InputError(f"{bars.name}: NautilusTrader cannot hold the bars of {symbol}: {error}") from None
            # The catalog drops characters such as / from a folder's name.
            if (owner := owners.setdefault(Path(written).parent.name, symbol)) != symbol:
                raise InputError(f"{bars.name}: {owner} and {symbol} would share a folder in a catalog; rename one")
            equity = Equity(
                instrument_id=instrument,
                raw_symbol=Symbol(symbol),
                currency=Currency.from_str("USD"),
                price_precision=digits,
                price_increment=Price(10**-digits, digits),
                ts_event=0,
                ts_init=0,
            )
            catalog.write_instruments([equity])
        folder.replace(root)


def _adjusted(bars: Loaded) -> pl.DataFrame:
    """Complete OHLCV on the adjusted close's scale. An unknown price is the close."""
    frame = bars.frame
    if "backadj_close" in frame.columns:
        raise InputError(f"{bars.name}: a catalog has no place for backadj_close. Convert futures to .parquet or .csv.")
    if (first := frame["timestamp"][0]) < date(1970, 1, 1):
        raise InputError(f"{bars.name}: a catalog starts in 1970, and {frame['symbol'][0]} has a bar on {first}")
    close = pl.col("close")
    unknown = {"open": close, "high": close, "low": close, "adj_close": close, "volume": pl.lit(None, pl.Float64)}
    frame = frame.with_columns(
        (pl.col(name).fill_null(value) if name in frame.columns else value).alias(name)
        for name, value in unknown.items()
    )
    scale = (pl.col("adj_close") / close.replace(0, None)).fill_null(1)
    return frame.select(
        "symbol",
        open=pl.col("open") * scale,
        high=pl.max_horizontal(_PRICES) * scale,
        low=pl.min_horizontal(_PRICES) * scale,
        close=close * scale,
        volume=(pl.col("volume") / scale).ceil().fill_null(_UNKNOWN_VOLUME),
        at=pl.col("timestamp").dt.epoch("ns") + _CLOSE_NS,
    )


def _decimals(rows: pl.DataFrame) -> int:
    """The fewest decimals, from cents up, that hold every price."""
    prices = pl.concat([rows[name] for name in _PRICES])
    exact = (digits for digits in range(2, _MAX_DECIMALS) if ((prices.round(digits) - prices).abs() < 1e-10).all())
    return next(exact, _MAX_DECIMALS)
