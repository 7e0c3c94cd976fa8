"""How often the verdict's tests are wrong, on simulations whose truth is known.

python -m benchmarks.honesty [--runs 1000]
"""

import argparse

from tests.support.simulations import false_winners_and_power, noise_ranks_returns, sweep_claims_skill, yearly_bars_hold


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for years, horizon, half_life in ((2, 21, 63), (5, 21, 21), (5, 21, 252), (20, 21, 63), (5, 5, 63), (5, 63, 252)):
        claimed, published = noise_ranks_returns(runs, years, horizon, half_life)
        print(
            f"{years} years, h = {horizon}, half-life {half_life}: noise ranks returns in {claimed:.1%} of runs "
            f"(Newey-West t >= 2 in {published:.1%})"
        )
    for years, correlation in ((2, 0.4), (5, 0.1), (5, 0.4), (5, 0.8), (20, 0.4)):
        held = yearly_bars_hold(runs, years, correlation)
        print(f"{years} years, correlation {correlation}: yearly bars hold the truth in {held:.1%} of years")
    for years, trials in ((5, 1), (5, 2), (5, 20), (20, 5)):
        print(
            f"{years} years, {trials} trial(s): a sweep claims skill in {sweep_claims_skill(runs, years, trials):.1%}"
        )
    for years, per_horizon in ((5, 21), (5, 1), (20, 1)):
        false_winners, gap, power = false_winners_and_power(runs, years, per_horizon)
        print(
            f"{years} years, {12 * per_horizon} periods a year: equal sizers differ in {false_winners:.1%} of runs, "
            f"and the stated gap of {gap:.2f} is found in {power:.1%}"
        )


if __name__ == "__main__":
    main()
