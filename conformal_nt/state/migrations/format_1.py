"""The trader and the journal of format 1, which held whole units at adjusted prices, in today's terms."""

from decimal import Decimal
from typing import Any

import numpy as np

type Tree = dict[str, Any]

RECENT_SESSIONS = 21
FORECAST_FIELDS = ("prediction", "returns", "q_lower", "q_upper", "regime", "groups", "fold")
FILL_FIELDS = ("day", "sizer", "symbol", "quantity", "price", "fee", "quoted_price", "value", "reason")


def trader_from(
    desk: Tree, settings: Tree, sizer: str, multipliers: dict[str, float] | None, *, at_quoted_prices: bool
) -> Tree:
    """`multipliers` is None unless these are futures. With `at_quoted_prices`, stocks become real units."""
    pipeline, (book,) = desk["pipeline"], desk["all_books"]
    market = pipeline["market"]
    adjusted = market["marks"]
    close = market["quoted"] if at_quoted_prices or multipliers is not None else adjusted
    price = close if multipliers is None else adjusted
    factor = adjusted / close if multipliers is None else np.ones(len(close))
    slot = {symbol: number for number, symbol in enumerate(market["symbols"])}

    def real_units(quantities: dict[str, int]) -> dict[str, Decimal]:
        return {symbol: Decimal(f"{units * factor[slot[symbol]]:.15g}") for symbol, units in quantities.items()}

    history = _history(pipeline["history"])
    positions, cash = book["ledger"]["positions"], book["ledger"]["cash"]
    worth = sum(
        held * (multipliers or {}).get(name, 1.0) * float(adjusted[slot[name]]) for name, held in positions.items()
    )
    ledger = {
        "cash": cash,
        "positions": real_units(positions),
        "free_cash": cash if multipliers is None else cash + worth,
        "equity": cash + worth,
        "interest": 0.0,
    }
    plan = {
        "weights": {symbol: weight * settings["gross"] for symbol, weight in book["weights"].items()},
        "wanted": {symbol: Decimal(int(units)) for symbol, units in real_units(book["wanted"]).items()},
        "leverage": book["leverage"] * settings["gross"],
        "basket_size": sum(map(bool, book["weights"].values())) or len(positions) or 1,
        "fee_surprise": book["fee_surprise"],
    }
    plan |= {"steps": {}, "usual_volume": {}, "traded": {}, "held_back": {}, "unfunded": set(), "unfinished": set()}
    plan |= {"rounded_off": 0.0, "credit": 0.0}
    return {
        "pipeline": pipeline
        | {
            "market": _market(market, close, price, factor),
            "history": history,
            "forecaster": _forecaster(pipeline["forecaster"]["models"], history["cap"], settings),
            "portfolios": {"remembering": dict(zip([sizer], pipeline["remembering"], strict=False))},
        },
        "books": {sizer: {"ledger": ledger, "plan": plan, "suspended": {}, "carried": None, "rolling": {}}},
        "day": desk["day"],
        "trading": desk["trading"],
        "today": desk["day"] or 0,
        "actions": None,
    } | {"events": [], "stages": [], "quotes": {}, "delisted": {}, "rolled": {}, "decision": {}}


def entry_from(entry: list[Any], settings: Tree, futures: bool) -> Tree:
    day, forecast, lower, upper, miss_rate, stretch, basket, weights, rebalance = entry
    targets = None
    if basket is not None:
        targets = {"__record__": "targets", "slots": basket, "weights": np.array(weights) * settings["gross"]}
    return {
        "__record__": "entry",
        "day": day,
        "forecast": {"__record__": "forecast", "floored": not futures}
        | dict(zip(FORECAST_FIELDS, forecast, strict=True)),
        "lower": lower,
        "upper": upper,
        "miss_rate": miss_rate,
        "stretch": stretch,
        "targets": targets,
        "rebalance": rebalance,
    }


def fill_from(fill: list[Any]) -> Tree:
    named = dict(zip(FILL_FIELDS, fill, strict=True))
    return named | {"__record__": "fill", "quantity": float(named["quantity"])}


def _market(market: Tree, close: np.ndarray, price: np.ndarray, factor: np.ndarray) -> Tree:
    size = len(market["symbols"])
    return {
        "listings": {
            "symbols": market["symbols"],
            "last_traded": market["seen"],
            "session": market["session"],
            "live": market["live"],
            "thin_dates": 0,
        },
        "factors": {"last": factor.copy(), "booked": factor.copy(), "noise": np.zeros(size)},
        "judge": {"last": {}},
        **{
            name: {"values": np.full((RECENT_SESSIONS, size), np.nan), "session": 0}
            for name in ("volumes", "moves", "ranges")
        },
        "close": close.copy(),
        "price": price.copy(),
        "earning": market["marks"].copy(),
        "exit_return": np.zeros(size),
        "skipped_actions": {},
    }


def _history(history: Tree) -> Tree:
    """The returns themselves were kept only as differences of the running sums."""
    sums, session = history["sums"], history["session"]
    depth = len(sums) - 1
    daily = np.full((depth, sums.shape[2]), np.nan)
    for number in range(max(session - depth, 0), session):
        total, _, count = sums[(number + 1) % len(sums)] - sums[number % len(sums)]
        daily[number % depth] = np.where(count > 0, total, np.nan)
    sizes = np.abs(daily[~np.isnan(daily)])
    return history | {
        "daily": daily,
        "cap": {"usual": float(sizes.mean()) if len(sizes) else 0.0, "sessions": min(session, 63)},
    }


def _forecaster(models: list[Tree], daily_cap: Tree, settings: Tree) -> Tree:
    """The models were a list: that of the point forecast, if the run had one, and then that of the quantiles."""
    named = [
        model
        | {
            "cap": daily_cap | {"usual": daily_cap["usual"] * settings["horizon"] ** 0.5},
            "pending": [
                {"__record__": "unlabelled rows", "features": rows, "slots": at} for rows, at in model["pending"]
            ],
        }
        for model in models
    ]
    has_point = settings["predictions"] is None or settings["prediction_kind"] == "score"
    point = named.pop(0) if has_point else None
    return {"point": point, "quantiles": named[0] if named else None}
