"""Checks that predictions, labels and features belong to the bars and the horizon."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from conformal_nt.arrays import Floats
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.days import date_of
from conformal_nt.errors import InputError, option
from conformal_nt.settings.run import Settings

SAMPLE = 2000
PLAINLY_OFF = 0.5
SCALE_LIMIT, LIKE_A_RETURN, WILD_DATE = 2.5, 0.1, 5
LONGEST_HORIZON = 260
OVERLAP_SYMBOLS, FEWEST_LABELS = 20, 500
UNFIT_TO_BOOK, LIKE_THE_FUTURE = 0.1, 0.7
STALE_SERIES_DAYS = 45
USUAL_HORIZONS = (1, 2, 3, 5, 10, 21, 42, 63, 126)


def matched(predictions: Loaded, panel: Panel, drop: bool, known: Collection[str] = ()) -> Loaded:
    """The predictions whose symbol and date the bars have; any others are an error unless `drop`.

    A symbol that is `known` from earlier bars may miss these.
    """
    frame = predictions.frame
    symbols = sorted(set(frame["symbol"].unique()) - {*panel.symbols, *known})
    days = sorted(set(frame["timestamp"].unique().to_physical()) - set(panel.days))
    if not symbols and not days:
        return predictions
    kept = frame.filter(~pl.col("symbol").is_in(symbols), ~pl.col("timestamp").to_physical().is_in(days))
    if drop and (kept.height or known):
        repairs = predictions.repairs | {"unmatched_rows_dropped": frame.height - kept.height}
        return replace(predictions, frame=kept, repairs=repairs)
    kind, strays = ("symbol", symbols) if symbols else ("date", [str(date_of(day)) for day in days])
    raise InputError(
        f"{predictions.name}: {len(strays)} {kind}(s) match no bar in {panel.name}: {', '.join(strays[:5])}"
        + (", ..." if len(strays) > 5 else "")
        + (
            f". Pass {option('drop_unmatched', True)} to leave them out"
            if kept.height
            else ". No prediction matches a bar"
        )
    )


def check_predictions(predictions: Loaded, panel: Panel | None, settings: Settings) -> None:
    """Against the outcomes that `panel` gives, or else their own."""
    sample = _sample(predictions.frame, panel)
    actual = labels = sample["actual"].to_numpy() if "actual" in sample.columns else None
    if panel:
        ahead = _ReturnsAhead(panel, sample)
        labels = ahead(settings.horizon)
        if actual is not None:
            _check_actual(predictions.name, sample, actual, ahead, settings.horizon, PLAINLY_OFF)
    if labels is not None:
        check_scale(predictions, typical_size(labels), settings)


def check_scale(predictions: Loaded, outcome: float, settings: Settings) -> None:
    """`outcome` is the typical size of their labels, or 0 if that is not known."""
    if settings.prediction_kind != "return" or not outcome or predictions.frame.is_empty():
        return
    size, dated = pl.col("prediction").abs().quantile(0.75, "linear"), ""
    forecast = predictions.frame.select(size).item()
    # Small values are more likely a bold forecast than a score, so they get twice the room.
    limit = SCALE_LIMIT * outcome * (2 if forecast < LIKE_A_RETURN else 1)
    wild = max(WILD_DATE * limit, 1.0)  # one date may be bold, but not of another kind
    if forecast <= limit and (predictions.frame["prediction"].abs() > wild).any():
        date, forecast = predictions.frame.group_by("timestamp").agg(size).sort("prediction", "timestamp").row(-1)
        limit, dated = wild, f" on {date}"
    if forecast > limit:
        raise InputError(
            f"{predictions.name}: predictions are typically {forecast:.3g} in size{dated} and returns over "
            f"{settings.horizon} sessions {outcome:.3g}, so intervals would only measure the predictions. "
            f"Give returns as fractions, or pass {option('prediction_kind', 'score')} for ranks, z-scores or per cents"
        )


def check_overlap(predictions: Loaded, horizon: int) -> None:
    """Without bars: labels that span more sessions than `horizon` would be used before they were known."""
    if (span := _label_span(predictions.frame)) and span > horizon:
        raise InputError(
            f"{predictions.name}: `actual` overlaps as returns over {span} sessions do, and a horizon of "
            f"{horizon} would use each before it was known: pass {option('horizon', span)}"
        )


def check_booked_labels(predictions: Loaded, panel: Panel | None, horizon: int) -> None:
    """A study books `actual` as what a position earns over the horizon, so it must be just that."""
    frame, actual = predictions.frame, pl.col("actual")
    if "actual" not in frame.columns:
        return
    dates = frame.group_by("timestamp").agg(mean=actual.mean(), median=actual.median(), spread=actual.std())
    dates = dates.filter(pl.col("spread") > 0)
    market_moves = pl.min_horizontal(pl.std("mean"), pl.std("median")) / pl.mean("spread")
    if len(dates) >= 20 and dates.select(market_moves).item() < 0.002:
        raise InputError(
            f"{predictions.name}: `actual` has the same centre on every date, as demeaned or ranked labels do, and no "
            f"position earns that. Give plain returns, or pass {option('bars')} with "
            f"{option('columns', 'ignore=NAME')} for that column"
        )
    if panel:
        sample = _sample(frame, panel)
        ahead = _ReturnsAhead(panel, sample)
        _check_actual(predictions.name, sample, sample["actual"].to_numpy(), ahead, horizon, UNFIT_TO_BOOK)
    elif (span := _label_span(frame)) and span < horizon:
        raise InputError(
            f"{predictions.name}: `actual` overlaps as returns over {span} of the file's dates do, and would be "
            f"booked as returns over {horizon}: pass {option('horizon', span)}, or give the bars"
        )


def check_features(features: Loaded, panel: Panel, horizon: int) -> None:
    """A feature that ranks later returns almost perfectly is a label, whatever its name."""
    sample = _sample(features.frame.filter(pl.col("symbol").is_in(panel.symbols)), panel)
    ahead = _ReturnsAhead(panel, sample)
    # Over a long horizon a short panel has too few separate returns to judge by.
    for sessions in sorted(h for h in {horizon, *USUAL_HORIZONS} if 10 * h <= len(panel.days)):
        labels = pl.Series(ahead(sessions), nan_to_null=True)
        for feature in sample.drop("timestamp", "symbol"):
            pairs = pl.DataFrame({"feature": feature, "label": labels}).drop_nulls()
            likeness = pairs.select(pl.corr("feature", "label", method="spearman")).item() if len(pairs) >= 200 else 0
            if likeness > LIKE_THE_FUTURE:
                raise InputError(
                    f"{features.name}: {feature.name!r} has a rank correlation of {likeness:.2f} with the return over "
                    f"the next {sessions} session(s), so it holds the future. Leave it out with "
                    f"{option('columns', f'ignore={feature.name}')}"
                )


def check_bar_spacing(panel: Panel, horizon: int, horizon_given: bool) -> None:
    """The default horizon is a month of daily bars. With weekly or monthly bars, the user must choose one."""
    if not horizon_given and len(panel.days) > 2 and (gap := float(np.median(np.diff(panel.days)))) >= 5:
        raise InputError(
            f"{panel.name}: bars are {gap:.0f} days apart and each is a session, so the default horizon of {horizon} "
            f"would span {gap * horizon / 30.4:.0f} months: pass {option('horizon')}, such as "
            f"{option('horizon', max(round(30 / gap), 1))}"
        )


def check_span(series: Loaded, panel: Panel) -> None:
    first, last = series.frame["timestamp"][0], series.frame["timestamp"][-1]
    start, end = date_of(panel.days[0]), date_of(panel.days[-1])
    if first > end or (start - last).days > STALE_SERIES_DAYS:
        raise InputError(f"{series.name} runs from {first} to {last}, and the bars from {start} to {end}")
    if (end - last).days > STALE_SERIES_DAYS:
        series.note(f"{series.name} ends on {last}; its last value stands from then on.")


def _sample(frame: pl.DataFrame, panel: Panel | None) -> pl.DataFrame:
    """Some of the rows, less those whose symbol or date `panel` lacks."""
    sample = frame[np.random.default_rng(0).choice(frame.height, min(frame.height, SAMPLE), replace=False)]
    if not panel:
        return sample
    return sample.filter(pl.col("symbol").is_in(panel.symbols), pl.col("timestamp").to_physical().is_in(panel.days))


def _label_span(frame: pl.DataFrame) -> int | None:
    """Changes of overlapping labels echo, with a correlation of -0.5, exactly one label's length later."""
    some = pl.col("symbol").is_in(frame["symbol"].unique(maintain_order=True).head(OVERLAP_SYMBOLS).implode())
    labels = frame.filter(some).sort("symbol", maintain_order=True)["actual"].drop_nulls().to_numpy()
    if len(labels) < FEWEST_LABELS:
        return None
    changes = np.diff(labels)
    lags = range(1, LONGEST_HORIZON + 1)
    echoes = [lag for lag in lags if changes[lag:] @ changes[:-lag] < -0.3 * (changes @ changes)]
    return echoes[0] if len(echoes) == 1 else None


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


