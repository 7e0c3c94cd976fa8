"""The options of a run. Each group adds to the one before, and each command shows the groups that it uses."""

import datetime
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from conformal_nt.errors import InputError, option
from conformal_nt.plugins import plugin_name
from conformal_nt.settings.base import option_name
from conformal_nt.settings.reading import TABLE_SUFFIXES, ReadOptions, Table

type Plugin = Any  # a built-in name, `module:name`, or the object itself

TABLES = (
    "predictions",
    "features",
    "regime",
    "groups",
    "contracts",
    "instruments",
    "universe",
    "benchmark",
    "risk_free",
    "jumps",
)
PLUGINS = ("model", "quantile_model", "calibrator", "versus", "selection", "sizers")
RISK_OPTIONS = ("risk_levels", "start", "end", "contracts", "delisting_return", *ReadOptions.__struct_fields__)
DEFAULT_SIZERS = ("equal", "inverse-width", "score", "inverse-vol")


type Level = Annotated[float, Meta(gt=0, lt=1)]


class IntervalOptions(ReadOptions, frozen=True, kw_only=True):
    """Intervals"""

    horizon: Annotated[int, Meta(ge=1, le=1260, description="Sessions that a label spans.")] = 21
    coverage: Annotated[float, Meta(gt=0, lt=1, description="Share of outcomes that intervals should hold.")] = 0.9
    tail: Annotated[
        Literal["both", "lower", "upper"],
        Meta(description="Two-sided intervals, or one bound that takes all the misses."),
    ] = "both"
    levels: Annotated[tuple[Level, ...], Meta(description="More coverages to give bounds at, such as 0.8,0.95.")] = ()
    start: Annotated[datetime.date | None, Meta(description="The first decision; earlier bars only warm up.")] = None
    end: Annotated[datetime.date | None, Meta(description="The last session; later bars are not used.")] = None
    calibrator: Annotated[
        Plugin, Meta(description="adaptive, split, mondrian, aci, mondrian-aci, regime, cqr, or module:name.")
    ] = "adaptive"
    refresh: Annotated[
        Literal["session", "fold"], Meta(description="Take scores in as they resolve, or at each fold's start.")
    ] = "session"
    score: Annotated[
        Literal["absolute", "scaled", "quantile"] | None, Meta(description="Replace the preset's score.")
    ] = None
    pools: Annotated[
        Literal["all", "symbol", "regime", "group"] | None, Meta(description="Replace the preset's pools.")
    ] = None
    level: Annotated[
        Literal["fixed", "aci", "dtaci", "tracking"] | None, Meta(description="Replace the preset's level control.")
    ] = None
    pool_window: Annotated[
        Annotated[int, Meta(ge=0, le=25_200)] | None,
        Meta(description="Sessions that a pool keeps; 0 keeps all. Default: the preset's."),
    ] = None
    gamma: Annotated[float, Meta(gt=0, le=1, description="ACI's step size.")] = 0.01
    regime: Annotated[Table, Meta(description="A dated series, such as VIX, that defines the regimes.")] = None
    groups: Annotated[Table, Meta(description="A table of each symbol's group, such as its sector.")] = None
    universe: Annotated[
        Table, Meta(description="The members on each date (timestamp, symbol), or their spells (symbol, start, end).")
    ] = None
    min_traded_value: Annotated[
        float, Meta(ge=0, description="Least median daily traded value, over 21 sessions, of a member.")
    ] = 0.0
    features: Annotated[Table, Meta(description="A table that replaces the built-in features.")] = None
    quantile_model: Annotated[
        Plugin, Meta(description="For cqr: linear, gbm, or module:name of a scikit-learn quantile regressor.")
    ] = "linear"
    min_train: Annotated[int, Meta(ge=2, description="Sessions of resolved labels before a model's first fit.")] = 126
    refit_every: Annotated[int, Meta(ge=1, description="Most sessions between two fits.")] = 252
    train_window: Annotated[int, Meta(ge=2, description="Sessions that a scikit-learn model trains on.")] = 2520
    prediction_kind: Annotated[
        Literal["return", "score"], Meta(description="`score` maps ranks or scores to returns.")
    ] = "return"
    drop_unmatched: Annotated[bool, Meta(description="Drop predictions whose symbol or date has no bars.")] = False
    contracts: Annotated[Table, Meta(description="Symbols and multipliers; the bars are then futures.")] = None
    delisting_return: Annotated[
        float, Meta(ge=-1, le=10, description="The return on the last price of a symbol that stops trading.")
    ] = 0.0
    top_k: Annotated[int, Meta(ge=1, description="Symbols in the basket.")] = 20
    versus: Annotated[tuple[str, ...], Meta(description="More calibrators to show side by side.")] = ()
    curve: Annotated[bool | None, Meta(description="Count the coverage at nine levels too. Default: yes.")] = None


