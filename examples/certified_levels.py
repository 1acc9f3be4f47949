"""
Curves, levels and feasible regions
===================================

What a Gaussian certificate looks like, where it lies beside the best that is possible,
and which laws would meet a pair of levels.
"""

import matplotlib.pyplot as plt
import numpy as np

from skunlearn import DistributionalUnlearner, Target
from skunlearn.families import Gaussian, Laplace
from skunlearn.plot import FrontierDisplay, RegionDisplay, TradeOffDisplay

rng = np.random.default_rng(0)
forget, retain = rng.normal(size=(2, 5000, 10))
forget[:, 0] += 2

# %%
# Take the smallest budget that certifies both levels.

unlearner = DistributionalUnlearner(
    Target(alpha=1.4, epsilon=0.5), strategy="likelihood_ratio", family=Gaussian()
).fit(forget, retain)
print(f"Deleted {unlearner.n_r_} of {len(forget)} rows.")
TradeOffDisplay.from_estimator(unlearner)

# %%
# The certified levels at every budget, beside the frontier.

FrontierDisplay.from_estimator(unlearner, Delta=2)

# %%
# With two forget and two retain populations, the feasible means are those inside both
# solid ellipses and outside both dashed ones.

region = Gaussian([[1, 0.5], [0.5, 1.5]]).feasible_region(
    forget=[[0, 0], [3, 2]], retain=[[1.2, 0.5], [1, 1.5]], alpha=[1.5, 1], epsilon=1.6
)
RegionDisplay.from_region(region)

# %%
# On the line a region is exact, and may come in pieces.

region = Laplace().feasible_region([-2, 1], [0, 1], alpha=[1, 0.5], epsilon=[4, 4.5])
RegionDisplay.from_region(region)
plt.show()
