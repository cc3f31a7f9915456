"""A GLA of your own: the average price of a unit sold, exactly, early, and for each shop."""

import numpy as np

import glade


class PricePerUnit(glade.GLA):
    def init(self):
        return {"money": glade.Additive(), "units": glade.Additive()}

    @glade.row_kernel
    def accumulate(state, row):
        state.money += row.price * row.quantity
        state.units += row.quantity

    def terminate(self, state):
        return state.money / state.units


rng, rows = np.random.default_rng(0), 1_000_000
sales = {
    "price": rng.lognormal(3, 0.5, rows),
    "quantity": rng.integers(1, 10, rows),
    "shop": rng.integers(0, 4, rows),
}

print("exact:", glade.run(PricePerUnit(), sales).value)

early = glade.run(PricePerUnit(), sales, error=0.01)
print(f"from {early.rows_read:,} rows: {early.low:.3f} to {early.high:.3f}")

for shop in glade.run(glade.GroupBy("shop", PricePerUnit()), sales, error=0.02).value.to_pylist():
    print(shop)
