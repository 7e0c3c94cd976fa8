"""The strategy's config, in the engine's own convention."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, get_args

from nautilus_trader.model import BarType, InstrumentId, OmsType
from nautilus_trader.trading import StrategyConfig

from conformal_nt.days import NANOS_PER_DAY
from conformal_nt.errors import InputError
from conformal_nt.plugins import plugin_name
from conformal_nt.settings.run import Settings

type Unexplained = Literal["stop", "adopt", "leave"]

NOT_HONOURED = ("end", "versus", "impact", "delisting_return")


class ConformalStrategyConfig(StrategyConfig):
    """What `ConformalStrategy` trades, and how it treats its feed and its venue.

    Args:
        instrument_ids: The universe. Predictions and other tables name an instrument by its symbol.
        capital: The strategy's own cash. It sizes from this and its own fills, whatever else the account holds.
        sizer: A name, `module:name` or an object.
        options: `compare`'s options, such as `{"top_k": 5, "calibrator": "aci"}`.
        bar_spec: The part of the daily bar type that follows the instrument id.
        warmup_days: Calendar days of history to request at the first start. A loaded strategy requests what it has
            missed.
        deadline_secs: How long after a session's first bar to wait for the others. None if the feed sends
            `SessionClose`.
        day_offset_hours: Added to a bar's UTC time to find its session's date. For bars stamped at midnight, give -1 if
            that is when they end, and 0 if it is when they start.
        order_timeout_secs: How long the other orders wait for one that has not filled.
        max_gap_sessions: How many sessions may be missing between its past and the first new bar. By default none may,
            but two weekdays are taken for holidays where there is no `calendar` option.
        unexplained_positions: What to do at the start about a position that its ledger does not explain: `stop`,
            `adopt` it, or `leave` it to its owner.
    """

    def __new__(cls, **given: Any) -> Self:
        # On a HEDGING venue every order would otherwise open a position of its own.
        return super().__new__(cls, **given | {"oms_type": OmsType.NETTING})

    def __init__(
        self,
        *,
        instrument_ids: Sequence[InstrumentId | str],
        capital: float,
        sizer: Any = "inverse-width",
        options: Mapping[str, Any] | None = None,
        bar_spec: str = "1-DAY-LAST-EXTERNAL",
        warmup_days: int = 0,
        deadline_secs: float | None = 3600.0,
        day_offset_hours: float | None = None,
        order_timeout_secs: float = 60.0,
        max_gap_sessions: int | None = None,
        unexplained_positions: Unexplained = "stop",
        **engine_options: Any,
    ) -> None:
        super().__init__()
        if unknown := [name for name in engine_options if not hasattr(StrategyConfig, name)]:
            raise InputError(f"ConformalStrategyConfig has no parameter {unknown[0]!r}; run options go in `options`")
        if engine_options.get("oms_type") in (OmsType.HEDGING, "HEDGING"):
            raise InputError("oms_type: the strategy holds one position in each instrument, so it must be NETTING")
        self.instrument_ids = [InstrumentId.from_str(one) if isinstance(one, str) else one for one in instrument_ids]
        symbols = Counter(one.symbol.value for one in self.instrument_ids)
        if not symbols or max(symbols.values()) > 1:
            raise InputError(f"instrument_ids must name each symbol once; the commonest is {symbols.most_common(1)}")
        if warmup_days and deadline_secs is None:
            raise InputError("warmup_days needs deadline_secs: a feed with markers sends its own history")
        if unexplained_positions not in get_args(Unexplained.__value__):
            raise InputError(
                f"unexplained_positions: expected stop, adopt or leave; the value is {unexplained_positions!r}"
            )
        _require_not_negative(
            warmup_days=warmup_days,
            deadline_secs=deadline_secs,
            order_timeout_secs=order_timeout_secs,
            max_gap_sessions=max_gap_sessions,
        )
        self.settings = _settings(options or {}, capital, sizer)
        self.bar_spec = bar_spec
        self.bar_types = [_daily_bar_type(one, bar_spec) for one in self.instrument_ids]
        self.warmup_days = warmup_days
        self.deadline_secs = deadline_secs
        self.day_offset_hours = day_offset_hours
        self.order_timeout_secs = order_timeout_secs
        self.max_gap_sessions = max_gap_sessions
        self.unexplained_positions = unexplained_positions


def _settings(options: Mapping[str, Any], capital: float, sizer: Any) -> Settings:
    given = Settings.from_options(options)
    given.refuse(NOT_HONOURED, "ConformalStrategy")
    settings = Settings.from_options({**options, "cash": capital, "all_starts": False, "sizers": (sizer,)})
    if given.is_given("cash") and given.cash != settings.cash:
        raise InputError(f"options: cash of {given.cash:,.0f} contradicts capital of {capital:,.0f}: leave it out")
    if given.sizers and plugin_name(settings.sizers[0]) not in map(plugin_name, given.sizers):
        raise InputError("options: sizers has no effect on a strategy, which trades one: name it with `sizer`")
    return settings


def _daily_bar_type(instrument_id: InstrumentId, bar_spec: str) -> BarType:
    try:
        bar_type = BarType.from_str(f"{instrument_id}-{bar_spec}")
    except ValueError as error:
        raise InputError(f"bar_spec: expected one such as 1-DAY-LAST-EXTERNAL; {error}") from None
    if not (bar_type.spec.is_time_aggregated() and bar_type.spec.get_interval_ns() == NANOS_PER_DAY):
        raise InputError(
            f"bar_spec: the strategy needs daily bars; the value is {bar_spec!r}. The engine builds them from minutes "
            "with 1-DAY-LAST-INTERNAL@1-MINUTE-EXTERNAL"
        )
    return bar_type


def _require_not_negative(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"{name}: expected a finite number of 0 or more; the value is {value!r}")
