"""The checks that a backtest makes of its files, made of what is new in an account's."""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from conformal_nt.arrays import known
from conformal_nt.data.guards import check_scale, require_all
from conformal_nt.data.inputs import Inputs, checked_against, panel_of
from conformal_nt.data.panel import Panel
from conformal_nt.data.parsing.source import Loaded
from conformal_nt.data.survey import require_settled, survey
from conformal_nt.days import date_of
from conformal_nt.errors import InputError
from conformal_nt.forecast.history import DEPTH
from conformal_nt.market.jumps import Policy, suspects
from conformal_nt.paper.account import NEVER, Account
from conformal_nt.pipeline.trader import Trader

CHECKED_HORIZONS, LEAST_CHECKED = 12, 126
KEYS = ["timestamp", "symbol"]


def as_at_init(account: Account, inputs: Inputs, dated: dict[str, Loaded]) -> dict[str, Loaded]:
    """Files may grow, but not change what the account's past was built on. Features are put in its own order."""
    settings, facts = account.settings, account.facts
    if "predictions" in dated and ("q_lower" in dated["predictions"].frame.columns) != facts["has_quantiles"]:
        raise InputError(f"{settings.predictions}: q_lower and q_upper must be there, or not, as at `paper init`")
    stored, given = facts.get("multipliers") or {}, inputs.multipliers or {}
    for symbol in stored.keys() & given.keys():
        if stored[symbol] != given[symbol]:
            raise InputError(
                f"{settings.contracts}: {symbol} had a multiplier of {stored[symbol]}, not {given[symbol]}"
            )
    inputs.multipliers = stored | given or None
    if settings.risk_free_unit != inputs.settings.risk_free_unit:
        account.note(settings=inputs.settings.to_json())
    if features := dated.get("features"):
        names = facts.get("features") or features.frame.drop(KEYS).columns
        if missing := [name for name in names if name not in features.frame.columns]:
            raise InputError(f"{features.name}: the account's model needs the feature(s) {', '.join(missing)}")
        if added := features.frame.drop(*KEYS, *names).columns:
            features.note(f"These features came after `paper init`, and are not used: {', '.join(added)}.")
        account.note(features=names)
        return dated | {"features": replace(features, frame=features.frame.select(*KEYS, *names))}
    return dated


def check_new_rows(account: Account, trader: Trader, new: Panel, bars: Loaded, dated: Mapping[str, Loaded]) -> None:
    """`bars` is the file up to the end of `new`. Only its last months are used, so the cost does not grow."""
    inputs, settings, timestamp = account.inputs, account.settings, pl.col("timestamp")
    is_new = timestamp.is_between(date_of(new.days[0]), date_of(new.days[-1]))
    if inputs.multipliers is not None:
        require_all(new, inputs.multipliers, "--contracts", "multiplier")
    if bars.frame.is_empty():
        return
    dates = bars.frame["timestamp"].unique(maintain_order=True)
    first = dates.tail(len(new.days) + max(CHECKED_HORIZONS * settings.horizon, LEAST_CHECKED))[0]
    window = panel_of(bars.frame.filter(timestamp >= first), bars.name, account.futures)
    in_window = pl.col("symbol").is_in(window.symbols) & timestamp.to_physical().is_in(window.days)
    # Earlier rows were accepted in their day, and a symbol that the account knows may be absent from today's file.
    is_known = pl.col("symbol").is_in(list(trader.market.listings.slot.keys() - set(window.symbols)))
    clipped = dict(dated)
    for role in dated.keys() & {"predictions", "features"}:
        frame = dated[role].frame.filter(timestamp >= min(first, date_of(new.days[0])))
        fresh = frame.filter(is_new, ~is_known)
        if role == "features" and fresh.height and not fresh["symbol"].is_in(window.symbols).any():
            raise InputError(
                f"{dated[role].name}: none of its new rows' symbols, such as {fresh['symbol'][0]}, has bars"
            )
        frame = frame.filter(in_window if settings.drop_unmatched else in_window | (is_new & ~is_known))
        clipped[role] = replace(dated[role], frame=frame)
        if role == "predictions" and fresh.height:
            forecast = float(np.quantile(fresh["prediction"].abs(), 0.75))
            check_scale(dated[role].name, forecast, _typical_label(trader), settings)
    rows = {role: loaded for role, loaded in clipped.items() if loaded.frame.height and role != "universe"}
    checked_against(
        window,
        rows,
        replace(inputs, groups=None, multipliers=None, settings=settings.replace(instruments=None, benchmark=None)),
    )
    if inputs.groups is not None:
        require_all(new, inputs.groups, "--groups", "group")


def settle_jumps(account: Account, trader: Trader, new: Panel, answer: Policy) -> None:
    """Stop at a jump that the bars cannot settle, unless the user has answered. Answers are kept for a correction.

    Once the account is live, any jump at a split ratio is in doubt: there is no undoing it later.
    """
    answer, history_ends = answer or account.settings.jumps, account.facts.get("history_ends", NEVER)
    answers = {(day, symbol): given for day, symbol, given in account.facts.get("answers", []) if day >= new.days[0]}
    jumps = survey(copy.deepcopy(trader.market), new).jumps
    live = suspects([jump for jump in jumps if jump.day > history_ends], any_split_ratio=True)
    unanswered = [jump for jump in live if (jump.day, jump.symbol) not in answers]
    if answer is None or (answer == "splits" and new.futures):
        require_settled(unanswered, new.name, new.futures)
    answers |= {(jump.day, jump.symbol): answer for jump in unanswered}
    account.note(answers=[[*key, given] for key, given in answers.items()])
    trader.market.judge.declared = {key for key, given in answers.items() if given == "splits"}


def _typical_label(trader: Trader) -> float:
    """From the account's last year of returns, as the newest predictions have no labels yet; 0 without any."""
    history = trader.pipeline.history
    assert history
    daily = np.abs(history.returns(np.arange(len(history.last_move)), DEPTH))
    daily = daily[known(daily)]
    return float(np.quantile(daily, 0.75) * trader.pipeline.horizon**0.5) if len(daily) else 0.0
