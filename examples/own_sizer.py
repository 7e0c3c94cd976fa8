"""Write a sizer, check it against the contract, and test it against equal weight."""

import conformal_nt
from conformal_nt.sizing import Basket
from conformal_nt.testing import check_sizer


class ForecastPerWidth:
    def weights(self, basket: Basket):
        conviction = basket.prediction / basket.width
        return conviction / conviction.sum()


check_sizer(ForecastPerWidth())

run = conformal_nt.compare(conformal_nt.simulate_bars(20, 1200), sizers=["equal", ForecastPerWidth()], top_k=5)
print(run.comparisons.select("sizer", "baseline", "difference", "p_value"))
print(run.verdict)
