"""Users' own parts and containers survive being saved."""

import datetime
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

from conformal_nt import InputError
from conformal_nt.conformal import PRESETS, Aci, Calibrator, Forecast, preset
from conformal_nt.conformal.contract import check_calibrator
from conformal_nt.conformal.scores import Band
from conformal_nt.state import Stateful, pack, unpack


class RecentSize:
    """A score that learns, and knows nothing of `Stateful`."""

    def __init__(self):
        self.size, self.measure = 1.0, np.abs

    def band(self, forecast):
        return Band(forecast.prediction, forecast.prediction, np.full(len(forecast.prediction), self.size))

    def resolve(self, actual):
        self.size += 0.1 * (float(np.median(self.measure(actual))) - self.size)


class BySign:
    def assign(self, forecast):
        return (forecast.prediction > 0).astype(np.int64)

    def resolve(self, actual):
        pass


class Nudged:
    def __init__(self):
        self.misses = {0: 0}

    def issue(self, forecast, pools, target):
        return target, 1 + 1e-6 * self.misses[0]

    def resolve(self, actual, slots, missed, bounded, groups, target):
        self.misses[0] += int(missed.sum())


@pytest.mark.parametrize("parts", [{"score": RecentSize}, {"grouping": BySign}, {"level": Nudged}])
def test_a_users_own_part_saves_and_loads(parts):
    check_calibrator(lambda: Calibrator(2, **{role: kind() for role, kind in parts.items()}))


class Everything(Stateful):
    saved = ("levels", "named", "by_slot", "counts", "recent", "seen")

    def __init__(self):
        self.levels, self.named = [Aci(), Aci()], {3: Aci()}
        self.by_slot, self.counts, self.recent, self.seen = defaultdict(list), Counter(), deque(maxlen=2), set()


def test_lists_of_saved_objects_and_dicts_with_any_keys_come_back_as_they_were():
    first, second = Everything(), Everything()
    first.levels[1].miss_rates = first.named[3].miss_rates = np.array([0.3])
    first.by_slot[np.int64(7)].append((1, "a"))
    first.counts["A", 2] += 5
    first.recent.extend([1, 2, 3])
    first.seen.add(datetime.date(2020, 1, 2))
    second.set_state(unpack(pack(first.get_state())))
    assert second.levels[1].miss_rates.tolist() == second.named[3].miss_rates.tolist() == [0.3]
    for name in ("by_slot", "counts", "recent", "seen"):
        assert getattr(second, name) == getattr(first, name)
        assert type(getattr(second, name)) is type(getattr(first, name))
    assert second.recent.maxlen == 2


def test_what_cannot_be_saved_or_rebuilt_is_refused_with_the_remedy():
    grown = Everything()
    grown.levels.append(Aci())
    with pytest.raises(InputError, match="make them all in its constructor"):
        Everything().set_state(unpack(pack(grown.get_state())))
    grown.seen = np.random.default_rng(0)
    with pytest.raises(InputError, match="a Generator cannot be saved: derive"):
        pack(grown.get_state())


def test_renaming_a_class_changes_no_file():
    renamed = type("Renamed", (RecentSize,), {})
    first, second = Calibrator(1, score=RecentSize()), Calibrator(1, score=renamed())
    first.issue(Forecast(np.zeros(2)))
    second.load_bytes(first.to_bytes())
    assert second.to_bytes() == first.to_bytes()
    assert b"ScaledScore" not in preset("adaptive", 5).to_bytes()


def test_a_state_from_a_later_release_is_refused():
    state = preset("aci", 5).get_state() | {"__version__": 99}
    with pytest.raises(InputError, match=r"version 99.*upgrade conformal-nt"):
        preset("aci", 5).load_bytes(pack(state))


@pytest.mark.parametrize("name", PRESETS)
def test_a_state_shares_nothing_with_the_calibrator_that_gave_it_or_took_it(name):
    rng = np.random.default_rng(0)

    def advance(calibrator):
        for centre, returns, actual in rng.normal(0, 0.01, (40, 3, 4)):
            calibrator.issue(Forecast(centre, returns, centre - 0.02, centre + 0.02))
            if calibrator.due:
                calibrator.resolve(actual)

    first, second = preset(name, 2), preset(name, 2)
    advance(first)
    state, before = first.get_state(), first.to_bytes()
    second.set_state(state)
    advance(second)
    assert first.to_bytes() == before
    advance(first)
    assert pack(state) == before