class SizingOptions(IntervalOptions, frozen=True, kw_only=True):
    """Sizing"""

    sizers: Annotated[
        tuple[Plugin, ...],
        Meta(
            description="Any of equal, inverse-width, score, inverse-vol (the default four), relative-width, "
            "inverse-scale, risk-budget, hrp, risk-parity and module:name, with commas between."
        ),
    ] = ()
    selection: Annotated[
        Plugin,
        Meta(description="positive, rank, long-short, sign, or module:name. Default: positive, or rank for scores."),
    ] = None
    schedule: Annotated[
        Annotated[int, Meta(ge=1)] | Literal["weekly", "monthly"] | None,
        Meta(description="Rebalance weekly, monthly or every N sessions. Default: every horizon."),
    ] = None
    buffer: Annotated[float, Meta(ge=1, description="A member stays while it ranks within this many K.")] = 1.0
    tranches: Annotated[int, Meta(ge=1, description="Equal sleeves that rebalance in turn.")] = 1
    gross: Annotated[float, Meta(gt=0, le=20, description="The sum of the weights' sizes.")] = 1.0
    max_weight: Annotated[
        Annotated[float, Meta(gt=0, le=20)] | None,
        Meta(description="Cap on each weight's size. Default: three times an equal weight."),
    ] = None
    max_group_weight: Annotated[
        Annotated[float, Meta(gt=0, le=20)] | None, Meta(description="Cap on the gross weight of each of the groups.")
    ] = None
    target_vol: Annotated[
        Annotated[float, Meta(gt=0, le=2)] | None,
        Meta(description="Scale each book to this forecast yearly volatility, within the most leverage."),
    ] = None
    max_leverage: Annotated[
        float, Meta(ge=1, le=10, description="How far past its gross a book may be scaled up, as a multiple.")
    ] = 1.0
    loss_budget: Annotated[float, Meta(gt=0, lt=1, description="risk-budget: the loss allowed per horizon.")] = 0.03
    breach_rate: Annotated[float, Meta(gt=0, le=0.5, description="risk-budget: how often it may be passed.")] = 0.05
    quorum: Annotated[float, Meta(ge=0, le=1, description="Share of live symbols that need a bar for a rebalance.")] = (
        0.8
    )
    cost_bps: Annotated[float, Meta(ge=0, le=1000, description="Fee on traded value, in basis points.")] = 5.0
    half_spread_bps: Annotated[float, Meta(ge=0, le=1000, description="Half the spread, charged as a fee.")] = 0.0
    borrow_bps: Annotated[
        Annotated[float, Meta(ge=0, le=1e5)] | None,
        Meta(description="Yearly fee on the value sold short. Default: 50, and none for futures."),
    ] = None
    impact: Annotated[
        float, Meta(ge=0, le=100, description="A fee of this x daily volatility x sqrt(order / usual volume).")
    ] = 0.0
    cash: Annotated[float, Meta(gt=0, le=1e11, description="Starting cash.")] = 1_000_000.0
    instruments: Annotated[
        Table, Meta(description="Each symbol's size_step, min_notional, shortable and borrow_bps.")
    ] = None
    benchmark: Annotated[
        Table, Meta(description="A symbol, or a file of one symbol's prices. Default: the universe, held equally.")
    ] = None
    risk_free: Annotated[Table, Meta(description="A yearly rate such as 0.04, or a dated series of them.")] = None
    risk_free_unit: Annotated[
        Literal["fraction", "percent", "daily-fraction", "daily-percent"] | None,
        Meta(description="Of a series of rates, where its name or values do not settle it."),
    ] = None
    sessions_per_year: Annotated[
        Annotated[float, Meta(gt=0)] | None, Meta(description="For annualising. Default: measured from the data.")
    ] = None
    all_starts: Annotated[
        bool, Meta(description="Also follow the rules from other start dates. Without it no winner is named.")
    ] = True


