"""The pipeline of `calibrate`, fed a few dates at a time. Everything is checked before anything is learnt."""

import datetime

import polars as pl

from conformal_nt.analysis.cells import Cells
from conformal_nt.assembly import make_pipeline, usual_instrument
from conformal_nt.data.bars import STAMPED_LATE, read_bars, read_bars_after
from conformal_nt.data.continuing import late_exits
from conformal_nt.data.inputs import Inputs
from conformal_nt.data.intake import Dated, check_recent_months, first_rows, in_first_form, later_rows
from conformal_nt.data.panel import Panel, Rows
from conformal_nt.data.parsing.source import Loaded, Source
from conformal_nt.data.predictions import read_labels, read_predictions
from conformal_nt.data.side_tables import read_series
from conformal_nt.data.survey import answer_and_survey, answers_for, read_answers, require_settled
from conformal_nt.data.user_tables import UserTables
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.market.jumps import in_doubt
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
        self.pipeline = make_pipeline(
            Inputs(settings, tables=tables), instruments, has_bars=feed.has_bars, user_data=feed
        )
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
        inputs, feed = Inputs(settings, groups=groups), StreamTables()
        dated = _read(settings, predictions, regime)
        feed.has_bars, feed.has_regime = bars is not None, regime is not None
        feed.has_quantiles = "q_lower" in dated["predictions"].frame.columns
        if bars is not None:
            loaded = read_bars(bars, settings)
            feed.futures, feed.were_late = "backadj_close" in loaded.frame.columns, STAMPED_LATE in loaded.notes
            inputs.panel, feed.recent = feed.continuing(loaded)
            feed.unpriced = loaded.unpriced
        elif "actual" not in dated["predictions"].frame.columns:
            raise InputError("the predictions have no `actual` column: add one, or pass bars to take outcomes from")
        dated, panel = first_rows(inputs, dated), inputs.panel

        stream = cls(settings, groups, feed)
        stream.pipeline.market.judge.answers = answers_for(panel, settings)
        journal = stream._take_in(dated, panel, _own_labels(dated))
        if panel:
            require_settled(in_doubt(journal.jumps), panel.name, panel.futures)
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
        jumps: Source | None,
    ) -> pl.DataFrame:
        """The intervals of the new dates."""
        feed, pipeline, inputs = self.feed, self.pipeline, Inputs(self.settings, groups=self.groups)
        for what, was_given, given in (("bars", feed.has_bars, bars), ("a regime", feed.has_regime, regime)):
            if was_given != (given is not None):
                raise InputError(
                    f"this calibrator was fitted {'with' if was_given else 'without'} {what}: update it so too"
                )
        dated = in_first_form(_read(self.settings, predictions, regime), feed.has_quantiles, None)
        labels = _own_labels(dated) + ([] if actual is None else [read_labels(actual, self.settings).frame])
        if "predictions" in dated:
            self._require_later(dated["predictions"].frame["timestamp"][0], "the predictions start on")

        if bars is not None:
            loaded = read_bars_after(
                feed.recent, bars, self.settings, futures=feed.futures, were_late=feed.were_late, unpriced=feed.unpriced
            )
            self._require_later(loaded.frame["timestamp"][-1], "the bars end on")
            panel, recent = feed.continuing(loaded)
            dated = later_rows(inputs, dated, panel, pipeline)
            check_recent_months(inputs, dated, loaded, panel)
            now = self.settings.replace(jumps=jumps)
            answers = {**pipeline.market.judge.answers, **read_answers(now, panel.symbols, panel.name)}
            answer_and_survey(pipeline.market, panel, answers, now.jump_policy or self.settings.jump_policy)
            for late in late_exits(loaded.frame, feed.recent):
                pipeline.market.state_exit(*late)
            feed.unpriced = loaded.unpriced
        elif "predictions" in dated:
            panel, recent = None, feed.recent
            dated = later_rows(inputs, dated, None, pipeline, feed.label_size)
            self._require_labels(Rows(dated["predictions"].frame).days, labels)
        else:
            raise InputError("without bars, each update needs predictions: their dates are the sessions")

        journal = self._take_in(dated, panel, labels)
        self.feed.recent = recent
        if not journal.entries:
            return pl.DataFrame(schema=NO_INTERVALS)
        return Cells(self.pipeline, journal).intervals().drop("actual", "fold")

    def _require_later(self, date: datetime.date, what: str) -> None:
        assert self.last_day is not None
        if date <= date_of(self.last_day):
            raise InputError(f"dates must come in order, but {what} {date}, and {date_of(self.last_day)} is in")

    def _require_labels(self, days: list[int], labels: list[pl.DataFrame]) -> None:
        given = {day for frame in labels for day in frame["timestamp"].to_physical().unique()}
        maturing = [*self.pipeline.days, *days][: -self.settings.horizon]
        if missing := [day for day in maturing if day in self.unlabelled.union(days) and day not in given]:
            raise InputError(
                f"the labels of {date_of(missing[0])} have matured: pass them as `actual`, with NaN where there is none"
            )

    def _take_in(self, dated: Dated, panel: Panel | None, labels: list[pl.DataFrame]) -> Journal:
        feed, pipeline, journal = self.feed, self.pipeline, Journal()
        frames = {role: loaded.frame for role, loaded in dated.items() if loaded.frame.height}
        tables = UserTables(
            frames.get("predictions"), None, frames.get("regime"), self.groups, group_names=feed.tables.group_names
        )
        rows = panel or tables.forecasts
        assert rows
        feed.tables = tables
        for frame in labels:
            feed.add_labels(frame, pipeline.days[0] if pipeline.days else rows.days[0])
        for bars in rows:
            if step := pipeline.step(bars):
                journal.add(step)
        self.last_day = rows.days[-1]
        self.unlabelled = set(pipeline.days) - feed.labels.keys()
        return journal


def _read(settings: Settings, predictions: Source | None, regime: Source | None) -> dict[str, Loaded]:
    dated = {} if predictions is None else {"predictions": read_predictions(predictions, settings)}
    return dated if regime is None else dated | {"regime": read_series(regime, settings)}


def _own_labels(dated: Dated) -> list[pl.DataFrame]:
    forecasts = dated.get("predictions")
    return [forecasts.frame] if forecasts and "actual" in forecasts.frame.columns else []
