"""The options as typed keywords. `python -m scripts.generate` writes this file from the settings."""

import datetime
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from conformal_nt.data.parsing.source import Source


class ReadKeywords(TypedDict, total=False):
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Whether 01/02/2024 is day-first or month-first."""
    decimal: Literal["point", "comma"] | None
    """The decimal mark of numbers in text."""
    encoding: str
    """The encoding of text files, such as cp1252 or utf-16. Default: 'utf-8'."""
    sheet: str | None
    """The sheet to read from a workbook; for several, Bars,Sectors."""
    columns: Sequence[str] | str
    """Columns with unusual names, or to leave out: close=Kurs,ignore=factor."""
    wide: bool
    """With no close or prediction column, each column is a symbol. Default: False."""
    timezone: str | None
    """The market's time zone, such as Asia/Tokyo, if the stamps are in another."""
    duplicates: Literal["first", "last"] | None
    """Which of two different rows for one date to keep."""
    intraday: bool
    """Combine intraday rows into one row a day. Default: False."""
    calendar: str | None
    """An exchange_calendars name, such as XNYS. Stray bars on other dates are dropped."""
    jumps: "Source | None"
    """A table of timestamp, symbol and verdict (real or split) that answers jump by jump. Or real to take every price
    as it is, or splits for all the jumps that the bars cannot settle."""
    label: str | None
    """The label to take from a run log, such as fwd_ret_21d."""
    family: str | None
    """The model family to take from a run log, such as gbm."""


class IntervalKeywords(ReadKeywords, total=False):
    horizon: int
    """Sessions that a label spans. Default: 21."""
    coverage: float
    """Share of outcomes that intervals should hold. Default: 0.9."""
    tail: Literal["both", "lower", "upper"]
    """Two-sided intervals, or one bound that takes all the misses. Default: 'both'."""
    levels: Sequence[float] | str
    """More coverages to give bounds at, such as 0.8,0.95."""
    start: datetime.date | str | None
    """The first decision; earlier bars only warm up."""
    end: datetime.date | str | None
    """The last session; later bars are not used."""
    calibrator: object
    """adaptive, split, mondrian, aci, mondrian-aci, regime, cqr, or module:name. Default: 'adaptive'."""
    refresh: Literal["session", "fold"]
    """Take scores in as they resolve, or at each fold's start. Default: 'session'."""
    score: Literal["absolute", "scaled", "quantile"] | None
    """Replace the preset's score."""
    pools: Literal["all", "symbol", "regime", "group"] | None
    """Replace the preset's pools."""
    level: Literal["fixed", "aci", "dtaci", "tracking"] | None
    """Replace the preset's level control."""
    pool_window: int | None
    """Sessions that a pool keeps; 0 keeps all. Default: the preset's."""
    gamma: float
    """ACI's step size. Default: 0.01."""
    regime: "Source | None"
    """A dated series, such as VIX, that defines the regimes."""
    groups: "Source | None"
    """A table of each symbol's group, such as its sector."""
    universe: "Source | None"
    """The members on each date (timestamp, symbol), or their spells (symbol, start, end)."""
    min_traded_value: float
    """Least median daily traded value, over 21 sessions, of a member. Default: 0.0."""
    features: "Source | None"
    """A table that replaces the built-in features."""
    quantile_model: object
    """For cqr: linear, gbm, or module:name of a scikit-learn quantile regressor. Default: 'linear'."""
    min_train: int
    """Sessions of resolved labels before a model's first fit. Default: 126."""
    refit_every: int
    """Most sessions between two fits. Default: 252."""
    train_window: int
    """Sessions that a scikit-learn model trains on. Default: 2520."""
    prediction_kind: Literal["return", "score"]
    """`score` maps ranks or scores to returns. Default: 'return'."""
    drop_unmatched: bool
    """Drop predictions whose symbol or date has no bars. Default: False."""
    contracts: "Source | None"
    """Symbols and multipliers; the bars are then futures."""
    delisting_return: float
    """The return on the last price of a symbol that stops trading. Default: 0.0."""
    top_k: int
    """Symbols in the basket. Default: 20."""
    versus: Sequence[str] | str
    """More calibrators to show side by side."""
    curve: bool | None
    """Count the coverage at nine levels too. Default: yes."""


