"""Checks that predictions belong to the bars, the horizon and the labels' scale."""

import numpy as np
import polars as pl

from conformal_nt.arrays import Floats
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.settings.run import Settings

SAMPLE = 2000
PLAINLY_OFF = 0.5
SCALE_LIMIT, LIKE_A_RETURN = 2.5, 0.1
LONGEST_HORIZON = 260
OVERLAP_SYMBOLS = 20


def matched(predictions: Loaded, panel: Panel, drop: bool) -> Loaded:
    """The predictions whose symbol and date the bars have; any others are an error unless `drop`."""
    frame = predictions.frame
    symbols = sorted(set(frame["symbol"].unique()) - set(panel.symbols))
    days = sorted(set(frame["timestamp"].unique().to_physical()) - set(panel.days))
    if not symbols and not days:
        return predictions
    kept = frame.filter(~pl.col("symbol").is_in(symbols), ~pl.col("timestamp").to_physical().is_in(days))
    if drop and kept.height:
        repairs = predictions.repairs | {"unmatched_rows_dropped": frame.height - kept.height}
        return Loaded(kept, predictions.name, repairs, predictions.notes)
    kind, strays = ("symbol", symbols) if symbols else ("date", [str(date_of(day)) for day in days])
    raise InputError(
        f"{predictions.name}: {len(strays)} {kind}(s) match no bar in {panel.name}: {', '.join(strays[:5])}"
        + (", ..." if len(strays) > 5 else "")
        + (". Pass --drop-unmatched to leave them out" if kept.height else ". No prediction matches a bar")
    )


def check_predictions(predictions: Loaded, panel: Panel | None, settings: Settings) -> None:
    frame = predictions.frame
    sample = frame[np.random.default_rng(0).permutation(frame.height)[:SAMPLE]]
    actual = sample["actual"].to_numpy() if "actual" in frame.columns else None
    labels = actual
    if panel:
        ahead = _ReturnsAhead(panel, sample)
        labels = ahead(settings.horizon)
        if actual is not None:
            _check_actual(predictions.name, sample, actual, ahead, settings.horizon)
    if settings.prediction_kind == "return" and labels is not None:
        forecast, outcome = _size(sample["prediction"].to_numpy()), _size(labels)
        # Small values are more likely a bold forecast than a score, so they get twice the room.
        if outcome and forecast > SCALE_LIMIT * outcome * (2 if forecast < LIKE_A_RETURN else 1):
            raise InputError(
                f"{predictions.name}: predictions are typically {forecast:.3g} in size and returns over "
                f"{settings.horizon} sessions {outcome:.3g}, so intervals would only measure the predictions. "
                "Give returns as fractions, or pass --prediction-kind score for ranks, z-scores or per cents"
            )


def check_overlap(predictions: Loaded, horizon: int) -> None:
    """Without bars: labels that span more sessions than `horizon` would be used before they were known.

    Daily changes of overlapping labels echo, with a correlation of -0.5, exactly one label's length later.
    """
    frame = predictions.frame
    some = frame["symbol"].unique(maintain_order=True).head(OVERLAP_SYMBOLS).implode()
    labels = (
        frame.filter(pl.col("symbol").is_in(some)).sort("symbol", maintain_order=True)["actual"].drop_nulls().to_numpy()
    )

    def correlation(series: Floats, lag: int) -> float:
        centred = series - series.mean()
        return float(centred[lag:] @ centred[:-lag] / (centred @ centred or np.inf))

    if len(labels) < SAMPLE or correlation(labels, horizon) < 0.1:
        return
    changes = np.diff(labels)
    echoes = [lag for lag in range(1, LONGEST_HORIZON + 1) if correlation(changes, lag) < -0.3]
    if len(echoes) == 1 and echoes[0] > horizon:
        raise InputError(
            f"{predictions.name}: `actual` overlaps as returns over {echoes[0]} sessions do, and a horizon of "
            f"{horizon} would use each before it was known: pass --horizon {echoes[0]}"
        )


class _ReturnsAhead:
    """A sample's returns over any horizon, from end points alone: near enough to catch a plain mistake."""

    def __init__(self, panel: Panel, sample: pl.DataFrame) -> None:
        self.panel, self.sessions = panel, len(panel.days)
        lengths = [rows.stop - rows.start for rows in panel.rows.values()]
        self.keys = np.repeat(np.arange(self.sessions), lengths) * len(panel.symbols) + panel.codes
        session = np.searchsorted(panel.days, sample["timestamp"].to_physical().to_numpy())
        self.start = (
            session * len(panel.symbols) + sample["symbol"].cast(pl.Enum(panel.symbols)).to_physical().to_numpy()
        )

    def __call__(self, horizon: int) -> Floats:
        panel = self.panel
        base = np.abs(self._at(panel.close if panel.futures else panel.earning, 0))
        change = self._at(panel.earning, horizon) - self._at(panel.earning, 0)
        returns: Floats = change / np.where(base, base, np.nan)
        return returns

    def _at(self, prices: Floats, sessions: int) -> Floats:
        keys = self.start + sessions * len(self.panel.symbols)
        rows = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        found: Floats = np.where(self.keys[rows] == keys, prices[rows], np.nan)
        return found


def _check_actual(name: str, sample: pl.DataFrame, actual: Floats, ahead: _ReturnsAhead, horizon: int) -> None:
    def misfit(labels: Floats) -> float:
        size = _size(labels + 0 * actual)
        return _size(actual - labels) / size if size else np.nan

    labels = ahead(horizon)
    off = misfit(labels)
    if not off > 0.05:
        return
    causes = {f"it matches a horizon of {h}: pass --horizon {h}": ahead(h) for h in range(1, LONGEST_HORIZON + 1)}
    causes["it is in per cent: divide it by 100"] = 100 * labels
    misfits = {cause: np.nan_to_num(misfit(returns), nan=np.inf) for cause, returns in causes.items()}
    cause = min(misfits, key=misfits.__getitem__)
    explained = misfits[cause] < min(off / 3, PLAINLY_OFF)
    if explained or off > PLAINLY_OFF:
        row = int(np.nanargmax(np.abs(actual - labels)))
        raise InputError(
            f"{name}: `actual` disagrees with the returns in {ahead.panel.name} over {horizon} sessions; for "
            f"{sample['symbol'][row]} on {sample['timestamp'][row]} it is {actual[row]:.4g} and the bars give "
            f"{labels[row]:.4g}; " + (cause if explained else "no other horizon or unit explains it")
        )


def _size(values: Floats) -> float:
    """A typical absolute value, which a few wild rows do not move; 0 if too few are known."""
    known = np.abs(values[values == values])
    return float(np.quantile(known, 0.75)) if len(known) >= 10 else 0.0
