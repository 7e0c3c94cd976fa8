"""What an account remembers beside its trader. Each field is a row of JSON in its file."""

from typing import Any

from msgspec import Struct

from conformal_nt.data.parsing.source import UnpricedAction
from conformal_nt.execution.connection import Connection
from conformal_nt.market.jumps import Answer

NEVER = -(10**9)


class Wait(Struct, frozen=True):
    """Why a session is held back. Its deadline runs `since` the dates `through` this day were first seen."""

    reason: str = ""
    through: int = NEVER
    since: float = 0.0


class Facts(Struct, frozen=True, kw_only=True):
    settings: dict[str, Any]
    bars: str
    folder: str
    """That of `paper init`, where plugins are looked for."""
    trades_weekends: bool
    has_quantiles: bool
    inputs: dict[str, dict[str, str]]
    """The names and hashes of the files at `paper init`."""
    history_ends: int = NEVER
    """The last day of the bars at `paper init`. Later ones are live."""
    answers: list[tuple[int, str, Answer]] = []
    """What the user said of the jump of that day and symbol."""
    has_late_answer: bool = False
    """Whether one of those came after the newest session, and is about it."""
    features: list[str] | None = None
    broker: Connection | None = None
    waiting: Wait | None = None
    unpriced: list[UnpricedAction] = []
    rates: list[tuple[int, float]] = []
    """Each day on which the risk-free series changed, with its new value. Its file need not keep them."""
    # As of the newest session:
    last_day: int = NEVER
    last_bar_days: dict[str, list[int]] = {}
    """Of each symbol's last two bars."""
    newest_rows: dict[str, list[dict[str, Any]]] = {}
    """What each dated table said of it."""
    group_names: list[str | None] = []
    multipliers: dict[str, float] | None = None
    terms: dict[str, dict[str, Any]] = {}
    repairs: dict[str, int] = {}
    notes: list[str] = []
