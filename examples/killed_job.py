"""A pandas job on 75 MB of data that runs out of memory.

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
    numbers = rng.integers(0, [PRODUCTS, DAYS, 9], (ORDERS, 3))
    return pd.DataFrame(numbers, columns=["product", "day", "count"], copy=False)


def load_prices():
    rng = np.random.default_rng(1)
    rows = ((product, day, rng.uniform()) for product in range(PRODUCTS) for day in range(DAYS))
    return pd.DataFrame(np.fromiter(rows, [("product", int), ("day", int), ("price", float)]))


def main():
    orders = load_orders()
    prices = load_prices()
    keys = ["product", "day"] if "fixed" in sys.argv else ["product"]
    priced = orders.merge(prices, on=keys)
    print(f"Revenue: {(priced['count'] * priced['price']).sum():,.0f}")


if __name__ == "__main__":
    main()
