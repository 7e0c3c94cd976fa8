"""The strategy's config, in the engine's own convention."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from nautilus_trader.model import InstrumentId
from nautilus_trader.trading import StrategyConfig

from conformal_nt.errors import InputError
from conformal_nt.settings.run import Settings


class ConformalStrategyConfig(StrategyConfig):
    """
    Parameters
    ----------
    instrument_ids
        The universe. Predictions and other tables name an instrument by its symbol.
    capital
        The strategy's own cash. It sizes from this and its own fills, whatever else the account holds.
    sizer
        A name, `module:name` or an object.
    options
        Any of `compare`'s options, such as `{"top_k": 5, "calibrator": "aci"}`.
    bar_spec
        The part of the daily bar type that follows the instrument id.
    warmup_days
        Calendar days of history to request at the start. History teaches, and never trades.
    deadline_secs
        How long after a session's first bar to wait for the others. None if the feed sends `SessionClose`.
    day_offset_hours
        Added to a bar's UTC time to find its session's date: -1 for bars stamped at the following midnight.
    """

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
        day_offset_hours: float = 0.0,
        **engine_options: Any,
    ) -> None:
        super().__init__()
        if unknown := [name for name in engine_options if not hasattr(StrategyConfig, name)]:
            raise InputError(f"ConformalStrategyConfig has no parameter {unknown[0]!r}; run options go in `options`")
        self.instrument_ids = [InstrumentId.from_str(one) if isinstance(one, str) else one for one in instrument_ids]
        symbols = Counter(one.symbol.value for one in self.instrument_ids)
        if not symbols or max(symbols.values()) > 1:
            raise InputError(f"instrument_ids must name each symbol once; the commonest is {symbols.most_common(1)}")
        self.settings = Settings.from_options(
            {**(options or {}), "cash": capital, "all_starts": False, "sizers": (sizer,)}
        )
        if warmup_days and deadline_secs is None:
            raise InputError("warmup_days needs deadline_secs: a feed with markers sends its own history")
        self.bar_spec = bar_spec
        self.warmup_days = warmup_days
        self.deadline_secs = deadline_secs
        self.day_offset_hours = day_offset_hours