class Settings(SizingOptions, frozen=True, kw_only=True):
    """Trading"""

    predictions: Annotated[Table, Meta(description="Your own forecasts, in place of a model.")] = None
    model: Annotated[Plugin, Meta(description="ridge, gbm, or module:name of a scikit-learn regressor.")] = "ridge"
    size_step: Annotated[
        Annotated[float, Meta(ge=1e-12, le=1e9)] | None,
        Meta(description="Quantities are multiples of this. Default: one unit, or a fraction if that is too coarse."),
    ] = None
    cost_per_unit: Annotated[float, Meta(ge=0, description="Fee per share or per contract.")] = 0.0
    min_fee: Annotated[float, Meta(ge=0, description="Least commission on an order.")] = 0.0
    max_volume_share: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Meta(description="Most of the usual daily volume that a session's orders take."),
    ] = None
    maintenance_margin: Annotated[
        Annotated[float, Meta(ge=0, lt=1)] | None,
        Meta(description="Least equity per gross value, or the book is closed. Default: 0.25; futures 0.05."),
    ] = None
    risk_levels: Annotated[tuple[Level, ...], Meta(min_length=1, description="The levels of the loss bound.")] = (
        0.95,
        0.99,
    )
    band: Annotated[float, Meta(ge=0, lt=1, description="Leave a position that is within this of its weight.")] = 0.0

    given: Annotated[frozenset[str], Meta(description="The options that the user set.")] = frozenset()

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Build from keywords or TOML keys, and name any that is unknown."""
        given = {option_name(key): value for key, value in options.items()}
        cls.check_names(given)
        return cls(**given, given=frozenset(given))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in PLUGINS:
            msgspec.structs.force_setattr(self, name, _names_in_lower_case(getattr(self, name)))
        names = [plugin_name(sizer) for sizer in self.sizers]
        if len(set(names)) < len(names):
            raise InputError(f"{option('sizers')}: each needs its own name; the names are {', '.join(names)}")
        if self.pools == "group" and self.groups is None:
            raise InputError(f"{option('pools', 'group')} needs {option('groups', 'FILE')}")
        if self.max_group_weight and self.groups is None:
            raise InputError(f"{option('max_group_weight')} needs {option('groups', 'FILE')}")
        if self.start and self.end and self.end <= self.start:
            raise InputError(f"{option('end')} must come after {option('start')}; they are {self.end} and {self.start}")
        if self.tranches > self.holding_sessions:
            raise InputError(
                f"{option('tranches')}: each needs its own session, and the schedule has {self.holding_sessions}; "
                f"the value is {self.tranches}"
            )
        if self.predictions is not None and self.model != "ridge":
            raise InputError(f"{option('predictions')} and {option('model')} are two sources of forecasts: give one")
        if self.predictions is None and self.prediction_kind == "score":
            raise InputError(f"{option('prediction_kind', 'score')} needs {option('predictions')}")

    @property
    def cost_rate(self) -> float:
        """The costs that are proportional to traded value."""
        return (self.cost_bps + self.half_spread_bps) / 1e4

    @property
    def holding_sessions(self) -> int:
        """How long a basket is held."""
        return (
            {"weekly": 5, "monthly": 21}[self.schedule]
            if isinstance(self.schedule, str)
            else self.schedule or self.horizon
        )

    @property
    def selection_in_force(self) -> Plugin:
        usual = "rank" if self.prediction_kind == "score" else "positive"
        return usual if self.selection is None else self.selection

    def refuse(self, names: Iterable[str], command: str) -> None:
        """Refuse, by name, any of these options that is set: `command` cannot honour it."""
        usual = type(self)()
        for name in sorted(self.given.intersection(names)):
            value = getattr(self, name)
            if value is not None and (name in TABLES or value != getattr(usual, name)):
                raise InputError(f"{option(name)} has no effect on `{command}`: leave it out")

    def refuse_beyond(self, group: type[ReadOptions], command: str, *also: str) -> None:
        self.refuse(self.given - {*group.__struct_fields__, *also}, command)

    @property
    def plugins(self) -> list[Any]:
        """Every model, calibrator and sizer that is named or given."""
        values = [getattr(self, option) for option in PLUGINS]
        return [one for value in values for one in (value if isinstance(value, tuple) else [value]) if one is not None]

    @property
    def tables(self) -> dict[str, Table]:
        """The files and frames that are given, by option. A constant rate is neither, nor is a symbol."""
        given = {role: getattr(self, role) for role in TABLES}
        return {role: table for role, table in given.items() if names_a_table(role, table)}

    def is_given(self, option: str) -> bool:
        return option in self.given

    def to_json(self) -> dict[str, Any]:
        """The options as JSON values; frames and objects appear by name."""
        return {name: _plain(getattr(self, name)) for name in self.option_names()}


def names_a_table(option: str, value: Any) -> bool:
    if option in ("benchmark", "jumps") and isinstance(value, str):
        return value.lower().endswith(TABLE_SUFFIXES)
    return value is not None and as_rate(value) is None


def as_rate(value: Any) -> float | None:
    """`value` as a number if it is one, such as 0.04 or "4%"; None if it is a file or a frame."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None


def _names_in_lower_case(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_names_in_lower_case, value))
    return value.lower() if isinstance(value, str) and ":" not in value else value


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(part) for part in value]
    if isinstance(value, datetime.date | PurePath):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    return repr(value) if hasattr(value, "get_params") else f"<{plugin_name(value)}>"
