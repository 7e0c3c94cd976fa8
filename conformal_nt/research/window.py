"""Where a run ends."""

from collections.abc import Iterable, Iterator

from conformal_nt.data.inputs import Inputs
from conformal_nt.days import date_of
from conformal_nt.pipeline.bars import Bars
from conformal_nt.pipeline.listings import Listings


def within_window(dates: Iterable[Bars], listings: Listings, inputs: Inputs, holding: int) -> Iterator[Bars]:
    """`dates`, up to `holding` sessions after the user's last forecast. Take each in before asking for the next."""
    last_forecast = inputs.tables.last_forecast_day
    last_session = None
    for bars in dates:
        if last_session is None and last_forecast is not None and bars.day > last_forecast:
            last_session = listings.session + holding
        if last_session is not None and listings.session >= last_session:
            assert last_forecast is not None
            note = f"The forecasts end on {date_of(last_forecast)}, so the window ends one holding period later."
            inputs.notes += [note] if note not in inputs.notes else []
            return
        yield bars
