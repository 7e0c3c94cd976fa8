"""`PanelCalibrator`: prediction intervals by date and symbol, as a scikit-learn estimator."""

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, overload

import pandas as pd
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from conformal_nt.atomic import replacing
from conformal_nt.conformal.tails import Tail
from conformal_nt.data.parsing.source import Source
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.research.online.stream import Stream
from conformal_nt.research.online.stream_tables import StreamTables
from conformal_nt.settings.run import Settings
from conformal_nt.state import pack, unpack
from conformal_nt.state.formats import PANEL_FORMAT
from conformal_nt.state.migrations.panels import upgraded_panel

USUAL = Settings()


class UsualHorizon(int):
    """The default, which unlike a horizon that was chosen is refused for weekly bars."""


USUAL_HORIZON = UsualHorizon(USUAL.horizon)


class PanelCalibrator(BaseEstimator):  # type: ignore[misc]
    """Intervals for a panel of forecasts whose outcomes arrive late. It needs no engine.

    Call `fit` with the history, and then `update` each session. It works out which labels have matured, and gives the
    numbers that `calibrate` gives. Tables are pandas or polars, long or wide, keyed by date and symbol; pandas in
    gives pandas out. The parameters are the options of `calibrate`, except that `groups` is a dictionary.

    After `fit`, `intervals_` has the intervals that it would have issued through the history, with their outcomes.

    >>> from conformal_nt import simulate_bars
    >>> bars = simulate_bars(5, 300, churn=0)
    >>> forecasts = bars.select("timestamp", "symbol", prediction=0.001)
    >>> calibrator = PanelCalibrator(horizon=5).fit(forecasts[:-5], bars[:-5])
    >>> today = calibrator.update(forecasts[-5:], bars[-5:])
    >>> today.columns, today.height
    (['timestamp', 'symbol', 'prediction', 'lower', 'upper'], 5)
    """

    def __init__(
        self,
        horizon: int = USUAL_HORIZON,
        coverage: float = USUAL.coverage,
        *,
        calibrator: object = USUAL.calibrator,
        tail: Tail = USUAL.tail,
        levels: Sequence[float] = USUAL.levels,
        score: Literal["absolute", "scaled", "quantile"] | None = None,
        pools: Literal["all", "symbol", "regime", "group"] | None = None,
        level: Literal["fixed", "aci", "dtaci", "tracking"] | None = None,
        pool_window: int | None = None,
        gamma: float = USUAL.gamma,
        refresh: Literal["session", "fold"] = USUAL.refresh,
        groups: Mapping[str, str] | None = None,
        prediction_kind: Literal["return", "score"] = USUAL.prediction_kind,
        quantile_model: object = USUAL.quantile_model,
        min_train: int = USUAL.min_train,
        refit_every: int = USUAL.refit_every,
        train_window: int = USUAL.train_window,
        delisting_return: float = USUAL.delisting_return,
        drop_unmatched: bool = False,
        jumps: Source | None = None,
        columns: Sequence[str] = (),
        wide: bool = False,
    ) -> None:
        self.horizon, self.coverage, self.calibrator, self.tail, self.levels = (
            horizon,
            coverage,
            calibrator,
            tail,
            levels,
        )
        self.score, self.pools, self.level, self.pool_window, self.gamma = score, pools, level, pool_window, gamma
        self.refresh, self.groups, self.prediction_kind = refresh, groups, prediction_kind
        self.quantile_model, self.min_train = quantile_model, min_train
        self.refit_every, self.train_window = refit_every, train_window
        self.delisting_return, self.drop_unmatched, self.jumps = delisting_return, drop_unmatched, jumps
        self.columns, self.wide = columns, wide

    def fit(self, predictions: Source, bars: Source | None = None, *, regime: Source | None = None) -> Self:
        """Start afresh, and take in a history.

        Args:
            predictions: `timestamp`, `symbol` and `prediction`. Without bars it needs the labels too, as `actual`.
            bars: Daily bars, which give the labels and each symbol's volatility. Earlier bars warm the calibrator up.
            regime: A dated series, such as VIX, for `pools="regime"`.
        """
        self.stream_, intervals = Stream.fitted(self._settings(), self._groups(), predictions, bars, regime)
        self.fitted_params_ = self.get_params(deep=False)
        self.intervals_ = _like(predictions, intervals)
        return self

    @overload
    def update(
        self,
        predictions: pl.DataFrame | str | Path,
        bars: Source | None = None,
        *,
        actual: Source | None = None,
        regime: Source | None = None,
        jumps: Source | None = None,
    ) -> pl.DataFrame: ...

    @overload
    def update(
        self,
        predictions: Any,
        bars: Source | None = None,
        *,
        actual: Source | None = None,
        regime: Source | None = None,
        jumps: Source | None = None,
    ) -> Any: ...

    def update(
        self,
        predictions: Source | None,
        bars: Source | None = None,
        *,
        actual: Source | None = None,
        regime: Source | None = None,
        jumps: Source | None = None,
    ) -> Any:
        """Take in one new session or several, and return their intervals. After an error, nothing has been learnt.

        A forecast whose symbol has no bar that day gets no row.

        Args:
            predictions: The new forecasts, or None for a session that has bars alone. Earlier dates are refused.
            bars: The new bars. Include the last few old ones if the vendor restates adjusted closes: they are used to
                carry on from the old scale.
            actual: Labels, by the date of their forecast, in a column `actual`. Without bars, each is needed by the
                update of the session on which it ends. Those that were used already are passed over.
            regime: The series' new values, if `fit` had one.
            jumps: A table of answers, or "real" or "splits" for the jumps in these bars that they cannot settle.
        """
        check_is_fitted(self)
        intervals = self.stream_.update(predictions, bars, actual, regime, jumps)
        return _like(bars if predictions is None else predictions, intervals)

    @property
    def last_date_(self) -> datetime.date:
        """The newest date that has been taken in."""
        assert self.stream_.last_day is not None
        return date_of(self.stream_.last_day)

    def save(self, path: str | Path) -> None:
        """Write the parameters and all that has been learnt to one file. It replaces only a saved calibrator."""
        check_is_fitted(self)
        path = Path(path)
        if path.exists() and path.stat().st_size:
            try:
                _read(path)
            except InputError:
                raise InputError(f"{path} exists and is not a saved PanelCalibrator; choose another name") from None
        params = self.fitted_params_
        objects = [name for name in ("calibrator", "quantile_model") if not isinstance(params[name], str)]
        plain = {name: getattr(self.stream_.settings, name) for name in params if name not in objects}
        plain |= {"groups": self.stream_.groups, "jumps": self.stream_.settings.jump_policy}
        answers = [(*jump, answer) for jump, answer in self.stream_.pipeline.market.judge.answers.items()]
        saved = {"panel_format": PANEL_FORMAT, "params": plain, "objects": objects, "answers": answers}
        with replacing(path) as scratch:
            scratch.write_bytes(pack(saved | {"stream": self.stream_.get_state()}))

    @classmethod
    def load(cls, path: str | Path, **objects: Any) -> Self:
        """Carry on from `save`. A file holds no code, so pass again a `calibrator` or `quantile_model` of your own."""
        saved = _read(Path(path))
        if objects.keys() != set(saved["objects"]):
            raise InputError(
                f"{path} needs just these objects to be passed again: {', '.join(saved['objects']) or 'none'}"
            )
        if saved["answers"] and not saved["params"]["jumps"]:
            rows = [(date_of(day), *rest) for day, *rest in saved["answers"]]
            saved["params"]["jumps"] = pl.DataFrame(rows, ["timestamp", "symbol", "verdict"], orient="row")
        loaded, feed = cls(**saved["params"], **objects), StreamTables()
        feed.set_state(saved["stream"]["feed"])
        loaded.stream_ = Stream(loaded._settings(), loaded._groups(), feed)
        loaded.stream_.set_state(saved["stream"])
        loaded.stream_.pipeline.market.judge.answers = {(day, symbol): given for day, symbol, given in saved["answers"]}
        loaded.fitted_params_ = loaded.get_params(deep=False)
        return loaded

    def _settings(self) -> Settings:
        options = self.get_params(deep=False) | {"predictions": "given", "curve": False}
        if isinstance(self.horizon, UsualHorizon):
            del options["horizon"]
        return Settings.from_options(options)

    def _groups(self) -> dict[str, str] | None:
        return None if self.groups is None else {str(symbol): str(group) for symbol, group in self.groups.items()}


def _read(path: Path) -> dict[str, Any]:
    saved = unpack(path.read_bytes())
    if not isinstance(saved, dict) or "panel_format" not in saved:
        raise InputError(f"{path} is not a saved PanelCalibrator")
    return upgraded_panel(saved, path)


def _like(given: Source | None, intervals: pl.DataFrame) -> Any:
    """`intervals` as pandas if the caller's table was, and indexed by date and symbol if that was."""
    if not isinstance(given, pd.DataFrame | pd.Series):
        return intervals
    table = intervals.to_pandas()
    return table.set_index(["timestamp", "symbol"]) if given.index.nlevels > 1 else table
