"""The settings that a run really used, with the defaults that it worked out."""

from collections.abc import Collection
from typing import Any

from conformal_nt.assembly import maintenance_margin
from conformal_nt.conformal import Aci, QuantileScore
from conformal_nt.pipeline.pipeline import Pipeline
from conformal_nt.plugins import plugin_name
from conformal_nt.settings.reading import DEFAULT_READING, ReadOptions
from conformal_nt.settings.run import IntervalOptions, Settings, SizingOptions
from conformal_nt.trading.instruments import Instrument

OFF_WHEN = {
    "buffer": 1,
    "tranches": 1,
    "max_leverage": 1,
    "refresh": "session",
    "tail": "both",
    "prediction_kind": "return",
}


def settings_in_force(
    settings: Settings, pipeline: Pipeline, usual: Instrument, *, traded: bool, shorted: bool
) -> dict[str, Any]:
    """`traded` says that orders went through an engine, and `shorted` that some were short sales."""
    rules, forecaster = pipeline.portfolios.rules, pipeline.forecaster
    group = Settings if traded else SizingOptions if rules else IntervalOptions
    cap = next((rule.limits.cap(pipeline.market.listings.live) for rule in rules.values()), 0.0)
    values = settings.to_json() | {
        "selection": plugin_name(settings.selection_in_force),
        "schedule": settings.schedule or settings.horizon,
        "max_weight": settings.max_weight or round(cap, 4),
        "borrow_bps": round(usual.borrow_rate * 1e4, 6),
        "maintenance_margin": maintenance_margin(settings, usual),
        "size_step": settings.size_step or (1 if usual.settles_daily else "1, or a fraction where that is too coarse"),
    }
    has_estimator = forecaster.quantiles or (settings.predictions is None and settings.model != "ridge")
    used = {
        "model": settings.predictions is None,
        "min_train": bool(forecaster.models),
        "refit_every": bool(forecaster.models),
        "train_window": bool(has_estimator),
        "quantile_model": isinstance(pipeline.calibrator.score, QuantileScore) and bool(forecaster.quantiles),
        "gamma": isinstance(pipeline.calibrator.level, Aci),
        "loss_budget": "risk-budget" in rules,
        "breach_rate": "risk-budget" in rules,
        "borrow_bps": shorted,
        "maintenance_margin": shorted or usual.settles_daily or settings.gross * settings.max_leverage > 1,
        "cash": traded or bool(settings.impact),
        "all_starts": len(rules) > 1,
    }
    names = [name for name in (*group.__struct_fields__, "predictions") if used.get(name, True)]
    return given_settings(values, names)


def given_settings(values: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """The values of these options, without those that are off."""
    usual_values = OFF_WHEN | {name: getattr(DEFAULT_READING, name) for name in ReadOptions.__struct_fields__}
    return {
        name: value
        for name, value in values.items()
        if name in names and (value or name == "cost_bps") and value != usual_values.get(name)
    }
