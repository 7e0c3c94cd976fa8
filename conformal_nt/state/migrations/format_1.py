"""The trader and the journal of format 1, which held whole units at adjusted prices, in the terms of format 2."""

from decimal import Decimal
from typing import Any

import numpy as np

from conformal_nt.state.migrations.format_2 import Tree

RECENT_SESSIONS, MEMORY = 21, 1000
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
        "short_cash": 0.0,
        "borrowed_slots": np.zeros(0, np.int64),
        "borrow_fees": np.zeros(0),
    }
    plan = {
        "weights": {symbol: weight * settings["gross"] for symbol, weight in book["weights"].items()},
        "wanted": {symbol: Decimal(int(units)) for symbol, units in real_units(book["wanted"]).items()},
        "leverage": book["leverage"] * settings["gross"],
        "basket_size": sum(map(bool, book["weights"].values())) or len(positions) or 1,
        "fee_surprise": book["fee_surprise"],
    }
    plan |= {"steps": {}, "usual_volume": {}, "traded": {}, "held_back": {}, "unfunded": set(), "unfinished": set()}
    plan |= {"rounded_off": 0.0, "credit": 0.0, "volatility": {}, "reason": "rebalance"}
    return {
        "pipeline": pipeline
        | {
            "market": _market(market, close, price, factor),
            "history": history,
            "forecaster": _forecaster(pipeline["forecaster"]["models"], history["cap"], settings),
            "schedule": _schedule(pipeline["schedule"]),
            "portfolios": {"rules": {sizer: _sizing_rule(pipeline, sizer, settings["gross"])}, "sleeves": {}},
        },
        "books": {
            sizer: {
                "ledger": ledger,
                "plan": plan,
                "suspended": {},
                "carried": None,
                "rolling": {},
                "standing": "sound",
            }
        },
        "day": desk["day"],
        "trading": desk["trading"],
        "today": desk["day"] or 0,
        "actions": None,
        "liquidity": {},
        "loss_bound": None,
    } | {"events": [], "stages": [], "quotes": {}, "delisted": {}, "rolled": {}, "decision": {}}


def entry_from(entry: list[Any], settings: Tree, by_name: np.ndarray) -> Tree:
    day, forecast, lower, upper, miss_rate, stretch, basket, weights, rebalance = entry
    prediction, returns, q_lower, q_upper, regime, _, fold = forecast
    slots = by_name[by_name < len(prediction)]
    slots = slots[~(np.isnan(prediction[slots]) & np.isnan(returns[slots]))]
    targets = {}
    if rebalance:
        sized = {
            "slots": basket,
            "sides": np.ones(len(basket), np.int64),
            "weights": np.array(weights) * settings["gross"],
        }
        targets[0] = {"__record__": "targets"} | sized
    sections = {"prediction": prediction, "lower": lower, "upper": upper, "returns": returns}
    sections |= {"miss_rate": miss_rate, "stretch": stretch}
    return (
        {"__record__": "entry", "day": day, "slots": slots, "fold": fold, "regime": regime, "targets": targets}
        | {name: values[slots] if np.ndim(values) else values for name, values in sections.items()}
        | {"others": None if q_lower is None else {"q_lower": q_lower[slots], "q_upper": q_upper[slots]}}
    )


def labels_from(labels: list[Any], by_name: np.ndarray) -> Tree:
    day, actual = labels
    slots = by_name[by_name < len(actual)]
    slots = slots[~np.isnan(actual[slots])]
    return {"__record__": "labels", "day": day, "slots": slots, "actual": actual[slots]}


def settings_from(settings: Tree) -> Tree:
    """Options that keep the account trading as it did, where a default or a meaning has since changed."""
    kept: Tree = {"selection": "positive", "maintenance_margin": 0.0}
    if settings["max_weight"]:
        kept["max_weight"] = settings["max_weight"] * settings["gross"]
    return settings | kept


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
            for name in ("volumes", "traded_values", "moves", "ranges")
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
    numbers = np.arange(max(session - depth, 0), session)
    changes = sums[(numbers + 1) % len(sums)] - sums[numbers % len(sums)]
    daily, seen = changes[:, 0], changes[:, 2] > 0
    had_bar = np.zeros((depth, sums.shape[2]), bool)
    had_bar[numbers % depth] = seen
    # The years before are not known. Repeating the last is nearer the truth than taking them as calm.
    repeated = np.arange(-min(session, MEMORY), 0) % max(len(daily), 1)
    return history | {
        "had_bar": had_bar,
        "daily": daily[repeated].T,
        "market": (daily.sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[repeated],
        "cap": {"usual": float(np.abs(daily[seen]).mean()) if seen.any() else 0.0, "sessions": min(session, 63)},
    }


def _schedule(schedule: Tree) -> Tree:
    turns = {} if schedule["period"] is None else {0: schedule["period"]}
    return schedule | {"turns": turns, "owed": {0: {0}} if schedule["owed"] else {}}


def _sizing_rule(pipeline: Tree, sizer: str, gross: float) -> Tree:
    shorts = [np.zeros(0, np.int64) for _ in pipeline["days"]]
    rule = {"remembering": pipeline["remembering"], "shorts": shorts, "budget": None, "volatility_target": None}
    if sizer != "risk-budget":
        return rule
    (budget,) = pipeline["remembering"]
    pending = [
        {"__record__": "scaled book", "slots": slots, "weights": weights * gross, "scale": scale * gross}
        for slots, weights, scale in budget["pending"]
    ]
    return rule | {"remembering": [], "budget": budget | {"pending": pending, "unit": None, "ratios": []}}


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
