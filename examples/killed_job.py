"""A pandas job on 100 MB of data that runs out of memory.

    memdig run --limit 1GiB examples/killed_job.py          # stopped, with the line and variables
    memdig run --limit 1GiB examples/killed_job.py fixed

`prices` has a row for each product and day, so a merge on the product alone pairs each order with
all 365 of its prices. The fix merges on the day too.
"""

import sys

import numpy as np
import pandas as pd

PRODUCTS, DAYS, ORDERS = 500, 365, 3_000_000


def load_orders():
    rng = np.random.default_rng(0)
    orders = pd.DataFrame(rng.integers(0, [PRODUCTS, DAYS, 9], (ORDERS, 3)))
    return orders.set_axis(["product", "day", "count"], axis=1).sort_values("day")


def load_prices():
    index = pd.MultiIndex.from_product([range(PRODUCTS), range(DAYS)], names=["product", "day"])
    return index.to_frame(index=False).assign(price=np.random.default_rng(1).random(len(index)))


def main():
    orders, prices = load_orders(), load_prices()
    keys = ["product", "day"] if "fixed" in sys.argv else ["product"]
    priced = orders.merge(prices, on=keys)
    print(f"Revenue: {(priced['count'] * priced['price']).sum():,.0f}")


if __name__ == "__main__":
    main()
