"""Fit a random forest to the digits that ship with scikit-learn, and see what it holds."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import memdig

model = RandomForestClassifier(random_state=0).fit(*load_digits(return_X_y=True))

report = memdig.dig(model)
print("Its arrays:", report, sep="\n\n", end="\n\n\n")
print("Which part is big:", report.tree(), sep="\n\n", end="\n\n\n")
print("Beside other ways of sizing it:", memdig.compare_sizes(model), sep="\n\n")
