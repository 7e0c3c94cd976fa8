"""The pipeline of `calibrate`, fed a few dates at a time. Everything is checked before anything is learnt."""

import copy
from dataclasses import replace

import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.assembly import make_pipeline, usual_instrument
from conformal_nt.data.bars import read_bars
from conformal_nt.data.guards import (
    check_bar_spacing,
    check_overlap,
    check_predictions,
    matched,
    require_all,
)
from conformal_nt.data.panel import Panel, Rows
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.predictions import read_labels, read_predictions
from conformal_nt.data.side_tables import read_series
from conformal_nt.data.survey import declared_jumps, require_settled, survey
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.jumps import Policy, suspects
from conformal_nt.pipeline.journal import Journal
from conformal_nt.pipeline.pipeline import Resolution
from conformal_nt.research.online.stream_tables import StreamTables
from conformal_nt.settings.run import Settings
from conformal_nt.state import Stateful
from conformal_nt.trading.instruments import Instruments

NO_INTERVALS = pl.Schema(
    {"timestamp": pl.Date, "symbol": pl.String} | dict.fromkeys(("prediction", "lower", "upper"), pl.Float64)
)


class Stream(Stateful):
    saved = ("feed", "pipeline", "last_day", "unlabelled")

    def __init__(self, settings: Settings, groups: dict[str, str] | None, feed: StreamTables) -> None:
        self.settings, self.groups, self.feed = settings, groups, feed
        tables = UserTables()
        tables.has_quantiles = feed.has_quantiles
        instruments = Instruments(usual_instrument(settings, futures=feed.futures), {})
        self.pipeline = make_pipeline(settings, tables, instruments, has_bars=feed.has_bars, user_data=feed)
        self.last_day: int | None = None
        self.unlabelled: set[int] = set()  # without bars, the days whose labels have yet to be given

    @classmethod
    def fitted(
        cls,
        settings: Settings,
        groups: dict[str, str] | None,
        predictions: Source,
        bars: Source | None,
        regime: Source | None,
    ) -> tuple["Stream", pl.DataFrame]:
        """A stream that has taken in this history, and the intervals that it issued on the way."""
        forecasts, feed, panel = read_predictions(predictions, settings), StreamTables(), None
        feed.has_bars, feed.has_regime = bars is not None, regime is not None
        feed.has_quantiles = "q_lower" in forecasts.frame.columns
        if bars is not None:
            loaded = read_bars(bars, settings)
            feed.futures = "backadj_close" in loaded.frame.columns
            panel, feed.recent = feed.continuing(loaded)
            assert panel
            check_bar_spacing(panel, settings.horizon, settings.horizon != Settings().horizon)
            forecasts = matched(forecasts, panel, settings.drop_unmatched)
        elif "actual" in forecasts.frame.columns:
            check_overlap(forecasts, settings.horizon)
        else:
            raise InputError("the predictions have no `actual` column: add one, or pass bars to take outcomes from")
        check_predictions(forecasts, panel, settings)
        stream = cls(settings, groups, feed)
        stream.pipeline.market.judge.declared = declared_jumps(settings.jumps, panel or ())
        journal = stream._take_in(forecasts, panel, _own_labels(forecasts), stream._read_regime(regime))
        if panel:
            require_settled(suspects(journal.jumps), panel.name, panel.futures)
        listings = stream.pipeline.market.listings
        for day in stream.pipeline.days:  # for the table alone: no interval has seen these
            journal.add_labels(Resolution(day, feed.own_labels(day, listings.symbols), None), listings.by_name)
        return stream, Cells(stream.pipeline, journal).intervals()

    def update(
        self,
        predictions: Source | None,
        bars: Source | None,
        actual: Source | None,
        regime: Source | None,
        jumps: Policy,
    ) -> pl.DataFrame:
        """The intervals of the new dates."""
        forecasts = None if predictions is None else self._read_forecasts(predictions)
        labels = _own_labels(forecasts) + ([] if actual is None else [read_labels(actual, self.settings).frame])
        regimes, panel, recent = self._read_regime(regime), None, self.feed.recent
        if self.feed.has_bars != (bars is not None):
            raise InputError(
                f"this calibrator was fitted {'with' if bars is None else 'without'} bars: update it so too"
            )
        if bars is not None:
            panel, recent = self._read_new_bars(bars)
            forecasts = forecasts and self._with_bars(forecasts, panel)
            self._settle_jumps(panel, jumps or self.settings.jumps)
        elif forecasts:
            self._require_labels(Rows(forecasts.frame).days, labels)
        else:
            raise InputError("without bars, each update needs predictions: their dates are the sessions")
        journal = self._take_in(forecasts, panel, labels, regimes)
        self.feed.recent = recent
        if not journal.entries:
            return pl.DataFrame(schema=NO_INTERVALS)
        return Cells(self.pipeline, journal).intervals().drop("actual", "fold")

    def _read_forecasts(self, predictions: Source) -> Loaded:
        forecasts = read_predictions(predictions, self.settings)
        assert self.last_day is not None
        if (first := forecasts.frame["timestamp"][0]) <= date_of(self.last_day):
            raise InputError(
                f"dates must come in order, but the predictions of {first} follow {date_of(self.last_day)}"
            )
        if ("q_lower" in forecasts.frame.columns) != self.feed.has_quantiles:
            raise InputError("q_lower and q_upper must be there, or not, as in the predictions that were fitted")
        return forecasts

    def _read_new_bars(self, bars: Source) -> tuple[Panel, pl.DataFrame]:
        loaded = read_bars(bars, self.settings, futures=self.feed.futures)
        panel, recent = self.feed.continuing(loaded)
        assert self.last_day is not None
        if panel is None:
            last = loaded.frame["timestamp"][-1]
            raise InputError(
                f"dates must come in order, but the bars end on {last}, and {date_of(self.last_day)} is in"
            )
        return panel, recent

    def _read_regime(self, regime: Source | None) -> pl.DataFrame | None:
        if self.feed.has_regime != (regime is not None):
            raise InputError(
                f"this calibrator was fitted {'with' if regime is None else 'without'} a regime: update it so too"
            )
        return None if regime is None else read_series(regime, self.settings).frame

    def _with_bars(self, forecasts: Loaded, panel: Panel) -> Loaded | None:
        """A symbol that is known may miss a bar, and then has no interval. Any other without one is a mistake."""
        absent = list(self.pipeline.market.listings.slot.keys() - set(panel.symbols))
        frame = forecasts.frame.filter(~pl.col("symbol").is_in(absent))
        return matched(replace(forecasts, frame=frame), panel, self.settings.drop_unmatched) if frame.height else None

    def _settle_jumps(self, panel: Panel, answer: Policy) -> None:
        """Today's bar cannot wait to be undone, so any jump at a split ratio is in doubt."""
        market = self.pipeline.market
        in_doubt = suspects(survey(copy.deepcopy(market), panel).jumps, any_split_ratio=True)
        if answer is None or (answer == "splits" and panel.futures):
            require_settled(in_doubt, panel.name, panel.futures)
        market.judge.declared = {(jump.day, jump.symbol) for jump in in_doubt if answer == "splits"}

    def _require_labels(self, days: list[int], labels: list[pl.DataFrame]) -> None:
        given = {day for frame in labels for day in frame["timestamp"].to_physical().unique()}
        maturing = [*self.pipeline.days, *days][: -self.settings.horizon]
        if missing := [day for day in maturing if day in self.unlabelled.union(days) and day not in given]:
            raise InputError(
                f"the labels of {date_of(missing[0])} have matured: pass them as `actual`, with NaN where there is none"
            )

    def _take_in(
        self, forecasts: Loaded | None, panel: Panel | None, labels: list[pl.DataFrame], regime: pl.DataFrame | None
    ) -> Journal:
        feed, pipeline, journal = self.feed, self.pipeline, Journal()
        tables = UserTables(
            forecasts.frame if forecasts else None, None, regime, self.groups, group_names=feed.tables.group_names
        )
        rows = panel or tables.forecasts
        assert rows
        if panel and self.groups is not None:
            require_all(panel, self.groups, "--groups", "group")
        feed.tables = tables
        for frame in labels:
            feed.add_labels(frame, pipeline.days[0] if pipeline.days else rows.days[0])
        for bars in rows:
            if step := pipeline.step(bars):
                journal.add(step)
        self.last_day = rows.days[-1]
        self.unlabelled = set(pipeline.days) - feed.labels.keys()
        return journal


def _own_labels(forecasts: Loaded | None) -> list[pl.DataFrame]:
    return [forecasts.frame] if forecasts and "actual" in forecasts.frame.columns else []
