"""Try twelve settings, choose on the first years, and score the winner on the rest."""

import conformal_nt

grid = {
    "mode": "study",
    "bars": conformal_nt.simulate_bars(20, 1500),
    "horizon": 5,
    "grid": {"calibrator": ["adaptive", "mondrian-aci"], "top_k": [3, 5, 10], "cost_bps": [5, 20]},
}
run = conformal_nt.sweep(grid, out="sweep", holdout="2004-01-01")
print(run.cells.select("cell", "sizer", "sharpe", "deflated").head())
print(run.verdict)