class SizingKeywords(IntervalKeywords, total=False):
    sizers: Sequence[object] | str
    """Any of equal, inverse-width, score, inverse-vol (the default four), relative-width, inverse-scale, risk-budget,
    hrp, risk-parity and module:name, with commas between."""
    selection: object
    """positive, rank, long-short, sign, or module:name. Default: positive, or rank for scores."""
    schedule: int | Literal["weekly", "monthly"] | None
    """Rebalance weekly, monthly or every N sessions. Default: every horizon."""
    buffer: float
    """A member stays while it ranks within this many K. Default: 1.0."""
    tranches: int
    """Equal sleeves that rebalance in turn. Default: 1."""
    gross: float
    """The sum of the weights' sizes. Default: 1.0."""
    max_weight: float | None
    """Cap on each weight's size. Default: three times an equal weight."""
    max_group_weight: float | None
    """Cap on the gross weight of each of the groups."""
    target_vol: float | None
    """Scale each book to this forecast yearly volatility, within the most leverage."""
    max_leverage: float
    """How far past its gross a book may be scaled up, as a multiple. Default: 1.0."""
    loss_budget: float
    """risk-budget: the loss allowed per horizon. Default: 0.03."""
    breach_rate: float
    """risk-budget: how often it may be passed. Default: 0.05."""
    quorum: float
    """Share of live symbols that need a bar for a rebalance. Default: 0.8."""
    cost_bps: float
    """Fee on traded value, in basis points. Default: 5.0."""
    half_spread_bps: float
    """Half the spread, charged as a fee. Default: 0.0."""
    borrow_bps: float | None
    """Yearly fee on the value sold short. Default: 50, and none for futures."""
    impact: float
    """A fee of this x daily volatility x sqrt(order / usual volume). Default: 0.0."""
    cash: float
    """Starting cash. Default: 1000000.0."""
    instruments: "Source | None"
    """Each symbol's size_step, min_notional, shortable and borrow_bps."""
    benchmark: "Source | None"
    """A symbol, or a file of one symbol's prices. Default: the universe, held equally."""
    risk_free: "float | Source | None"
    """A yearly rate such as 0.04, or a dated series of them."""
    risk_free_unit: Literal["fraction", "percent", "daily-fraction", "daily-percent"] | None
    """Of a series of rates, where its name or values do not settle it."""
    sessions_per_year: float | None
    """For annualising. Default: measured from the data."""
    all_starts: bool
    """Also follow the rules from other start dates. Without it no winner is named. Default: True."""


class RunKeywords(SizingKeywords, total=False):
    predictions: "Source | None"
    """Your own forecasts, in place of a model."""
    model: object
    """ridge, gbm, or module:name of a scikit-learn regressor. Default: 'ridge'."""
    size_step: float | None
    """Quantities are multiples of this. Default: one unit, or a fraction if that is too coarse."""
    cost_per_unit: float
    """Fee per share or per contract. Default: 0.0."""
    min_fee: float
    """Least commission on an order. Default: 0.0."""
    max_volume_share: float | None
    """Most of the usual daily volume that a session's orders take."""
    maintenance_margin: float | None
    """Least equity per gross value, or the book is closed. Default: 0.25; futures 0.05."""
    risk_levels: Sequence[float] | str
    """The levels of the loss bound. Default: (0.95, 0.99)."""
    band: float
    """Leave a position that is within this of its weight. Default: 0.0."""


class RiskKeywords(ReadKeywords, total=False):
    risk_levels: Sequence[float] | str
    """The levels of the loss bound. Default: (0.95, 0.99)."""
    start: datetime.date | str | None
    """The first decision; earlier bars only warm up."""
    end: datetime.date | str | None
    """The last session; later bars are not used."""
    contracts: "Source | None"
    """Symbols and multipliers; the bars are then futures."""
    delisting_return: float
    """The return on the last price of a symbol that stops trading. Default: 0.0."""


class PaperKeywords(RunKeywords, total=False):
    close_time: str | None
    """When a bar is final, as "17:30 Europe/Berlin". Default: the calendar's, or 17:00 New York."""
    deadline_hours: float
    """How long an incomplete session waits, from when it was first seen. Default: 6.0."""


class PaperRunKeywords(ReadKeywords, total=False):
    drop_unmatched: bool
    """Drop predictions whose symbol or date has no bars. Default: False."""
    risk_free_unit: Literal["fraction", "percent", "daily-fraction", "daily-percent"] | None
    """Of a series of rates, where its name or values do not settle it."""
    close_time: str | None
    """When a bar is final, as "17:30 Europe/Berlin". Default: the calendar's, or 17:00 New York."""
    deadline_hours: float
    """How long an incomplete session waits, from when it was first seen. Default: 6.0."""
