"""From "too big" to fixed, by doing what memdig's output says.

A digit classifier is to be shipped with some examples for its documentation, within 1.5 MB.
"""

import numpy as np
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import memdig
from memdig.testing import assert_footprint

BUDGET = "1.5 MB"


class DigitService:
    def __init__(self):
        images, labels = load_digits(return_X_y=True)
        noise = np.random.default_rng(0).normal(size=(10 * len(images), 64))
        training = np.tile(images, (10, 1)) + noise
        self.pipeline = make_pipeline(PCA(24, whiten=True), LogisticRegression(max_iter=300))
        self.pipeline.fit(training, np.tile(labels, 10))
        self.examples = training[:10]
        self.reference = images.copy()
        self.drift_baseline = images.copy()
        self.look_alikes = np.maximum(np.corrcoef(images) - 0.95, 0)


def show(title, text):
    print(f"# {title}\n\n{text}\n")


service = DigitService()
predictions = service.pipeline.predict(service.reference)

show("Which part is big? Not the model.", memdig.dig(service).tree())
show("With analyze=True, memdig reads the data too", memdig.dig(service, analyze=True))

# mostly-zero at .look_alikes
service.look_alikes = scipy.sparse.csr_array(service.look_alikes)
# pinned-buffer at .examples
service.examples = service.examples.copy()
# downcast at .reference, and duplicate at .drift_baseline
service.reference = service.drift_baseline = service.reference.astype("int8")

show("After the four fixes", assert_footprint(service, BUDGET).tree())
assert not memdig.dig(service, analyze=True).findings
assert (service.pipeline.predict(service.reference) == predictions).all()
