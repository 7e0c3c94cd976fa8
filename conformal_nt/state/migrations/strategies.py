"""Migrations of what `ConformalStrategy.save` gives."""

from typing import Any

from conformal_nt.state.formats import STRATEGY_FORMAT, require_readable
from conformal_nt.state.migrations.format_1 import trader_from
from conformal_nt.state.migrations.format_2 import without_its_bound


def upgraded_strategy(
    saved: dict[str, Any], settings: dict[str, Any], sizer: str, multipliers: dict[str, float] | None
) -> dict[str, Any]:
    """`multipliers` is None unless the strategy trades futures."""
    version = saved.get("format", 1)
    require_readable("the saved strategy", version, STRATEGY_FORMAT)
    if version == 1:
        # Its units are the venue's, at whatever prices its bars had, so they stay as they are.
        trader = trader_from(saved["desk"], settings, sizer, multipliers, at_quoted_prices=False)
        saved = {
            "format": 2,
            "trader": trader,
            "decided_at": saved["decided_at"],
            "decided_on": trader["day"],
            "bars": [],
            "orders": {"open": {}, "awaited": set(), "last_fills": {}, "coin_fee_rates": {}},
            "holdings": {"outside": {}, "of_other_strategies": {}},
            "sessions": {"has_weekends": False},
        }
    return saved | without_its_bound(saved["trader"]) if version <= 2 else saved