def _check_actual(
    name: str, sample: pl.DataFrame, actual: Floats, ahead: _ReturnsAhead, horizon: int, limit: float
) -> None:
    def misfit(labels: Floats) -> float:
        size = typical_size(labels + 0 * actual)
        return typical_size(actual - labels) / size if size else np.nan

    labels = ahead(horizon)
    off = misfit(labels)
    if not off > 0.05:
        return
    causes = {
        f"it matches a horizon of {h}: pass {option('horizon', h)}": ahead(h) for h in range(1, LONGEST_HORIZON + 1)
    }
    causes["it is in per cent: divide it by 100"] = 100 * labels
    misfits = {cause: np.nan_to_num(misfit(returns), nan=np.inf) for cause, returns in causes.items()}
    cause = min(misfits, key=misfits.__getitem__)
    explained = misfits[cause] < min(off / 3, PLAINLY_OFF)
    if explained or off > limit:
        advice = f"To take outcomes from the bars, leave that column out with {option('columns', 'ignore=NAME')}"
        row = int(np.nanargmax(np.abs(actual - labels)))
        raise InputError(
            f"{name}: `actual` disagrees with the returns in {ahead.panel.name} over {horizon} sessions; for "
            f"{sample['symbol'][row]} on {sample['timestamp'][row]} it is {actual[row]:.4g} and the bars give "
            f"{labels[row]:.4g}; " + (cause if explained else "no other horizon or unit explains it. " + advice)
        )


def typical_size(values: Floats) -> float:
    """A typical absolute value, which a few wild rows do not move; 0 if too few are known."""
    known = np.abs(values[~np.isnan(values)])
    return float(np.quantile(known, 0.75)) if len(known) >= 10 else 0.0
